//! The store's contract.

use lf_protocol::CallError;
use lf_protocol::slots::*;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::{Served, wait};
use crate::harness::{Project, assert_mentions, at_once};

both_ways! {
    opening_again_changes_nothing,
    a_newer_contract_is_refused,
    a_key_is_set_replaced_and_deleted,
    installs_do_not_see_each_other,
    a_value_keeps_its_key_order_and_every_digit,
    unset_is_not_null,
    values_compare_as_json,
    a_prefix_is_literal,
    pages_follow_each_other_in_key_order,
    a_page_is_bounded_in_entries_and_bytes,
    a_value_over_the_limit_is_refused,
    one_of_many_creators_wins,
    concurrent_increments_lose_nothing,
}

pub fn in_process(case: fn(&dyn Store)) {
    let folder = Project::in_folder("empty");
    run(&*lf_sqlite_store::store(folder.path("state.db")), case);
}

pub fn over_a_socket(case: fn(&dyn Store)) {
    let folder = Project::in_folder("empty").env("MODULE_STATE_DIR", ".");
    run(&Served::start(&folder, "@lf/sqlite-store", "a"), case);
}

fn run(store: &dyn Store, case: fn(&dyn Store)) {
    open(store, STORE_VERSION).unwrap();
    case(store);
}

pub fn open(store: &dyn Store, store_version: u32) -> Result<OpenedStore, CallError> {
    wait(store.open(OpenStore { settings: Settings::new(), store_version }))
}

/// The door's body in, the door's answer out.
fn text(store: &dyn Store, install: &str, body: &str) -> String {
    let call = KvCall { install: install.into(), op: KvOp::parse(body.as_bytes()).unwrap() };
    serde_json::to_string(&wait(store.kv(call)).unwrap()).unwrap()
}

fn kv(store: &dyn Store, body: Value) -> Value {
    serde_json::from_str(&text(store, "crm", &body.to_string())).unwrap()
}

pub fn get(store: &dyn Store, key: &str) -> Option<Value> {
    kv(store, json!({"op": "get", "key": key})).get("value").cloned()
}

pub fn set(store: &dyn Store, key: &str, value: Value) {
    assert_eq!(kv(store, json!({"op": "set", "key": key, "value": value})), json!({}));
}

/// `expected` is JSON text.
fn swap(store: &dyn Store, key: &str, expected: Option<&str>, value: usize) -> bool {
    let expected = expected.map(|json| format!(r#""expected": {json},"#)).unwrap_or_default();
    let body = format!(r#"{{"op": "compareAndSet", "key": "{key}", {expected} "value": {value}}}"#);
    text(store, "crm", &body) == r#"{"wrote":true}"#
}

pub fn increment(store: &dyn Store, key: &str) {
    loop {
        let held = get(store, key).map(|count| count.to_string());
        let count = held.as_deref().map_or(0, |count| count.parse().unwrap());
        if swap(store, key, held.as_deref(), count + 1) {
            return;
        }
    }
}

/// The keys of every page.
fn pages(store: &dyn Store, mut body: Value) -> Vec<Vec<String>> {
    let mut pages = Vec::new();
    body["op"] = json!("list");
    while pages.is_empty() || body["after"].is_string() {
        let page = kv(store, body.clone());
        let entries = page["entries"].as_array().unwrap().iter();
        pages.push(entries.map(|entry| entry["key"].as_str().unwrap().to_owned()).collect());
        body["after"] = page["next"].clone();
    }
    pages
}

fn opening_again_changes_nothing(store: &dyn Store) {
    let opened = open(store, STORE_VERSION).unwrap();
    set(store, "k", json!(1));
    assert_eq!(open(store, STORE_VERSION).unwrap(), opened);
    assert_eq!((opened.store_version, get(store, "k")), (STORE_VERSION, Some(json!(1))));
    uuid::Uuid::parse_str(&opened.tenant).unwrap();
}

fn a_newer_contract_is_refused(store: &dyn Store) {
    assert_mentions(open(store, 99).unwrap_err(), &["storeVersion", "99", "up to 1"]);
}

fn a_key_is_set_replaced_and_deleted(store: &dyn Store) {
    for value in [json!("one"), Value::Null] {
        set(store, "k", value.clone());
        assert_eq!(get(store, "k"), Some(value));
    }
    for deleted in [true, false] {
        assert_eq!(kv(store, json!({"op": "delete", "key": "k"})), json!({"deleted": deleted}));
        assert_eq!(get(store, "k"), None);
    }
}

fn installs_do_not_see_each_other(store: &dyn Store) {
    set(store, "k", json!(1));
    for (body, answer) in [
        (r#"{"op": "get", "key": "k"}"#, r#"{"found":false}"#),
        (r#"{"op": "list"}"#, r#"{"entries":[]}"#),
        (r#"{"op": "delete", "key": "k"}"#, r#"{"deleted":false}"#),
        (r#"{"op": "compareAndSet", "key": "k", "value": 2}"#, r#"{"wrote":true}"#),
    ] {
        assert_eq!(text(store, "cr", body), answer);
    }
    assert_eq!(get(store, "k"), Some(json!(1)));
}

fn a_value_keeps_its_key_order_and_every_digit(store: &dyn Store) {
    let value = r#"{"z": 9007199254740993, "a": [1.0, 1e999, "\ud800\u0000"]}"#;
    text(store, "crm", &format!(r#"{{"op": "set", "key": "k", "value": {value}}}"#));
    assert_mentions(text(store, "crm", r#"{"op": "get", "key": "k"}"#), &[value]);
    assert_mentions(text(store, "crm", r#"{"op": "list"}"#), &[value]);
}

fn unset_is_not_null(store: &dyn Store) {
    assert!(!swap(store, "k", Some("null"), 1));
    set(store, "k", Value::Null);
    assert!(!swap(store, "k", None, 2));
    assert!(swap(store, "k", Some("null"), 3));
    assert_eq!(get(store, "k"), Some(json!(3)));
}

fn values_compare_as_json(store: &dyn Store) {
    set(store, "k", json!({"a": 1, "b": 9007199254740993u64}));
    assert!(!swap(store, "k", Some(r#"{"a": 1, "b": 9007199254740992}"#), 1));
    assert!(swap(store, "k", Some(r#"{"b": 9007199254740993, "a": 1.0}"#), 2));
}

fn a_prefix_is_literal(store: &dyn Store) {
    let keys = ["A", "a", "a\0", "a\0b", "a%", "a*", "a_", "ab", "a\u{10ffff}", "b", "é", "ê"];
    keys.iter().rev().for_each(|key| set(store, key, json!(0)));
    for prefix in keys.into_iter().chain(["", "%", "_", "'"]) {
        let expected: Vec<_> = keys.into_iter().filter(|key| key.starts_with(prefix)).collect();
        assert_eq!(pages(store, json!({"prefix": prefix, "limit": 1})).concat(), expected);
    }
}

fn pages_follow_each_other_in_key_order(store: &dyn Store) {
    ["q", "p4", "p2", "p1", "p3", "o"].iter().for_each(|key| set(store, key, json!(0)));
    let after = |after: &str| pages(store, json!({"prefix": "p", "after": after, "limit": 2}));
    assert_eq!(after("a"), [["p1", "p2"], ["p3", "p4"]]);
    assert_eq!(after("p25"), [["p3", "p4"]]);
    assert_eq!(after("z"), [[""; 0]]);
}

fn a_page_is_bounded_in_entries_and_bytes(store: &dyn Store) {
    at_once(13, |a| (0..77).for_each(|b| set(store, &format!("small/{a}/{b}"), json!(0))));
    at_once(17, |a| set(store, &format!("large/{a}"), json!("x".repeat(KvOp::MAX_VALUE - 2))));
    let sizes = |body| pages(store, body).iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(sizes(json!({"prefix": "small"})), [1000, 1]);
    assert_eq!(sizes(json!({"prefix": "small", "limit": 5000})), [1000, 1]);
    assert_eq!(sizes(json!({"prefix": "large"})), [16, 1]);
}

fn a_value_over_the_limit_is_refused(store: &dyn Store) {
    let value = to_raw_value(&"x".repeat(KvOp::MAX_VALUE)).unwrap();
    let call = KvCall { install: "crm".into(), op: KvOp::Set { key: "k".into(), value } };
    assert_mentions(
        wait(store.kv(call)).unwrap_err(),
        &["bad_request: kv.set: value: ", "256 KiB"],
    );
    assert_eq!(get(store, "k"), None);
}

fn one_of_many_creators_wins(store: &dyn Store) {
    let winners = at_once(32, |index| swap(store, "k", None, index).then(|| json!(index)));
    assert_eq!(Vec::from_iter(winners.into_iter().flatten()), [get(store, "k").unwrap()]);
}

fn concurrent_increments_lose_nothing(store: &dyn Store) {
    at_once(8, |_| (0..20).for_each(|_| increment(store, "count")));
    assert_eq!(get(store, "count"), Some(json!(160)));
}
