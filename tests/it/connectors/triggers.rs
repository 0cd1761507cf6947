//! Triggers as listens, and awaits on them.

use serde_json::{Value, json};

use super::{connect, desk, publishing, shop};
use crate::harness::{Client, assert_mentions};
use crate::outbound::peers::ok;
use crate::outbound::{EMIT, claim, claim_next, get, listed, post_to_door};

fn emit(host: &Client, trigger: &str, payload: Value) {
    post_to_door(host, EMIT, json!({"events": [{"eventType": trigger, "payload": payload}]}));
}

fn payloads(receipts: &[Value]) -> Vec<Value> {
    receipts.iter().map(|receipt| receipt["event"]["payload"].clone()).collect()
}

#[test]
fn a_listen_is_held_to_its_trigger() {
    let shop = shop();
    for (keys, flaw) in [
        ("trigger: opend", "did you mean `opened`"),
        ("trigger: opened, events: [a]", "conflicts with `trigger`"),
        ("trigger: opened, every: 1m", "only to a trigger of `kind: poll`"),
        ("trigger: opened, config: {a: 1}", "config.a: is not declared"),
        ("trigger: changed", "config.queue: is missing"),
        ("trigger: changed, config: {queue: a, depth: deep}", "config.depth: expected int"),
        ("trigger: digest", "`config.cron` is missing"),
        ("trigger: digest, config: {cron: often}", "not a cron expression"),
        ("trigger: digest, config: {cron: '0 9 * * *', timezone: Mars}", "not a time zone"),
    ] {
        let project =
            publishing(&shop, &desk(""), &format!("listens: {{it: {{module: shop, {keys}}}}}"));
        assert_mentions(project.lf("check").exits(2).stderr, &["lf.yaml:2", flaw]);
    }
}

#[test]
fn an_external_event_is_validated_and_delivered_once() {
    let project = publishing(&shop(), &desk(""), "listens: {it: {module: shop, trigger: opened}}");
    let host = project.up();
    let event = |id: &str| json!({"event": id, "id": "t1", "rank": 1, "more": true});
    emit(&host, "opened", json!({"event": "e1", "id": 1, "rank": 1}));
    emit(&host, "changed", event("e0"));
    emit(&host, "opened", event("e1"));
    let host = host.crash(&project);
    emit(&host, "opened", event("e1"));
    emit(&host, "opened", event("e2"));
    assert_eq!(payloads(&claim(&host, "it", json!({}))), [event("e1"), event("e2")]);
    let dead = listed(&host, "state=dead");
    assert_eq!(
        Vec::from_iter(dead.iter().map(|receipt| &receipt["error"])),
        ["payload.id: expected string, got a number"]
    );
}

#[test]
fn a_poll_trigger_runs_only_on_a_fit_connection() {
    let shop = shop();
    shop.on("poll", |_, _| ok(r#"{"events": [{"payload": {"id": "t1"}}]}"#));
    let listens = "listens:\n  it: {module: shop, trigger: changed, config: {queue: 007}, every: 20ms}\n  \
        other: {module: shop, trigger: opened}";
    let project = publishing(&shop, &desk(""), listens);
    connect(&project, "site: a.desk.example, scopes: basic");
    let host = project.up();
    assert_mentions(&host.status()["listens"][0]["error"], &["deployment.connection", "`history`"]);
    assert_eq!(shop.calls("poll").len(), 0);

    connect(&project, "site: a.desk.example, scopes: basic history");
    project.lf("reload").exits(0);
    let connection = json!({"site": "a.desk.example", "page_size": 50});
    let params = json!({"config": {"queue": "007", "depth": 5}, "trigger": "changed", "connection": connection});
    assert_eq!(shop.is_asked("poll", 3)[..3], [params.clone(), params.clone(), params]);
    assert_eq!(payloads(&listed(&host, "")), [json!({"id": "t1"})]);
}

#[test]
fn a_schedule_trigger_ticks_by_its_cron() {
    let listens = "listens:\n  \
        often: {module: shop, trigger: digest, config: {cron: '* * * * * *', timezone: Asia/Tokyo}}\n  \
        rare: {module: shop, trigger: digest, config: {cron: '0 0 29 2 *'}}";
    let project = publishing(&shop(), &desk(""), listens);
    let host = project.up();
    let mut ticks = Vec::new();
    while ticks.len() < 2 {
        let times = payloads(&claim_next(&host, "often"));
        ticks.extend(
            times
                .iter()
                .map(|time| time["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()),
        );
    }
    assert!(ticks[0] < ticks[1] && ticks[0].subsec_nanosecond() == 0, "{ticks:?}");
    assert_eq!(listed(&host, "listen=rare").len(), 0);
    assert_eq!(host.status()["schedules"][0]["kind"], "schedule");
}

#[test]
fn an_await_lands_on_the_next_event_with_its_values() {
    let project = publishing(&shop(), &desk(""), "");
    let host = project.up();
    let begin = |trigger: &str, wanted: Value| {
        let request = json!({"module": "shop", "trigger": trigger, "match": wanted});
        host.request("POST", "/v1/awaits", &request.to_string())
    };
    for (trigger, wanted, flaw) in [
        ("opened", json!({}), "at least one of `id`, `rank`"),
        ("opened", json!({"id": "t", "note": "n"}), "does not correlate on"),
        ("opened", json!({"id": 5}), "match.id: expected string"),
        ("digest", json!({"at": 1}), "no `correlate_on`"),
        ("changed", json!({"id": "t"}), "only while a listen names it"),
    ] {
        assert_mentions(begin(trigger, wanted).expect(400).body, &[flaw]);
    }

    let event = |event: &str, id: &str, rank: f64| json!({"event": event, "id": id, "rank": rank});
    emit(&host, "opened", event("early", "t1", 2.0));
    let wants = [json!({"id": "t1", "rank": 2}), json!({"rank": 3}), json!({"id": "t9"})];
    let [both, rank, never] =
        wants.map(|want| begin("opened", want).expect(200).json()["id"].take());
    let host = host.crash(&project);
    for payload in [
        event("early", "t1", 2.0),
        event("a", "t1", 3.0),
        event("b", "t1", 2.0),
        event("c", "t1", 2.0),
    ] {
        emit(&host, "opened", payload);
    }
    let look =
        |id: &Value, wait| get(&host, &format!("/v1/awaits/{}?wait={wait}", id.as_str().unwrap()));
    assert_eq!(look(&both, 40)["landing"], event("b", "t1", 2.0));
    assert_eq!(look(&rank, 40)["landing"], event("a", "t1", 3.0));
    assert_eq!(look(&never, 0)["status"], "pending");
    let late = project.lf(r#"await shop --trigger opened --match '{"id": "t1"}' --timeout 50ms"#);
    assert_eq!(late.exits(1).json()["status"], "timed_out");
}
