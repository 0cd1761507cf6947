//! Polls by edge.

use serde_json::{Value, json};

use super::{desk, desk_of_two, error_in, identities, push, reply, wait_for_identity, with};
use crate::harness::{assert_mentions, eventually};
use crate::outbound::peers::{failure, ok};
use crate::outbound::reconfigure;

const QUICK: &str = "pollEvery: {shop: 1s}";
const ALL: &str = "listens: {all: {module: shop, edge: Polled}}";

fn polled(identities: &[&str]) -> Vec<Value> {
    identities.iter().map(|identity| reply("Polled", identity)).collect()
}

#[test]
fn the_first_poll_makes_no_receipt_and_the_cursor_outlasts_the_host() {
    let shop = desk(json!({}));
    shop.on("poll", |params, _| match params["cursor"].as_str() {
        None => ok(json!({"arrivals": polled(&["old"]), "cursor": "one"})),
        Some("one") => ok(json!({"arrivals": polled(&["old", "pushed", "new"]), "cursor": "two"})),
        Some(_) => ok(json!({"arrivals": []})),
    });
    let project = shop.project(ALL);
    let host = project.up();
    assert_eq!(shop.is_asked("poll", 1), [json!({"edge": "Polled"})]);
    push(&host, &polled(&["pushed"]));

    reconfigure(&project, &format!("{QUICK}\n{ALL}"));
    assert_eq!(wait_for_identity(&host, "all", "new"), ["pushed", "new"]);

    let host = host.crash(&project);
    let calls = shop.is_asked("poll", shop.calls("poll").len() + 2);
    assert_eq!(calls.last().unwrap()["cursor"], "two");
    assert_eq!(host.status()["schedules"][0]["name"], "all");
}

#[test]
fn a_first_poll_that_gives_no_cursor_is_still_the_only_first() {
    let shop = desk(json!({}));
    shop.on("poll", |_, earlier| {
        let arrivals = polled(&[&earlier.to_string()]);
        ok(json!({"arrivals": arrivals, "pollAgainAt": "2020-01-01T00:00:00Z"}))
    });
    let project = shop.project(ALL);

    assert_eq!(wait_for_identity(&project.up(), "all", "2")[..2], ["1", "2"]);
}

#[test]
fn a_bad_answer_is_refused_and_the_cursor_stays() {
    let shop = desk(json!({}));
    let project = shop.project(&format!("{QUICK}\n{ALL}"));
    let host = project.up();
    shop.is_asked("poll", 1);
    let (good, bad) = (reply("Polled", "good"), with(reply("Polled", "bad"), "/identity", 7));

    for (answer, problem) in [
        (json!({"arrivals": [good], "pollAgainAt": "soon"}), "pollAgainAt"),
        (json!({"arrivals": [good, bad]}), "arrivals[1].identity"),
        (json!({"events": [{"payload": 1}]}), "only `arrivals`"),
    ] {
        shop.on("poll", move |_, _| ok(with(answer.clone(), "/cursor", 99)));
        eventually(problem, || error_in(&host, "schedules").contains(problem));
    }

    assert!(shop.calls("poll")[1..].iter().all(|params| params["cursor"] == 0));
    assert!(identities(&host, "all").is_empty());
}

#[test]
fn listens_share_a_poll_if_their_connection_filter_and_scope_agree() {
    let (shop, project) = desk_of_two(
        "pollEvery: {shop: 1d, ada: 1s}
listens:
  one: {module: shop, edge: Polled, using: ada, scope: 88, filter: {a: 1, b: 2}}
  two: {module: shop, edge: Polled, using: ada, scope: '88', filter: {b: 2, a: 1}, where: {Body: b}}
  other: {module: shop, edge: Polled, using: ada, scope: 88, filter: {a: 3}}
  bobs: {module: shop, edge: Polled, using: bob, scope: 88, filter: {a: 1, b: 2}}",
    );
    shop.on("poll", |params, _| match (&params["cursor"], params["filter"]["a"].as_u64()) {
        (Value::Null, _) => ok(json!({"arrivals": [], "cursor": 1})),
        (_, Some(1)) => ok(json!({"arrivals": polled(&["both", "a", "b"])})),
        _ => ok(json!({"arrivals": polled(&["both", "c"])})),
    });
    let host = project.up();

    assert_eq!(wait_for_identity(&host, "one", "b"), ["both", "a", "b"]);
    assert_eq!(wait_for_identity(&host, "other", "c"), ["both", "c"]);
    assert_eq!(identities(&host, "two"), ["b"]);
    assert!(identities(&host, "bobs").is_empty());
    let calls = shop.calls("poll");
    assert_eq!(calls.iter().filter(|params| params["cursor"].is_null()).count(), 3);
    assert!(calls.iter().all(|params| params["scope"] == "88"));
}

#[test]
fn a_poll_ends_with_its_last_listen_but_not_while_the_catalog_is_away() {
    let shop = desk(json!({}));
    let project = shop.project(&format!("{QUICK}\n{ALL}"));
    let first_polls = || shop.calls("poll").iter().filter(|own| own["cursor"].is_null()).count();
    let host = project.up();
    shop.is_asked("poll", 2);

    shop.on("listEntryPoints", |_, _| failure("the provider is down", true));
    let host = host.crash(&project);
    assert_mentions(error_in(&host, "listens"), &["catalog", "the provider is down"]);
    shop.on("poll", |_, _| ok(json!({"arrivals": polled(&["meanwhile"])})));
    wait_for_identity(&host, "all", "meanwhile");
    assert_eq!(first_polls(), 1);

    let root = json!([{"typeId": "Ticket", "displayName": "Ticket"}]);
    shop.on("listEntryPoints", move |_, _| ok(&root));
    reconfigure(&project, "");
    assert_eq!(host.status()["schedules"][0], Value::Null);
    reconfigure(&project, ALL);
    assert_eq!(first_polls(), 2);
}

#[test]
fn a_poll_for_events_may_bring_arrivals_and_follows_poll_every() {
    let shop = desk(json!({"poll": {"intervalSeconds": 3600}}));
    shop.on("poll", |_, earlier| ok(json!({"arrivals": [reply("Pushed", &earlier.to_string())]})));
    let listens = "listens: {events: {module: shop}, all: {module: shop, edge: Pushed}}";
    let project = shop.project(&format!("pollEvery: {{shop: 50ms}}\n{listens}"));

    assert_eq!(wait_for_identity(&project.up(), "all", "1")[..2], ["0", "1"]);
}
