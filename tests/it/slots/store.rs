//! How the tests of `@lf/sqlite-store` call it.

use lf_protocol::CallError;
use lf_protocol::slots::queue::*;
use lf_protocol::slots::*;
use serde_json::{Value, json};

use super::{Served, wait};
use crate::harness::Project;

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

/// Takes a request body of the kv door, and returns the door's answer.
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

pub fn commit(store: &dyn Store, commit: Value) -> Committed {
    wait(store.commit(serde_json::from_value(commit).unwrap())).unwrap()
}

/// An item of the queue `q`, whose key is its id.
fn entry(id: &str) -> Value {
    json!({"id": id, "queue": "q", "body": "", "key": id})
}

pub fn push(store: &dyn Store, ids: &[impl AsRef<str>]) {
    let pushes: Vec<_> = ids.iter().map(|id| entry(id.as_ref())).collect();
    let added = vec![true; ids.len()];
    assert_eq!(commit(store, json!({ "pushes": pushes })), Committed::Done { added });
}

pub fn claim(store: &dyn Store, max: u32, lease_ms: u64, mark: u32) -> Vec<String> {
    let claimed = wait(store.claim(Claim { queue: "q".into(), max, lease_ms, mark })).unwrap();
    claimed.items.into_iter().map(|item| item.id).collect()
}

pub fn settle(store: &dyn Store, id: &str, mark: u32, fate: Disposition) -> bool {
    let settlements = vec![Settlement { id: id.into(), mark, fate, note: None }];
    wait(store.settle(Settle { queue: "q".into(), settlements })).unwrap() == 1
}

pub fn sweep(store: &dyn Store, age_ms: u64) -> Swept {
    wait(store.sweep(Sweep { age_ms })).unwrap()
}
