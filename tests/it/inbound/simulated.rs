//! `lf events emit` and `lf webhooks send`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::schemes::{AIRTABLE, BODY, HEX, inbound};
use super::{
    ALL, KEY, answers, asked, deliveries, fails, keyed_shop, listed, payloads, plain, shop,
};
use crate::harness::{Host, Project, assert_mentions, assert_omits, eventually};

const SEND: &str = "webhooks send shop body.json";
/// Python's `hmac.digest(KEY, "v0:1700000000:" + BODY, "sha256").hex()`.
const SLACK: &str = "ac75960663fbb7353e0f202371d817ee23b04f8a0ee93f49da6171abe9a8cabc";

fn up_with_body(project: &Project) -> Host {
    project.write("body.json", BODY);
    project.up()
}

/// A module that verifies for itself, and so sees each request whole.
fn checking() -> Project {
    let inbound = json!({"providerKey": "forge", "scheme": "module"});
    let project = keyed_shop(json!({"methods": ["checkInbound"], "inbound": inbound}), ALL);
    answers(&project, "checkInbound", json!({"outcome": "accepted", "events": [{"payload": 1}]}));
    project
}

fn last_check(project: &Project) -> Value {
    asked(project, "checkInbound").pop().unwrap()
}

#[test]
fn a_delivery_passes_the_check_of_each_scheme() {
    let schemes = "remote hmac_sha256_hex attio airtable_mac affinity_hex_or_b64 slack_v0 \
                   telegram_secret_token";
    let declared = schemes.split(' ').map(|scheme| inbound(scheme, json!({})));
    for manifest in declared.chain([inbound("attio", json!({"signatureHeaders": ["x-a", "x-b"]}))])
    {
        let project = keyed_shop(manifest, ALL);
        let host = up_with_body(&project);

        let output = project.lf(SEND).exits(0);

        assert_mentions(&output.stderr, &["Delivered whk_", "shop/app", "read 1 event"]);
        assert_mentions(&output.stdout, &["evt_", "all", "pending"]);
        assert_omits(output.stderr + &output.stdout, &[KEY]);
        assert_mentions(listed(&host, "all").body, &["9007199254740993", r#""z":1.0"#]);
    }
}

#[test]
fn signatures_equal_those_made_elsewhere() {
    let project = checking();
    let _host = up_with_body(&project);
    let slack = "slack_v0 -H 'X-Slack-Request-Timestamp: 1700000000'";
    for (flags, header, expected) in [
        ("remote", "x-listen-fire-signature", HEX),
        ("remote --signature-header X-Gitea-Signature", "x-gitea-signature", HEX),
        ("attio", "attio-signature", HEX),
        ("hmac_sha256_hex", "x-hub-signature-256", &format!("sha256={HEX}")),
        ("affinity_hex_or_b64", "x-affinity-webhook-signature", &format!("sha256={HEX}")),
        ("airtable_mac", "x-airtable-content-mac", &format!("hmac-sha256={AIRTABLE}")),
        (slack, "x-slack-signature", &format!("v0={SLACK}")),
        ("telegram_secret_token", "x-telegram-bot-api-secret-token", KEY),
    ] {
        project.lf(&format!("{SEND} --scheme {flags}")).exits(0);
        assert_eq!(last_check(&project)["request"]["headers"][header], expected, "{flags}");
    }
}

#[test]
fn a_module_that_verifies_for_itself_gets_the_whole_request() {
    let project = checking();
    let _host = up_with_body(&project);

    project.lf(&format!("{SEND} -H 'X-Gitea-Event: push' --query a=b%20c")).exits(0);

    let request = json!({
        "method": "POST", "path": "/api/public/webhook-sync/forge/app", "query": "a=b%20c",
        "headers": {
            "content-length": BODY.len().to_string(), "content-type": "application/json",
            "x-gitea-event": "push",
        },
        "body": BASE64_STANDARD.encode(BODY),
    });
    assert_eq!(last_check(&project), json!({"request": request, "secret": KEY}));
    project.lf(&format!("{SEND} --verified")).exits(0);
    assert_eq!(last_check(&project)["replayed"], true);
}

#[test]
fn a_modules_refusal_and_replies_are_shown() {
    let project = checking();
    let _host = up_with_body(&project);

    answers(&project, "checkInbound", json!({"outcome": "refused"}));
    assert_mentions(project.lf(SEND).exits(1).stderr, &["refused", "--scheme", "--verified"]);

    answers(&project, "checkInbound", json!({"outcome": "reply", "status": 200, "text": "pong"}));
    assert_mentions(project.lf(SEND).exits(0).stderr, &["would get 200 pong", "kept nothing"]);

    let accepted =
        json!({"outcome": "accepted", "events": [{"payload": 1}], "reply": {"status": 202}});
    answers(&project, "checkInbound", accepted);
    let sent = project.lf(&format!("{SEND} --json")).exits(0).json();
    assert_eq!([&sent["reply"]["status"], &sent["delivery"]["events"]], [202, 1]);
    assert_eq!(sent["receipts"][0]["event"], json!({"payload": 1}));
}

#[test]
fn a_delivery_is_new_unless_its_id_is_given_and_a_given_signature_is_checked() {
    let project = plain(ALL);
    let host = up_with_body(&project);
    let is_duplicate =
        |flags| project.lf(&format!("{SEND} --json {flags}")).exits(0).json()["duplicate"] == true;

    assert_eq!(["", "", "-H x-id:7", "-H x-id:7"].map(is_duplicate), [false, false, false, true]);

    let refusal = project.lf(&format!("{SEND} -H x-listen-fire-signature:00")).exits(1).stderr;
    assert_mentions(refusal, &["its signature is wrong"]);
    let states = Vec::from_iter(deliveries(&host, "").iter_mut().map(|row| row["state"].take()));
    assert_eq!(states, ["done", "done", "done", "refused"]);
}

#[test]
fn a_delivery_that_is_not_read_is_kept_and_says_so() {
    let project = plain(ALL);
    let host = up_with_body(&project);

    fails(&project, "preprocessInbound", "no such repository");
    assert_mentions(project.lf(SEND).exits(1).stderr, &["no such repository", "replay whk_"]);

    project.lf("stop shop").exits(0);
    assert_mentions(project.lf(SEND).exits(0).stderr, &["Queued whk_"]);
    assert_eq!(deliveries(&host, "state=pending").len(), 2);
}

#[test]
fn a_form_is_read_from_stdin_and_signed_with_the_field_that_webhook_names() {
    let manifest = format!("manifest={}", json!({"methods": ["preprocessInbound"]}));
    let project = shop(json!({}), ALL)
        .rogue_with("shop", &[&manifest], "webhook: {signature: hmac-sha256, secretField: hook}")
        .secrets("app: {module: shop, hook: s3cret}");
    let host = project.up();
    let send = |flags| project.spawn(&format!("webhooks send shop - {flags}")).feed("a=1").wait();

    assert_omits(
        send("-H content-type:application/x-www-form-urlencoded").exits(0).stderr,
        &["JSON"],
    );
    assert_mentions(send("").exits(0).stderr, &["the body is not JSON"]);

    assert_eq!(payloads(&host, "all"), json!([{"a": "1"}, "a=1"]));
}

#[test]
fn each_subscription_is_signed_for_with_its_own_secret() {
    let listens = "listens: {new: {module: acme_crm}, said: {module: acme_crm, edge: Mentions}}";
    let project = Project::new().bundled().config(listens);
    project.write("company.json", r#"{"companies": [{"id": "c1"}]}"#);
    project.write("mention.json", r#"{"mentions": [{"id": "p1", "company": "c1", "Text": "Hi"}]}"#);
    let host = project.up();
    eventually("both webhooks are subscribed", || {
        let hooks = host.status()["webhooks"].take();
        [&hooks[0]["state"], &hooks[1]["state"]] == ["subscribed"; 2]
    });
    let send = |rest: &str| project.lf(&format!("webhooks send acme_crm --json {rest}"));

    let choice = ["2 webhooks", "--listen", "the listen `new`", "the edge `Mentions`"];
    assert_mentions(send("company.json").exits(1).stderr, &choice);
    for (rest, listen) in [
        ("company.json --listen new", "new"),
        ("company.json --entry acme_crm", "new"),
        ("mention.json --listen said", "said"),
    ] {
        assert_eq!(send(rest).exits(0).json()["receipts"][0]["listen"], listen, "{rest}");
    }
}

#[test]
fn what_cannot_be_sent_is_refused_with_the_remedy() {
    let project = shop(inbound("remote", json!({})), ALL).rogue("bank", &[]);
    project.write("body.json", BODY);
    assert_mentions(project.lf(SEND).exits(1).stderr, &["lf up"]);
    let host = project.up();
    std::fs::File::create(project.path("huge")).unwrap().set_len((25 << 20) + 1).unwrap();

    for (args, status, words) in [
        ("shop body.json", 1, "no `webhook_secret`; run `lf connect shop`"),
        ("shp body.json", 1, "`shop`"),
        ("bank body.json", 1, "`bank` has no webhook"),
        ("shop body.json --entry other", 1, "it has `shop`"),
        ("shop body.json --listen other", 1, "`other` is no listen"),
        ("shop body.json --scheme md5", 1, "`hmac_sha256_hex`"),
        ("shop body.json --verified", 1, "`scheme: module`"),
        ("shop body.json --query 'a b'", 1, "percent-encode"),
        ("shop body.json -H 'a b: c'", 1, "the header `a b` is invalid"),
        ("shop body.json -H a:1 -H A:2", 2, "twice"),
        ("shop body.json -H push", 2, "x-github-event: push"),
        ("shop missing.json", 2, "cannot read missing.json"),
        ("shop huge", 2, "the most that a webhook takes"),
    ] {
        assert_mentions(
            project.lf(&format!("webhooks send {args}")).exits(status).stderr,
            &[words],
        );
    }
    assert!(deliveries(&host, "").is_empty());
}

#[test]
fn emitted_events_reach_the_listens_that_select_them() {
    let project =
        shop(json!({}), "listens: {all: {module: shop}, paid: {module: shop, events: [paid]}}");
    let host = project.up();

    let one = project.lf(r#"events emit shop --type paid '{"n": 9007199254740993}' --json"#);
    let one = one.exits(0).json();
    let event = json!({"payload": {"n": 9007199254740993_u64}, "eventType": "paid", "tag": "paid"});
    assert_eq!([&one["accepted"], &one["receipts"][1]["event"]], [&json!(2), &event]);

    let list = "\u{feff}[{\"payload\": 1},\r\n{\"payload\": 2, \"idempotencyKey\": \"k\"}]";
    let two = project.spawn("events emit shop").feed(list).wait().exits(0);
    assert_mentions(two.stderr, &["Emitted 2 events as shop"]);
    assert_eq!(two.stdout.matches("evt_").count(), 2);

    let again = project.lf(r#"events emit shop '{"payload": 3, "idempotencyKey": "k"}'"#);
    assert_mentions(again.exits(0).stderr, &["no receipt was made"]);
    assert_mentions(project.lf(r#"events emit shop '{"n": 1}'"#).exits(2).stderr, &["--type"]);
    let bad = project.lf(r#"events emit shop '[{"payload": 4}, {"payload": 5, "tag": 5}]'"#);
    assert_mentions(bad.exits(1).stderr, &["events[1].tag"]);
    assert_eq!(payloads(&host, "all"), json!([event["payload"], 1, 2]));
    assert_eq!(payloads(&host, "paid"), json!([event["payload"]]));
}

#[test]
fn an_emitted_arrival_reaches_the_listen_on_its_edge() {
    let project =
        Project::new().bundled().config("listens: {new: {module: acme_crm, edge: Company}}");
    let _host = project.up();
    let arrival = json!({"edge": "Company", "identity": "1", "landing": {"fields": {"Name": "A"}}});

    let shown = project.lf(&format!("events emit acme_crm --json --arrival '{arrival}'"));

    assert_eq!(shown.exits(0).json()["receipts"][0]["arrival"], arrival);
}

#[test]
fn an_emitted_event_belongs_to_the_connection_that_is_named() {
    let manifest =
        json!({"credentials": [{"name": "key", "kind": "static", "fields": [{"name": "token"}]}]});
    let project = shop(manifest, "listens: {a: {module: shop, using: ann}, b: {module: shop, using: bo}}")
        .secrets("ann: {module: shop, credential: key, token: one}\nbo: {module: shop, credential: key, token: two}");
    let host = project.up();

    project.lf("events emit shop --using bo --type paid 1").exits(0);

    assert_eq!([payloads(&host, "a"), payloads(&host, "b")], [json!([]), json!([1])]);
}
