//! The seven signature schemes, against values made elsewhere.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    ALL, Hook, KEY, asked, assert_processed, assert_refused, hex_hmac, keyed_shop, listed,
    payloads, shop,
};
use crate::harness::{Host, Project, assert_mentions};

/// Formatted as no encoder would, so that a signature verifies only against the original bytes.
pub const BODY: &str = "{ \"id\" :9007199254740993,\n\t\"z\":1.0,  \"a\":\"\\u00e9\" }\n";
/// Python's `hmac.digest(KEY, BODY, "sha256")`, in hex and in Base64.
pub const HEX: &str = "2a6f5557bb162df1a52581583322098a22761d20c3814da5251e161e393add51";
const BASE64: &str = "Km9VV7sWLfGlJYFYMyIJiiJ2HSDDgU2lJR4WHjk63VE=";
/// Python's `hmac.digest(base64.b64decode(KEY), BODY, "sha256").hex()`.
pub const AIRTABLE: &str = "f052eb925002dcc41d4f0d68280fd632f7f3741546c921e55f677c64f130354f";

pub fn inbound(scheme: &str, more: Value) -> Value {
    let mut inbound = json!({"providerKey": "store", "scheme": scheme});
    inbound.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"methods": ["preprocessInbound"], "inbound": inbound})
}

fn serving(scheme: &str, more: Value) -> (Project, Host, Hook) {
    let project = keyed_shop(inbound(scheme, more), ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");
    (project, host, hook)
}

/// Asserts that each of `good` verifies in `header`, and that slightly changed values do not.
#[track_caller]
fn assert_scheme(scheme: &str, header: &str, good: &[&str], bad: &[&str]) {
    let (project, _host, hook) = serving(scheme, json!({}));
    let refuses = |headers: &[(&str, &str)], body: &str| {
        assert_refused(hook.post(headers, body), 401, "signature_invalid");
    };
    for value in good {
        assert_processed(hook.post(&[(header, value)], BODY), 1);
        refuses(&[("x-elsewhere", value)], BODY);
        refuses(&[(header, &value[..value.len() - 2])], BODY);
        if *value != KEY {
            refuses(&[(header, value)], BODY.trim_end());
        }
    }
    for value in bad.iter().chain(&["", "é"]) {
        refuses(&[(header, value)], BODY);
    }
    assert_eq!(asked(&project, "preprocessInbound").len(), good.len());
}

#[test]
fn hmac_sha256_hex() {
    let good = [HEX, &format!("sha256={HEX}")];
    assert_scheme("hmac_sha256_hex", "x-hub-signature-256", &good, &[BASE64, AIRTABLE, KEY]);
}

#[test]
fn remote() {
    assert_scheme("remote", "x-listen-fire-signature", &[HEX], &[BASE64, AIRTABLE, KEY]);
}

#[test]
fn attio() {
    assert_scheme("attio", "attio-signature", &[HEX], &[BASE64, AIRTABLE, KEY]);
}

#[test]
fn airtable_mac() {
    let good = [AIRTABLE, &format!("hmac-sha256={AIRTABLE}")];
    assert_scheme("airtable_mac", "x-airtable-content-mac", &good, &[HEX, KEY]);
}

#[test]
fn affinity_hex_or_b64() {
    let good = [HEX, BASE64, &format!("sha256={BASE64}"), &format!("SHA256={HEX}")];
    assert_scheme("affinity_hex_or_b64", "x-affinity-webhook-signature", &good, &[AIRTABLE, KEY]);
}

#[test]
fn telegram_secret_token() {
    let bad = [HEX, &format!("{KEY}x"), &KEY.to_lowercase()];
    assert_scheme("telegram_secret_token", "x-telegram-bot-api-secret-token", &[KEY], &bad);
}

#[test]
fn slack_v0_signs_a_timestamp_that_must_be_recent() {
    let (_project, _host, hook) = serving("slack_v0", json!({}));
    let now = Timestamp::now().as_second();
    let signature = |at: i64| format!("v0={}", hex_hmac(KEY, format!("v0:{at}:{BODY}")));
    let status = |signed: i64, said: i64| {
        let (signature, said) = (signature(signed), said.to_string());
        let headers = [("x-slack-signature", &*signature), ("x-slack-request-timestamp", &*said)];
        hook.post(&headers, BODY).status
    };

    assert_eq!([now, now - 200, now + 200].map(|at| status(at, at)), [200; 3]);
    assert_eq!([now - 400, now + 400, i64::MIN, i64::MAX].map(|at| status(at, at)), [401; 4]);
    assert_eq!(status(now - 400, now), 401);
    hook.post(&[("x-slack-signature", &signature(now))], BODY).expect(401);
}

#[test]
fn slacks_challenge_is_echoed_unsigned_only_where_declared() {
    let challenge = r#"{"type":"url_verification","token":"t","challenge":"3eZ\"<b>"}"#;
    let manifest = inbound("slack_v0", json!({"intercepts": ["slack_url_verification"]}));
    // Slack sends its challenge before the user has a signing secret.
    let project = shop(manifest, ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/shop");

    assert_eq!(hook.post(&[], challenge).expect(200).json(), json!({"challenge": "3eZ\"<b>"}));
    hook.post(&[], r#"{"type":"event_callback","challenge":"c"}"#).expect(401);
    assert_eq!(payloads(&host, "all"), json!([]));

    let (_project, _host, undeclared) = serving("slack_v0", json!({}));
    undeclared.post(&[], challenge).expect(401);
}

#[test]
fn the_first_declared_header_that_is_present_counts() {
    let (_project, _host, hook) = serving("attio", json!({"signatureHeaders": ["x-a", "x-b"]}));

    hook.post(&[("X-B", HEX)], BODY).expect(200);
    hook.post(&[("x-b", AIRTABLE), ("x-a", HEX)], BODY).expect(200);
    hook.post(&[("x-b", HEX), ("x-a", AIRTABLE)], BODY).expect(401);
    hook.post(&[("attio-signature", HEX)], BODY).expect(401);
}

#[test]
fn a_key_that_is_missing_blank_or_the_placeholder_verifies_nothing() {
    for key in [None, Some(""), Some("  "), Some("pending")] {
        let field = key.map(|key| format!(", webhook_secret: '{key}'")).unwrap_or_default();
        let project = shop(inbound("remote", json!({})), ALL)
            .secrets(&format!("app: {{module: shop, client_id: a{field}}}"));
        let host = project.up();

        let response = Hook::at(&host.tcp, "store/app").signed(key.unwrap_or_default(), BODY);

        assert_refused(response, 401, "signature_invalid");
    }
}

#[test]
fn every_digit_of_a_webhook_reaches_the_module_and_the_receipt() {
    let (project, host, hook) = serving("remote", json!({}));
    let digits = ["9007199254740993", r#""z":1.0"#];

    hook.post(&[("x-listen-fire-signature", HEX)], BODY).expect(200);

    assert_mentions(&project.rogues.asked("shop", "preprocessInbound")[0], &digits);
    assert_mentions(listed(&host, "all").body, &digits);
}
