//! The contract of the store's queues.

use lf_protocol::slots::Store;
use lf_protocol::slots::queue::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::store::{get, in_process, over_a_socket, set};
use super::wait;
use crate::harness::{assert_mentions, at_once, eventually};

both_ways! {
    an_item_comes_back_as_it_was_pushed,
    a_refused_commit_changes_nothing_and_spares_its_neighbours,
    a_swap_compares_text,
    bad_params_are_refused_by_name,
    a_lease_and_a_wait_end_in_time,
    a_wake_that_races_the_parking_is_not_lost,
    a_sweep_counts_from_when_an_item_was_done,
    every_batch_is_bounded,
    a_page_is_bounded_in_bytes,
    concurrent_claims_share_no_item,
}

const HOUR: u64 = 3_600_000;

fn params<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

pub fn commit(store: &dyn Store, commit: Value) -> Committed {
    wait(store.commit(params(commit))).unwrap()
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

fn claimed(store: &dyn Store, max: u32, lease_ms: u64, mark: u32) -> Claimed {
    wait(store.claim(Claim { queue: "q".into(), max, lease_ms, mark })).unwrap()
}

pub fn claim(store: &dyn Store, max: u32, lease_ms: u64, mark: u32) -> Vec<String> {
    claimed(store, max, lease_ms, mark).items.into_iter().map(|item| item.id).collect()
}

pub fn settle(store: &dyn Store, id: &str, mark: u32, fate: Fate) -> bool {
    let settlements = vec![Settlement { id: id.into(), mark, fate, note: None }];
    wait(store.settle(Settle { queue: "q".into(), settlements })).unwrap() == 1
}

pub fn sweep(store: &dyn Store, age_ms: u64) -> Swept {
    wait(store.sweep(Sweep { age_ms })).unwrap()
}

fn list(store: &dyn Store) -> Vec<Item> {
    wait(store.list(ListItems { max: u32::MAX, ..ListItems::default() })).unwrap()
}

fn swap(key: &str, expected: Option<&str>, value: &str) -> Value {
    json!({"install": "crm", "key": key, "expected": expected, "value": value})
}

fn an_item_comes_back_as_it_was_pushed(store: &dyn Store) {
    let body = "not JSON: \0 ' \" \\ \r\n é 🦀 9007199254740993";
    let before = jiff::Timestamp::now().as_millisecond();
    commit(store, json!({"pushes": [{"id": "007", "queue": "q", "body": body}]}));

    let items = claimed(store, 9, HOUR, u32::MAX).items;
    let [item] = &items[..] else { panic!("{items:?}") };
    assert_eq!((&*item.id, &*item.body, item.attempts, &item.key), ("007", body, 1, &None));
    assert!(item.pushed_at.as_millisecond() >= before);
    assert_eq!(list(store), items);
    assert!(settle(store, "007", u32::MAX, Fate::Done));
}

fn a_refused_commit_changes_nothing_and_spares_its_neighbours(store: &dyn Store) {
    push(store, &["parked"]);
    claim(store, 1, HOUR, 1);
    settle(store, "parked", 1, Fate::Wait { ms: HOUR, key: None });

    at_once(24, |index| {
        let id = index.to_string();
        let mut request = json!({"pushes": [entry(&id)], "swaps": [swap(&id, None, "1")]});
        let expected = match index % 3 {
            0 => Committed::Done { added: vec![true] },
            1 => {
                request["swaps"] = json!([swap(&id, None, "1"), swap("unset", Some("1"), "2")]);
                Committed::Conflict
            }
            _ => {
                request["limit"] = json!(1);
                Committed::Full
            }
        };
        if index % 3 != 0 {
            request["wakes"] = json!([{"queue": "q", "key": "parked"}]);
        }
        assert_eq!(commit(store, request), expected);
        assert_eq!(get(store, &id).is_some(), index % 3 == 0);
    });

    let mut due = claim(store, 99, HOUR, 2);
    due.sort_by_key(|id| id.parse::<u32>().unwrap());
    assert_eq!(due, ["0", "3", "6", "9", "12", "15", "18", "21"]);
}

fn a_swap_compares_text(store: &dyn Store) {
    set(store, "k", json!({"a": 1}));
    let swapping = |expected| commit(store, json!({"swaps": [swap("k", expected, "null")]}));
    assert_eq!(swapping(None), Committed::Conflict);
    assert_eq!(swapping(Some(r#"{"a": 1}"#)), Committed::Conflict);
    assert_eq!(swapping(Some(r#"{"a":1}"#)), Committed::Done { added: vec![] });
    assert_eq!(get(store, "k"), Some(Value::Null));
    assert_eq!(swapping(None), Committed::Conflict);
}

fn bad_params_are_refused_by_name(store: &dyn Store) {
    let large = json!("x".repeat(256 << 10)).to_string();
    for (key, value, part) in [("k", "{", "value"), ("k", &large, "value"), ("", "1", "key")] {
        let request = json!({"pushes": [entry("a")], "swaps": [swap(key, None, value)]});
        let error = wait(store.commit(params(request))).unwrap_err();
        assert_eq!(error.code, "bad_request");
        assert_mentions(error, &["queue.commit", "swaps[0]", part]);
    }
    assert_eq!(list(store), []);

    let settlements = vec![Settlement::default(); MAX_ITEMS as usize + 1];
    let error = wait(store.settle(Settle { queue: "q".into(), settlements })).unwrap_err();
    assert_mentions(error, &["queue.settle", "settlements", "1000"]);
}

fn a_lease_and_a_wait_end_in_time(store: &dyn Store) {
    assert_eq!(claimed(store, 1, HOUR, 1), Claimed::default());
    push(store, &["a"]);
    claim(store, 1, 20, 1);
    eventually("the lease is over", || claim(store, 1, HOUR, 2) == ["a"]);
    let next = claimed(store, 1, HOUR, 3).next_due_ms.unwrap();
    assert!((HOUR / 2..=HOUR).contains(&next), "{next}");

    assert!(!settle(store, "a", 1, Fate::Done));
    assert!(settle(store, "a", 2, Fate::Wait { ms: 20, key: None }));
    eventually("the wait is over", || claim(store, 1, HOUR, 4) == ["a"]);
    assert_eq!(list(store)[0].attempts, 3);
}

fn a_wake_that_races_the_parking_is_not_lost(store: &dyn Store) {
    let park = |mark| assert!(settle(store, "a", mark, Fate::Wait { ms: HOUR, key: None }));
    push(store, &["a"]);
    // The second lease is over before the wake comes.
    for lease in [HOUR, 0] {
        assert_eq!(claim(store, 1, lease, 1), ["a"]);
        commit(store, json!({"wakes": [{"queue": "q", "key": "a"}]}));
        park(1);
    }
    assert_eq!(claim(store, 1, HOUR, 2), ["a"]);
    park(2);
    assert!(claim(store, 1, HOUR, 3).is_empty());
}

fn a_sweep_counts_from_when_an_item_was_done(store: &dyn Store) {
    push(store, &["a"]);
    claim(store, 1, HOUR, 1);
    let pushed = list(store)[0].pushed_at.as_millisecond();
    eventually("the item has aged", || jiff::Timestamp::now().as_millisecond() > pushed + 50);
    assert_eq!(sweep(store, 0), Swept::default());

    let settling = std::time::Instant::now();
    settle(store, "a", 1, Fate::Done);
    let Swept { deleted, next_ms } = sweep(store, HOUR);
    let oldest = settling.elapsed().as_millis() as u64 + 1;
    assert!(deleted == 0 && (HOUR - oldest..=HOUR).contains(&next_ms.unwrap()), "{next_ms:?}");
    assert_eq!(sweep(store, 0), Swept { deleted: 1, next_ms: None });
}

fn every_batch_is_bounded(store: &dyn Store) {
    let ids: Vec<_> = (0..=MAX_SWEPT).map(|n| n.to_string()).collect();
    push(store, &ids);
    assert_eq!(list(store).len(), MAX_ITEMS as usize);
    assert_eq!(claim(store, u32::MAX, HOUR, 1), ids[..MAX_ITEMS as usize]);

    let discard = json!({"queue": "q", "from": "pending", "to": "done"});
    let moved = [(); 2].map(|()| wait(store.move_items(params(discard.clone()))).unwrap());
    assert_eq!(moved, [MAX_SWEPT, 1]);
    assert_eq!(sweep(store, 0), Swept { deleted: MAX_SWEPT, next_ms: Some(0) });
    assert_eq!(sweep(store, 0), Swept { deleted: 1, next_ms: None });
    assert_eq!(wait(store.count()).unwrap(), []);
}

fn a_page_is_bounded_in_bytes(store: &dyn Store) {
    let body = "x".repeat(PAGE_BYTES / 2);
    for id in ["a", "b"] {
        commit(store, json!({"pushes": [{"id": id, "queue": "q", "body": body}]}));
    }
    push(store, &["c"]);
    assert_eq!(list(store).len(), 2);
    assert_eq!(claim(store, 9, HOUR, 1), ["a", "b"]);
    assert_eq!(claim(store, 9, HOUR, 2), ["c"]);
}

fn concurrent_claims_share_no_item(store: &dyn Store) {
    let ids: Vec<_> = (100..196).map(|n| n.to_string()).collect();
    push(store, &ids);
    let mut taken = at_once(16, |mark| claim(store, 6, HOUR, mark as u32)).concat();
    taken.sort();
    assert_eq!(taken, ids);
}
