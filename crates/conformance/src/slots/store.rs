//! The checks that open the store, and those that need sole use of its queues.
//!
//! Only a sweep deletes items, and it covers every queue. So if anyone else has an item, the suite
//! sweeps nothing, and leaves its own few items as done for the host to sweep.

use std::time::Instant;

use lf_protocol::slots::STORE_VERSION;
use lf_protocol::slots::queue::{MAX_ITEMS, MAX_SWEPT, PAGE_BYTES};
use serde_json::{Value, json};

use super::probe::{Case, Probe, cases, ensure, items, pause};
use super::queue::HOUR;
use super::scratch::scratch;
use super::{kv, queue};
use crate::report::{CheckResult, skip_if};

pub const OPENING: &[Case] = cases! {
    "store-open": opens, "it opens, with a tenant and this contract's version";
    "store-reopen": reopens, "opening again keeps the tenant and the values";
    "store-newer-version": refuses_newer, "a newer contract is refused";
};

pub const EXCLUSIVE: &[Case] = cases! {
    "store-queue-page-bytes": page_bytes, "a claim and a list end at 8 MiB";
    "store-queue-batches": batches, "a claim, a list, a move and a sweep are bounded";
    "store-queue-sweep": sweeps, "a sweep takes only what has been done for long enough";
    "store-cleanup": cleanup, "no scratch item is left";
};

/// The age at which the suite sweeps. If another user finishes an item between the suite's check of
/// the queues and its sweep, that item is younger and survives.
const SWEEP_AGE_MS: u64 = 200;

fn opening(probe: &Probe<'_>, version: u32) -> Value {
    json!({"settings": probe.settings, "storeVersion": version})
}

async fn open(probe: &Probe<'_>) -> CheckResult<Value> {
    let expected = json!({"storeVersion": STORE_VERSION});
    probe.call_expecting("store.open", opening(probe, STORE_VERSION), expected).await
}

async fn opens(probe: &Probe<'_>) -> CheckResult<()> {
    let opened = open(probe).await?;
    ensure(opened["tenant"] != "", "a tenant that is not empty", &opened)
}

async fn reopens(probe: &Probe<'_>) -> CheckResult<()> {
    let opened = open(probe).await?;
    kv::set(probe, "k", json!(1)).await?;
    let same_tenant = json!({"tenant": opened["tenant"]});
    probe.expect("store.open", opening(probe, STORE_VERSION), same_tenant).await?;
    kv::holds(probe, "k", Some(json!(1))).await
}

async fn refuses_newer(probe: &Probe<'_>) -> CheckResult<()> {
    probe.fails("store.open", opening(probe, 9999), None).await
}

/// Returns the sizes of this run's queues, or skips the check if the store has other queues.
async fn require_sole_use(probe: &Probe<'_>) -> CheckResult<Value> {
    let sizes = probe.call("queue.count", json!({})).await?;
    let is_own =
        |size: &Value| size["queue"].as_str().is_some_and(|name| name.starts_with(&probe.run));
    let why = "this needs a sweep, which would take the items that others have in the store; \
               scratch items are left as done, for the host to sweep";
    skip_if(!items(&sizes).iter().all(is_own), why).map(|()| sizes)
}

/// Deletes this run's done items, and gives how many each sweep took.
async fn purge(probe: &Probe<'_>) -> CheckResult<Vec<u64>> {
    pause(SWEEP_AGE_MS + 20).await;
    let mut deleted = Vec::new();
    // A run has fewer items than two sweeps take.
    for _ in 0..2 {
        require_sole_use(probe).await?;
        let swept = probe.call("queue.sweep", json!({"ageMs": SWEEP_AGE_MS})).await?;
        deleted.extend(swept["deleted"].as_u64());
    }
    Ok(deleted)
}

async fn page_bytes(probe: &Probe<'_>) -> CheckResult<()> {
    require_sole_use(probe).await?;
    for (id, size) in [("a", PAGE_BYTES / 2), ("b", PAGE_BYTES / 2), ("c", 0)] {
        let push = json!({"id": probe.own(id), "queue": scratch(probe), "body": "x".repeat(size)});
        probe.call("queue.commit", json!({"pushes": [push]})).await?;
    }
    queue::lists(probe, json!({}), &["a", "b"]).await?;
    queue::claims(probe, HOUR, 1, &["a", "b"]).await?;
    queue::claims(probe, HOUR, 2, &["c"]).await.map(drop)
}

async fn batches(probe: &Probe<'_>) -> CheckResult<()> {
    require_sole_use(probe).await?;
    let ids = Vec::from_iter((0..=MAX_SWEPT).map(|n| n.to_string()));
    let ids = Vec::from_iter(ids.iter().map(String::as_str));
    for some in ids.chunks(MAX_ITEMS as usize) {
        queue::push(probe, some).await?;
    }
    queue::lists(probe, json!({}), &ids[..MAX_ITEMS as usize]).await?;
    queue::claims(probe, HOUR, 1, &ids[..MAX_ITEMS as usize]).await?;
    for moved in [MAX_SWEPT, 1] {
        let all = json!({"queue": scratch(probe), "from": "pending", "to": "done"});
        probe.expect("queue.move", all, json!(moved)).await?;
    }
    let deleted = purge(probe).await?;
    ensure(deleted.first() == Some(&MAX_SWEPT), "the first sweep to delete 10000", &deleted)
}

async fn sweeps(probe: &Probe<'_>) -> CheckResult<()> {
    require_sole_use(probe).await?;
    queue::push(probe, &["pending", "dead", "done"]).await?;
    let claimed = queue::claims(probe, HOUR, 1, &["pending", "dead", "done"]).await?;
    queue::settles(probe, "dead", 1, json!({"kind": "dead"})).await?;
    purge(probe).await?;

    let settling = Instant::now();
    queue::settles(probe, "done", 1, json!({"kind": "done"})).await?;
    let swept =
        probe.call_expecting("queue.sweep", json!({"ageMs": HOUR}), json!({"deleted": 0})).await?;
    let least = HOUR.saturating_sub(settling.elapsed().as_millis() as u64 + SWEEP_AGE_MS / 4);
    let is_fresh = swept["nextMs"].as_u64().is_some_and(|ms| (least..=HOUR).contains(&ms));
    let expected = format!("a nextMs of {least} to {HOUR}, from when the item was done");
    ensure(is_fresh, expected, &swept)?;

    let deleted = purge(probe).await?;
    ensure(deleted == [1, 0], "two sweeps to delete 1 item, then 0", &deleted)?;
    queue::push(probe, &["done"]).await?;
    let left = queue::lists(probe, json!({}), &["pending", "dead", "done"]).await?;
    let seqs = [&claimed["items"][2], &left[2]].map(|item| item["seq"].as_u64());
    ensure(seqs[0] < seqs[1], "a greater seq than that of the swept item", &seqs)
}

async fn cleanup(probe: &Probe<'_>) -> CheckResult<()> {
    require_sole_use(probe).await?;
    purge(probe).await?;
    let sizes = require_sole_use(probe).await?;
    ensure(items(&sizes).is_empty(), "no queue to be left after a sweep", &sizes)
}
