//! `captureHeaders` and `redactFields`: what is kept of a request.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::forms::{FORM, gzip};
use super::{
    ALL, Hook, JSON, KEY, SIGNATURE, answers, asked, assert_processed, assert_queued,
    assert_refused, deliveries, fails, hex_hmac, keyed_shop, wait_for_deliveries,
};
use crate::harness::{Host, Project, assert_mentions, assert_omits, eventually};

fn redacting(scheme: &str, config: &str) -> Project {
    let inbound = json!({
        "providerKey": "chat", "scheme": scheme, "deliveryId": {"header": "X-Id"},
        "captureHeaders": ["X-Kind"], "redactFields": ["token", "response_url"],
    });
    let method = if scheme == "module" { "checkInbound" } else { "preprocessInbound" };
    let project = keyed_shop(json!({"methods": [method], "inbound": inbound}), config);
    answers(&project, "preprocessInbound", json!({"events": []}));
    answers(&project, "checkInbound", json!({"outcome": "accepted", "events": [{"payload": 1}]}));
    project
}

/// Runs `lf webhooks` on the newest delivery.
fn on_newest(project: &Project, host: &Host, command: &str) -> String {
    let id = deliveries(host, "").pop().unwrap()["id"].take();
    project.lf(&format!("webhooks {command} {}", id.as_str().unwrap())).exits(0).stdout
}

/// Replays the newest delivery, and gives the params that the module then gets.
fn replayed(project: &Project, host: &Host, method: &str) -> Value {
    eventually("it is settled", || deliveries(host, "state=pending").is_empty());
    let before = asked(project, method).len();
    on_newest(project, host, "replay");
    eventually("it is read again", || asked(project, method).len() > before);
    asked(project, method).pop().unwrap()
}

/// A content type, a body as it is sent, and as it is kept.
#[rustfmt::skip]
const BODIES: &[(&str, &str, &str)] = &[
    (JSON.1, r#"{"token":"hidden", "z": 1.0,"a":9007199254740993 }"#, r#"{ "z": 1.0,"a":9007199254740993 }"#),
    (JSON.1, r#"[{"a":{"b":"token","token":{"c":["hidden"]}}},{"token":1,"tok\u0065n":2}]"#, r#"[{"a":{"b":"token"}},{}]"#),
    ("text/plain", r#"{"a":1,"token":"hidden","response_url":"hidden"}"#, r#"{"a":1}"#),
    ("application/x-ndjson", "{\"token\":\"hidden\"}\n{\"a\":1}\n", "{}\n{\"a\":1}\n"),
    (FORM, "token=hidden&text=a%20b+c&t%6Fken=hidden&user%5Btoken%5D=hidden&tokens", "text=a%20b+c&tokens"),
    (FORM, "payload=%7B%22token%22%3A%22hidden%22%2C%22a%22%3A1%7D&b=%7b%7d", "payload=%7B%22a%22%3A1%7D&b=%7b%7d"),
    (
        "multipart/form-data; boundary=\"b\"",
        "--b\r\nContent-Disposition: form-data; name=\"token\"\r\n\r\nhidden\r\n--b\r\ncontent-disposition: form-data; name=a\r\n\r\ntoken\r\n--b--\r\n",
        "--b\r\ncontent-disposition: form-data; name=a\r\n\r\ntoken\r\n--b--\r\n",
    ),
    ("text/xml", "<a>1&token=2</a>", "<a>1&token=2</a>"),
];

#[test]
fn a_body_is_kept_without_its_redacted_members_and_otherwise_untouched() {
    for scheme in ["remote", "module"] {
        let project = redacting(scheme, ALL);
        let host = project.up();
        let hook = Hook::at(&host.tcp, "chat/app");
        for (kind, sent, kept) in BODIES {
            let headers = [("content-type", *kind), (SIGNATURE, &hex_hmac(KEY, sent))];
            hook.send("POST", &headers, sent).expect(200);
            assert_eq!(on_newest(&project, &host, "show --body"), *kept);
        }
        let (kind, sent, kept) = BODIES[0];
        let signature = hex_hmac(KEY, sent);
        let headers =
            [("content-type", kind), ("content-encoding", "gzip"), (SIGNATURE, &signature)];
        hook.send("POST", &headers, gzip(sent.as_bytes())).expect(200);
        assert_eq!(on_newest(&project, &host, "show --body"), kept);

        let export = project.lf("store export").exits(0).stdout;
        let sent = Vec::from_iter(BODIES[..7].iter().map(|row| BASE64_STANDARD.encode(row.1)));
        assert_omits(&export, &Vec::from_iter(sent.iter().map(String::as_str)));
        assert_omits(export, &["hidden"]);
    }
}

#[test]
fn the_first_reading_gets_the_whole_body_even_if_it_is_retried() {
    let project = redacting("remote", ALL);
    fails(&project, "preprocessInbound", "not yet");
    let host = project.up();
    let whole = json!({"response_url": "hidden", "a": 1});
    assert_queued(Hook::at(&host.tcp, "chat/app").signed(KEY, &whole.to_string()));

    answers(&project, "preprocessInbound", json!({"events": []}));
    project.lf("restart shop").exits(0);
    wait_for_deliveries(&host, &["done"]);

    assert_eq!(asked(&project, "preprocessInbound").pop().unwrap()["raw"], whole);
    assert_eq!(replayed(&project, &host, "preprocessInbound")["raw"], json!({"a": 1}));
}

#[test]
fn a_delivery_that_outlasts_its_host_is_read_as_it_was_kept() {
    let project = redacting("remote", ALL);
    let host = project.up();
    project.lf("stop shop").exits(0);
    assert_queued(Hook::at(&host.tcp, "chat/app").signed(KEY, r#"{"token":"hidden","a":1}"#));

    wait_for_deliveries(&host.crash(&project), &["done"]);

    assert_eq!(asked(&project, "preprocessInbound"), [json!({"raw": {"a": 1}})]);
}

#[test]
fn a_body_that_cannot_be_searched_is_not_kept() {
    let project = redacting("remote", ALL);
    let host = project.up();
    let headers = [("content-encoding", "br"), (SIGNATURE, &hex_hmac(KEY, "hidden"))];
    let response = Hook::at(&host.tcp, "chat/app").post(&headers, "hidden");
    assert_refused(response, 400, "bad_request");
    assert_mentions(&deliveries(&host, "state=refused")[0], &["redactFields"]);
}

#[test]
fn a_replayed_request_has_only_the_captured_headers_and_no_redacted_member() {
    let project = redacting("module", ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "chat/app?a=b%20c&token=hidden&replayed=true");
    let headers = [
        JSON,
        ("content-encoding", "gzip"),
        ("authorization", "hidden"),
        ("replayed", "true"),
        ("x-kind", "note"),
        ("x-id", "7"),
    ];
    let body = gzip(br#"{"token":"hidden","replayed":true}"#);
    assert_processed(hook.send("POST", &headers, &body), 1);

    let first = asked(&project, "checkInbound").remove(0);
    assert_eq!(first.get("replayed"), None);
    assert_eq!(first["request"]["headers"]["authorization"], "hidden");
    assert_eq!(first["request"]["body"], BASE64_STANDARD.encode(body));
    let request = json!({
        "method": "POST", "path": "/api/public/webhook-sync/chat/app",
        "query": "a=b%20c&replayed=true",
        "headers": {"content-type": JSON.1, "x-kind": "note", "x-id": "7"},
        "body": BASE64_STANDARD.encode(r#"{"replayed":true}"#),
    });
    let again = replayed(&project, &host, "checkInbound");
    assert_eq!(again, json!({"request": request, "secret": KEY, "replayed": true}));
}

#[test]
fn an_application_cannot_pass_a_request_off_as_a_replay() {
    let project = redacting("module", ALL);
    let host = project.up();
    let request = r#""request":{"method":"POST","path":"/","headers":{},"body":""}"#;
    let call = |more: &str| {
        let body = format!(r#"{{"method":"checkInbound","params":{{{request}{more}}}}}"#);
        host.request("POST", "/v1/modules/shop", &body)
    };

    for more in [r#","replayed":true"#, r#","r\u0065played":true,"replayed":null"#] {
        assert_mentions(call(more).error("bad_request"), &["only the host"]);
    }
    assert_eq!(project.rogues.calls("shop", "checkInbound"), 0);
    assert_eq!(call("").result()["outcome"], "accepted");
}
