//! The store: opening it, tidying it, and the checks that need its queues to themselves.
//!
//! Only a sweep deletes an item, and it takes every queue's. So where anyone else has an item, the
//! suite sweeps nothing, and leaves its own few as done for the host's sweep.

use std::time::Instant;

use lf_protocol::slots::STORE_VERSION;
use lf_protocol::slots::queue::{MAX_ITEMS, MAX_SWEPT, PAGE_BYTES};
use serde_json::{Value, json};

use super::probe::{Probe, at_once, ensure, items, pause};
use super::queue::HOUR;
use super::{Case, kv, queue};
use crate::report::{Checked, Miss};

pub const OPENING: &[Case] = cases! {
    "store-open": opens, "it opens, with a tenant and this contract's version";
    "store-reopen": reopens, "opening again keeps the tenant and the values";
    "store-newer-version": refuses_newer, "a newer contract is refused";
};

pub const ALONE: &[Case] = cases! {
    "store-queue-page-bytes": page_bytes, "a claim and a list end at 8 MiB";
    "store-queue-batches": batches, "a claim, a list, a move and a sweep are bounded";
    "store-queue-sweep": sweeps, "a sweep takes only what has been done for long enough";
    "store-cleanup": cleanup, "no scratch item is left";
};

/// The age at which the suite sweeps. An item that a newcomer finishes between the suite's look at
/// the queues and its sweep is younger.
const AGE: u64 = 200;

/// The name of a check's install, and of its queue.
pub fn scratch(p: &Probe<'_>) -> String {
    p.has_stored.set(true);
    p.name.clone()
}

/// A second one, whose name starts with the first's.
pub fn neighbour(p: &Probe<'_>) -> String {
    format!("{}-b", scratch(p))
}

/// Deletes a check's keys, and makes its items done.
pub async fn tidy(p: &Probe<'_>) -> Checked<()> {
    let names = [scratch(p), neighbour(p)];
    let both = at_once(names.len(), async |index| {
        let name = &names[index];
        delete_keys(p, name).await.and(finish_items(p, name).await)
    });
    both.await.map(drop)
}

async fn delete_keys(p: &Probe<'_>, install: &str) -> Checked<()> {
    for keys in kv::pages(p, json!({"install": install})).await?.concat().chunks(32) {
        let delete = |index: usize| json!({"install": install, "key": keys[index]});
        at_once(keys.len(), async |index| p.ask("kv.delete", delete(index)).await).await?;
    }
    Ok(())
}

async fn finish_items(p: &Probe<'_>, queue: &str) -> Checked<()> {
    // The largest check has one pending item more than a move takes.
    for from in ["pending", "pending", "dead"] {
        p.ask("queue.move", json!({"queue": queue, "from": from, "to": "done"})).await?;
    }
    Ok(())
}

fn opening(p: &Probe<'_>, version: u32) -> Value {
    json!({"settings": p.settings, "storeVersion": version})
}

async fn open(p: &Probe<'_>) -> Checked<Value> {
    p.expect("store.open", opening(p, STORE_VERSION), json!({"storeVersion": STORE_VERSION})).await
}

async fn opens(p: &Probe<'_>) -> Checked<()> {
    let opened = open(p).await?;
    ensure(opened["tenant"] != "", "a tenant that is not empty", &opened)
}

async fn reopens(p: &Probe<'_>) -> Checked<()> {
    let opened = open(p).await?;
    kv::set(p, "k", json!(1)).await?;
    p.expect("store.open", opening(p, STORE_VERSION), json!({"tenant": opened["tenant"]})).await?;
    kv::holds(p, "k", Some(json!(1))).await
}

async fn refuses_newer(p: &Probe<'_>) -> Checked<()> {
    p.refuses("store.open", opening(p, 9999), None).await
}

/// The sizes of this run's queues. It skips the check if there are others.
async fn alone(p: &Probe<'_>) -> Checked<Value> {
    let sizes = p.ask("queue.count", json!({})).await?;
    let is_own = |size: &Value| size["queue"].as_str().is_some_and(|it| it.starts_with(&p.run));
    if items(&sizes).iter().all(is_own) {
        return Ok(sizes);
    }
    Err(Miss::skip(
        "this needs a sweep, which would take the items that others have in the store; \
         scratch items are left as done, for the host to sweep",
    ))
}

/// Deletes this run's done items, and gives how many each sweep took.
async fn purge(p: &Probe<'_>) -> Checked<Vec<u64>> {
    pause(AGE + 20).await;
    let mut deleted = Vec::new();
    // A run has fewer items than two sweeps take.
    for _ in 0..2 {
        alone(p).await?;
        deleted.extend(p.ask("queue.sweep", json!({"ageMs": AGE})).await?["deleted"].as_u64());
    }
    Ok(deleted)
}

async fn page_bytes(p: &Probe<'_>) -> Checked<()> {
    alone(p).await?;
    for (id, size) in [("a", PAGE_BYTES / 2), ("b", PAGE_BYTES / 2), ("c", 0)] {
        let push = json!({"id": p.own(id), "queue": scratch(p), "body": "x".repeat(size)});
        p.ask("queue.commit", json!({"pushes": [push]})).await?;
    }
    queue::lists(p, json!({}), &["a", "b"]).await?;
    queue::claims(p, HOUR, 1, &["a", "b"]).await?;
    queue::claims(p, HOUR, 2, &["c"]).await.map(drop)
}

async fn batches(p: &Probe<'_>) -> Checked<()> {
    alone(p).await?;
    let ids = Vec::from_iter((0..=MAX_SWEPT).map(|n| n.to_string()));
    let ids = Vec::from_iter(ids.iter().map(String::as_str));
    for some in ids.chunks(MAX_ITEMS as usize) {
        queue::push(p, some).await?;
    }
    queue::lists(p, json!({}), &ids[..MAX_ITEMS as usize]).await?;
    queue::claims(p, HOUR, 1, &ids[..MAX_ITEMS as usize]).await?;
    for moved in [MAX_SWEPT, 1] {
        let all = json!({"queue": scratch(p), "from": "pending", "to": "done"});
        p.expect("queue.move", all, json!(moved)).await?;
    }
    let deleted = purge(p).await?;
    ensure(deleted.first() == Some(&MAX_SWEPT), "the first sweep to delete 10000", &deleted)
}

async fn sweeps(p: &Probe<'_>) -> Checked<()> {
    alone(p).await?;
    queue::push(p, &["pending", "dead", "done"]).await?;
    let claimed = queue::claims(p, HOUR, 1, &["pending", "dead", "done"]).await?;
    queue::settles(p, "dead", 1, json!({"kind": "dead"}), true).await?;
    purge(p).await?;

    let settling = Instant::now();
    queue::settles(p, "done", 1, json!({"kind": "done"}), true).await?;
    let swept = p.expect("queue.sweep", json!({"ageMs": HOUR}), json!({"deleted": 0})).await?;
    let least = HOUR.saturating_sub(settling.elapsed().as_millis() as u64 + AGE / 4);
    let is_fresh = swept["nextMs"].as_u64().is_some_and(|ms| (least..=HOUR).contains(&ms));
    ensure(
        is_fresh,
        format!("a nextMs of {least} to {HOUR}, from when the item was done"),
        &swept,
    )?;

    let deleted = purge(p).await?;
    ensure(deleted == [1, 0], "two sweeps to delete 1 item, then 0", &deleted)?;
    queue::push(p, &["done"]).await?;
    let left = queue::lists(p, json!({}), &["pending", "dead", "done"]).await?;
    let seqs = [&claimed["items"][2], &left[2]].map(|item| item["seq"].as_u64());
    ensure(seqs[0] < seqs[1], "a greater seq than that of the swept item", &seqs)
}

async fn cleanup(p: &Probe<'_>) -> Checked<()> {
    alone(p).await?;
    purge(p).await?;
    let sizes = alone(p).await?;
    ensure(items(&sizes).is_empty(), "no queue to be left after a sweep", &sizes)
}
