//! What `@lf/sqlite-store` promises as a process.

use std::fs;
use std::sync::Barrier;

use lf_protocol::slots::STORE_VERSION;
use lf_protocol::slots::queue::Disposition;
use nix::sys::signal::Signal;
use serde_json::json;

use super::Served;
use super::store::{claim, commit, get, increment, open, push, set, settle, sweep};
use crate::harness::{Project, assert_mentions, in_parallel};

const STORE: &str = "@lf/sqlite-store";

#[test]
fn processes_that_make_a_file_together_share_its_tenant_and_lose_no_increment() {
    let folder = Project::in_folder("empty").env("MODULE_STATE_DIR", "state");
    let copies: Vec<_> = (0..6).map(|n| Served::start(&folder, STORE, &n.to_string())).collect();
    let together = Barrier::new(copies.len());

    let tenants = in_parallel(copies.len(), |index| {
        together.wait();
        let opened = open(&copies[index], STORE_VERSION).unwrap();
        (0..25).for_each(|_| increment(&copies[index], "count"));
        opened.tenant
    });

    assert!(tenants.iter().all(|tenant| *tenant == tenants[0]), "{tenants:?}");
    assert_eq!(get(&copies[0], "count"), Some(json!(150)));
}

#[test]
fn after_sigkill_a_request_opens_with_its_own_settings_and_finds_every_write() {
    let folder = Project::in_folder("empty");
    let start = |socket| {
        let mut served = Served::start(&folder, STORE, socket);
        served.settings.insert("path".into(), json!(folder.path("state/kept.db")));
        served
    };
    let first = start("a");
    in_parallel(32, |index| set(&first, &index.to_string(), json!(index)));
    first.process.signal(Signal::SIGKILL);
    first.process.wait();

    let second = start("b");
    (0..32).for_each(|index| assert_eq!(get(&second, &index.to_string()), Some(json!(index))));

    second.process.signal(Signal::SIGTERM);
    second.process.wait().exits(0);
    let left = fs::read_dir(folder.path("state")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(Vec::from_iter(left), ["kept.db"]);
}

#[test]
fn items_claims_and_wakes_survive_sigkill() {
    let folder = Project::in_folder("empty").env("MODULE_STATE_DIR", "state");
    let first = Served::start(&folder, STORE, "a");
    push(&first, &["held", "due"]);
    assert_eq!(claim(&first, 1, u64::MAX, 1), ["held"]);
    commit(&first, json!({"wakes": [{"queue": "q", "key": "held"}]}));
    first.process.signal(Signal::SIGKILL);
    first.process.wait();

    let second = Served::start(&folder, STORE, "b");
    assert_eq!(claim(&second, 9, u64::MAX, 2), ["due"]);
    assert!(settle(&second, "held", 1, Disposition::Wait { ms: u64::MAX, key: None }));
    assert_eq!(claim(&second, 9, u64::MAX, 3), ["held"]);
}

#[test]
fn a_claim_or_a_sweep_that_finds_nothing_writes_nothing() {
    let folder = Project::in_folder("empty").env("MODULE_STATE_DIR", "state");
    let store = Served::start(&folder, STORE, "a");
    let log = || fs::read(folder.path("state/state.db-wal")).unwrap();
    push(&store, &["a"]);
    let pushed = log();
    assert_eq!(claim(&store, 1, u64::MAX, 1), ["a"]);
    let claimed = log();
    assert!(claimed != pushed);

    assert!(claim(&store, 1, u64::MAX, 2).is_empty());
    assert_eq!(sweep(&store, 0).deleted, 0);
    assert!(log() == claimed);
}

#[test]
fn a_refusal_names_the_part_and_the_limit() {
    let folder = Project::in_folder("empty").env("MODULE_STATE_DIR", "state");
    let store = Served::start(&folder, STORE, "a");
    let large = json!({"install": "crm", "key": "k", "value": "x".repeat(256 << 10)});
    let swaps = json!({"swaps": [{"install": "crm", "key": "k", "value": "{"}]});
    let settlement = json!({"id": "a", "mark": 1, "fate": {"kind": "done"}});
    let many = json!({"queue": "q", "settlements": vec![settlement; 1001]});
    for (method, params, parts) in [
        ("store.open", json!({"storeVersion": 99}), ["storeVersion", "99", "up to 1"]),
        ("kv.set", large, ["kv.set", "value", "256 KiB"]),
        ("queue.commit", swaps, ["queue.commit", "swaps[0]", "value"]),
        ("queue.settle", many, ["queue.settle", "settlements", "1000"]),
    ] {
        assert_mentions(store.send(method, &params).unwrap_err(), &parts);
    }
}

#[test]
fn with_nowhere_to_keep_its_file_it_says_what_to_set() {
    let folder = Project::in_folder("empty");
    let error = open(&Served::start(&folder, STORE, "a"), STORE_VERSION).unwrap_err();
    assert_mentions(error, &["sqlite-store", "settings.path", "MODULE_STATE_DIR"]);
}
