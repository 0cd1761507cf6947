//! Which events a listen takes, and which settings its module's manifest allows.

use serde_json::{Value, json};

use super::{emit, emit_door, payloads, reconfigure, shop};
use crate::harness::{Host, assert_mentions, wait_for};

fn offering() -> Value {
    json!({
        "subscribableEvents": ["made", "gone"],
        "listenConfig": [
            {"key": "board", "required": true},
            {"key": "at", "format": "cron"},
            {"key": "zone", "format": "timezone"},
            {"key": "only", "format": "fields"},
            {"key": "labels", "format": "strings"},
        ],
    })
}

/// Emits one event of each type, and one of none. A payload is its event's type.
fn emit_each(host: &Host) -> Value {
    let typed = ["made", "gone", "odd"].map(|kind| json!({"payload": kind, "eventType": kind}));
    emit(&emit_door(host), json!([typed[0], typed[1], typed[2], {"payload": "-", "tag": "made"}]))
}

#[test]
fn a_listen_takes_its_own_events_else_the_default_else_all_on_offer() {
    let listens = "listens: {plain: {module: shop}, picky: {module: shop, events: [gone]}}";
    let offered = json!(["made", "gone"]);
    for (manifest, plain) in [
        (
            json!({"subscribableEvents": offered, "defaultSubscribedEvents": ["made"]}),
            &["made"][..],
        ),
        (json!({"subscribableEvents": offered}), &["made", "gone"]),
        (json!({}), &["made", "gone", "odd", "-"]),
    ] {
        let project = shop(manifest, listens);
        let host = project.up();

        assert_eq!(emit_each(&host), plain.len() + 1);
        assert_eq!(payloads(&host, "plain"), json!(plain));
        assert_eq!(payloads(&host, "picky"), json!(["gone"]));
    }
}

#[test]
fn an_event_that_no_listen_selects_leaves_nothing_behind() {
    let project = shop(json!({}), "");
    let host = project.up();
    let event = json!([{"payload": 1, "idempotencyKey": "a"}]);

    assert_eq!(emit(&emit_door(&host), event.clone()), 0);
    assert_eq!(host.request("GET", "/v1/events", "").json()["receipts"], json!([]));

    reconfigure(&project, super::ALL);
    project.lf("reload").exits(0);
    assert_eq!(emit(&emit_door(&host), event), 1);
}

#[test]
fn a_listen_that_the_manifest_refuses_says_why_and_gets_nothing() {
    let cases = [
        ("event", "events: [maid], config: {board: b}", "maid"),
        ("missing", "config: {}", "board"),
        ("unknown", "config: {board: b, bored: c}", "bored"),
        ("cron", "config: {board: b, at: often}", "cron"),
        ("zone", "config: {board: b, zone: Mars/Olympus}", "zone"),
        ("fields", "config: {board: b, only: 7}", "only"),
        ("strings", "config: {board: b, labels: [7]}", "labels"),
    ];
    let mut listens = "listens:\n  good: {module: shop, config: \
        {board: b, at: '*/5 9-17 * * 1', zone: UTC, only: [Name], labels: [a]}}\n"
        .to_owned();
    listens.extend(cases.map(|(name, keys, _)| format!("  {name}: {{module: shop, {keys}}}\n")));
    let project = shop(offering(), &listens);
    let host = project.up();

    for (name, _, word) in cases {
        let error = wait_for(&format!("`{name}` is refused"), || {
            let status = host.status();
            let listen =
                status["listens"].as_array()?.iter().find(|listen| listen["name"] == name)?;
            listen["error"].as_str().map(str::to_owned)
        });
        assert_mentions(error, &[word]);
    }
    assert_eq!(emit_each(&host), 2);
    assert_eq!(payloads(&host, "good"), json!(["made", "gone"]));
}

#[test]
fn a_refused_listen_fails_a_detached_start() {
    let listens = "listens: {typo: {module: shop, events: [maid], config: {board: b}}}";
    assert_mentions(shop(offering(), listens).lf("up -d").exits(1).stderr, &["typo", "maid"]);
}

#[test]
fn a_reload_with_a_refused_listen_fails_and_keeps_the_old_one() {
    let taking = |event| {
        format!("listens: {{it: {{module: shop, events: [{event}], config: {{board: b}}}}}}")
    };
    let project = shop(offering(), &taking("made"));
    let host = project.up();

    reconfigure(&project, &taking("maid"));
    let refused = project.lf("reload");
    assert!(!refused.status.success());
    assert_mentions(refused.stderr, &["lf.yaml", "maid"]);
    emit_each(&host);
    reconfigure(&project, &taking("gone"));
    project.lf("reload").exits(0);
    emit_each(&host);

    assert_eq!(payloads(&host, "it"), json!(["made", "gone"]));
}

#[test]
fn a_listen_may_name_an_event_that_its_module_gains_in_the_same_reload() {
    let project = shop(json!({"subscribableEvents": ["made"]}), super::ALL);
    let host = project.up();

    project.rewrite("shop", &[r#"manifest={"subscribableEvents":["made","gone"]}"#], "");
    reconfigure(&project, "listens: {all: {module: shop, events: [gone]}}");
    project.lf("reload").exits(0);

    emit_each(&host);
    assert_eq!(payloads(&host, "all"), json!(["gone"]));
}

#[test]
fn config_goes_unchecked_where_the_manifest_declares_none() {
    let project = shop(json!({}), "listens: {all: {module: shop, config: {any: [1]}}}");
    assert_eq!(emit_each(&project.up()), 4);
}
