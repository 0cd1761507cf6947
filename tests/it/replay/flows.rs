//! Events, webhooks, arrivals and awaits replay with the calls around them.

use serde_json::{Value, json};

use super::{assert_conforms, lines, recording_host, replay_server, replaying, stop};
use crate::arrivals::{ISSUED, deliver, desk, desk_of_two, reply, wake, with};
use crate::connectors::{self, publishing};
use crate::harness::{Host, Project, assert_mentions, assert_omits};
use crate::outbound::awaits::{outcome, path_of, terms};
use crate::outbound::peers::{SECRET, Server, Shop, ok};
use crate::outbound::{EMIT, claim, claim_next, emit, get, numbers, post, post_to_door, settle};

const ORDERS: &str = "listens: {orders: {module: shop}}";

/// Claims and acks a listen's only receipt, and returns it without the claim.
#[track_caller]
fn consume(host: &Host, listen: &str) -> Value {
    let mut receipts = claim_next(host, listen);
    assert_eq!(settle(host, listen, "ack", &receipts), 1, "{receipts:?}");
    receipts[0]["claim"].take();
    receipts.remove(0)
}

/// What the provider does while the application runs.
enum Step<'a> {
    Emit,
    Webhook(&'a Value),
    Push,
}

/// Uses every way in which a module can reach an application, and returns all that it was told.
/// Each step depends on a value from the one before.
fn application(host: &Host, provider: impl Fn(Step<'_>)) -> Value {
    let read = |id: &Value| {
        let params = json!({"recordType": "Ticket", "externalId": id});
        host.call("shop?run=job&using=ada", "readRecord", params).result()
    };
    provider(Step::Emit);
    let event = consume(host, "orders");
    let first = read(&event["id"]);

    let listen =
        post(host, "/v1/listens", json!({"module": "shop", "using": "ada", "edge": "Hooked"}));
    provider(Step::Webhook(&listen["webhook"]["url"]));
    let hooked = consume(host, listen["name"].as_str().unwrap());
    let second = read(&hooked["receivedAt"]);
    let polled = consume(host, "polled");

    let begin = |terms| post(host, "/v1/awaits", with(terms, "/using", "ada"));
    let wait = begin(terms("88", "Pushed"));
    let third = read(&wait["id"]);
    provider(Step::Push);
    let landed = outcome(host, &wait);
    let late = outcome(host, &begin(with(terms("89", "Pushed"), "/timeout", "50ms")));
    let cancelled = host.request("DELETE", &path_of(&begin(terms("90", "Pushed"))), "");
    let wrong = with(terms("88", "Nowhere"), "/using", "ada").to_string();
    let refused = host.request("POST", "/v1/awaits", &wrong);
    post(host, "/v1/runs/job/end", json!({"result": "done"}));
    json!({
        "event": event, "listen": listen, "hooked": hooked, "polled": polled, "landed": landed,
        "late": late, "cancelled": cancelled.expect(200).json(), "reads": [first, second, third],
        "refused": [refused.status, refused.json()],
    })
}

#[test]
fn a_whole_flow_replays_with_no_module_provider_or_secret() {
    let listens = "listens:
  orders: {module: shop, using: ada}
  polled: {module: shop, using: ada, edge: Polled}";
    let (shop, project) = desk_of_two(listens);
    shop.on("readRecord", |params, earlier| ok(json!({"asked": params, "earlier": earlier})));
    shop.on("poll", |_, earlier| match earlier {
        0 => ok(json!({"arrivals": [], "cursor": 1, "pollAgainAt": "2020-01-01T00:00:00Z"})),
        _ => ok(json!({"arrivals": [reply("Polled", "by-poll")], "cursor": 2})),
    });
    let host = recording_host(&project);
    let live = application(&host, |step| match step {
        Step::Emit => {
            post_to_door(&host, EMIT, json!({"events": [{"payload": 7}], "using": "ada"}));
        }
        Step::Webhook(url) => {
            let arrivals = [reply("Hooked", "by-webhook"), reply("Hooked", "by-webhook")];
            deliver(&host, &json!({"callbackUrl": url}), &arrivals).expect(200);
        }
        Step::Push => {
            let arrivals = [reply("Pushed", "by-push")];
            wake(&host, json!({"arrivals": arrivals, "using": "ada"})).expect(202);
        }
    });
    stop(&host.process);
    for (pointer, expected) in [
        ("/event/event/payload", json!(7)),
        ("/hooked/arrival/identity", json!("by-webhook")),
        ("/polled/arrival/identity", json!("by-poll")),
        ("/landed/landing/recordId", json!("by-push")),
        ("/late/status", json!("timed_out")),
        ("/cancelled/status", json!("cancelled")),
    ] {
        assert_eq!(live.pointer(pointer), Some(&expected), "{pointer} of {live}");
    }
    let requests_so_far = shop.requests().len();

    let fresh = replaying(&project, listens);
    fresh.lf("check").exits(0);
    let host = fresh.up();
    assert_eq!(application(&host, |_| ()), live);
    fresh.lf("restart shop").exits(0);
    assert_eq!(application(&host, |_| ()), live, "a restart rewinds the whole flow");
    assert_conforms(&fresh, &host);

    // The project that made the recording has the same receipts and listens in its store.
    let project = project.module("shop", "replay: ../../runs.jsonl");
    assert_eq!(application(&project.up(), |_| ()), live);
    assert_eq!(shop.requests().len(), requests_so_far);
}

/// Records an event, a call and another event, with no run ended.
fn event_call_event(config: &str) -> Project {
    let project = Shop::plain().project(config);
    let host = recording_host(&project);
    emit(&host, [1]);
    host.call("shop", "listEntryPoints", json!({})).result();
    emit(&host, [2]);
    stop(&host.process);
    project
}

#[test]
fn a_receipt_waits_for_the_calls_before_it_and_the_log_names_them() {
    let project = replaying(&event_call_event(ORDERS), ORDERS);
    let host = project.up();

    assert_eq!(numbers(&claim_next(&host, "orders")), [1]);
    assert!(claim(&host, "orders", json!({"waitMs": 1})).is_empty());
    host.process.logged("waits for request 0 of line 1, shop.listEntryPoints");
    host.call("shop", "listEntryPoints", json!({})).result();
    assert_eq!(numbers(&claim(&host, "orders", json!({}))), [2]);
}

#[test]
fn receipts_are_posted_to_the_url_that_the_replaying_project_names() {
    let app = Server::answering(204);
    let config = format!("listens: {{orders: {{module: shop, fire: {{url: '{}'}}}}}}", app.url);
    let project = replaying(&event_call_event(ORDERS), &config);
    let host = project.up();

    app.receives(1);
    host.call("shop", "listEntryPoints", json!({})).result();

    let posted = Vec::from_iter(app.receives(2).iter().map(|request| request.json()));
    assert_eq!(numbers(&posted), [1, 2]);
}

#[test]
fn a_reader_that_knows_only_requests_sees_the_same_line() {
    let project = event_call_event(ORDERS);
    let [line] = &lines(&project)[..] else { panic!("{:?}", lines(&project)) };
    let mut keys = Vec::from_iter(line.as_object().unwrap().keys());
    keys.sort();
    assert_eq!(keys, ["entry", "input", "kit", "methods", "requests", "result", "version"]);
    let request = json!({"family": "shop", "method": "listEntryPoints", "args": {}, "after": [], "answer": []});
    assert_eq!((&line["version"], &line["requests"]), (&json!(3), &json!([request])));

    let (replay, client) = replay_server(&project, "");
    client.request("POST", "/host/shop/listEntryPoints", "{}").expect(200);
    assert_mentions(stop(&replay).1, &["conforms: 1 request served"]);
}

#[test]
fn an_await_keeps_its_id_and_key_and_one_that_was_not_recorded_diverges() {
    let project = desk(json!({})).project("");
    let host = recording_host(&project);
    let keyed = |key: &str| with(terms("88", "Pushed"), "/idempotencyKey", key);
    let wait = post(&host, "/v1/awaits", keyed("then"));
    stop(&host.process);

    let project = replaying(&project, "");
    let host = project.up();
    let other = host.request("POST", "/v1/awaits", &terms("89", "Pushed").to_string());
    assert_mentions(other.body, &["replay_diverged", "no counterpart", "89", "88"]);
    for _ in 0..2 {
        assert_eq!(post(&host, "/v1/awaits", keyed("now")), wait);
    }
    assert_eq!(get(&host, "/v1/awaits?status=pending")["awaits"][0]["id"], wait["id"]);
}

#[test]
fn no_secret_in_an_arrival_or_a_landing_is_recorded() {
    let (_shop, project) = desk_of_two("");
    let hooked = json!({"module": "shop", "using": "ada", "edge": "Hooked", "name": "all"});
    // The webhook's key is issued to an earlier host than the one that records.
    let host = project.up();
    post(&host, "/v1/listens", hooked);
    stop(&host.process);
    let host = recording_host(&project);
    let wait = post(&host, "/v1/awaits", with(terms("88", "Hooked"), "/using", "ada"));
    let secrets = [ISSUED, SECRET, "adas-key", host.token.as_deref().unwrap()];
    let arrival = with(reply("Hooked", "a"), "/landing/fields/Body", secrets.join(" "));
    let url = get(&host, "/v1/listens/all")["webhook"]["url"].take();
    deliver(&host, &json!({"callbackUrl": url}), &[arrival]).expect(200);
    assert_mentions(consume(&host, "all"), &secrets);
    assert_mentions(outcome(&host, &wait), &secrets);
    stop(&host.process);

    let recorded = project.read("runs.jsonl");
    assert_eq!(recorded.matches("[secret] [secret] [secret] [secret]").count(), 2, "{recorded}");
    assert_omits(recorded, &secrets);
}

#[test]
fn a_triggers_sensitive_field_is_left_out_of_its_receipt_and_its_landing() {
    let manifest = connectors::desk("triggers/opened/output/note/sensitive = true");
    let listens = "listens: {it: {module: shop, trigger: opened}}";
    let project = publishing(&connectors::shop(), &manifest, listens);
    let request = json!({"module": "shop", "trigger": "opened", "match": {"id": "t1"}});
    let payload = json!({"event": "e1", "id": "t1", "rank": 1, "note": "marked-note"});
    let host = recording_host(&project);
    let wait = post(&host, "/v1/awaits", request.clone());
    post_to_door(&host, EMIT, json!({"events": [{"eventType": "opened", "payload": payload}]}));
    assert_eq!(outcome(&host, &wait)["landing"], payload);
    stop(&host.process);
    assert_omits(project.read("runs.jsonl"), &["marked-"]);

    let keys = "replay: ../../runs.jsonl\nconnector: connector.json";
    let project = replaying(&project, listens).module("shop", keys);
    project.write("externals/shop/connector.json", &manifest.to_string());
    let (host, hidden) = (project.up(), with(payload, "/note", "[secret]"));
    assert_eq!(consume(&host, "it")["event"]["payload"], hidden);
    assert_eq!(outcome(&host, &post(&host, "/v1/awaits", request))["landing"], hidden);
}
