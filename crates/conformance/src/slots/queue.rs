//! The store's queues. Every request names a scratch queue or item.

use lf_protocol::code::BAD_REQUEST;
use lf_protocol::slots::KvOp;
use lf_protocol::slots::queue::MAX_ITEMS;
use serde_json::{Value, json};

use super::probe::{Probe, at_once, ensure, eventually, items};
use super::store::{neighbour, scratch};
use super::{Case, kv};
use crate::report::Checked;

pub const CASES: &[Case] = cases! {
    "store-queue-item": round_trip, "an item comes back as it was pushed";
    "store-queue-ids": taken_ids, "a taken id is passed over, in any queue and state";
    "store-queue-commit": whole_commits, "a refused commit changes nothing, and spares others";
    "store-queue-swap": swaps_text, "a swap compares text";
    "store-queue-bad-params": bad_params, "a bad swap and too many settlements are refused";
    "store-queue-lease": leases, "a lease and a wait end in time";
    "store-queue-settle": fates, "only the last claim settles, and each fate holds";
    "store-queue-wake": wakes, "a wake finds its key, and is not lost to a claim";
    "store-queue-move": moves, "a move ends claims, and revives items";
    "store-queue-list": filters, "a list heeds every filter";
    "store-queue-count": counts, "each queue is counted by state";
    "store-queue-racing-claims": racing_claims, "racing claims share no item";
};

pub const HOUR: u64 = 3_600_000;

/// An item of the scratch queue, whose key is its short id.
fn entry(p: &Probe<'_>, id: &str) -> Value {
    json!({"id": p.own(id), "queue": scratch(p), "body": "", "key": id})
}

fn with(mut object: Value, more: Value) -> Value {
    more.as_object().into_iter().flatten().for_each(|(key, value)| object[key] = value.clone());
    object
}

fn named(p: &Probe<'_>, ids: &[&str]) -> Value {
    ids.iter().map(|id| json!({"id": p.own(id)})).collect()
}

fn swap(p: &Probe<'_>, key: &str, expected: Option<&str>, value: &str) -> Value {
    let swap = json!({"install": scratch(p), "key": key, "value": value});
    with(swap, json!(expected.map(|text| json!({"expected": text}))))
}

fn wait(ms: u64) -> Value {
    json!({"kind": "wait", "ms": ms})
}

async fn commits(p: &Probe<'_>, commit: Value, outcome: &str) -> Checked<()> {
    p.expect("queue.commit", commit, json!({"outcome": outcome})).await.map(drop)
}

pub async fn push(p: &Probe<'_>, ids: &[&str]) -> Checked<()> {
    let pushes = Value::from_iter(ids.iter().map(|id| entry(p, id)));
    let added = json!({"outcome": "done", "added": vec![true; ids.len()]});
    p.expect("queue.commit", json!({"pushes": pushes}), added).await.map(drop)
}

async fn wake(p: &Probe<'_>, key: &str) -> Checked<()> {
    commits(p, json!({"wakes": [{"queue": scratch(p), "key": key}]}), "done").await
}

fn claim(p: &Probe<'_>, max: u32, lease: u64, mark: u32) -> Value {
    json!({"queue": scratch(p), "max": max, "leaseMs": lease, "mark": mark})
}

/// A claim of all that is due must take just `ids`.
pub async fn claims(p: &Probe<'_>, lease: u64, mark: u32, ids: &[&str]) -> Checked<Value> {
    let all = claim(p, 2 * MAX_ITEMS, lease, mark);
    p.expect("queue.claim", all, json!({"items": named(p, ids)})).await
}

pub async fn settles(p: &Probe<'_>, id: &str, mark: u32, fate: Value, stood: bool) -> Checked<()> {
    let settlement = json!({"id": p.own(id), "mark": mark, "fate": fate});
    let params = json!({"queue": scratch(p), "settlements": [settlement]});
    p.expect("queue.settle", params, json!(u8::from(stood))).await.map(drop)
}

fn list(p: &Probe<'_>) -> Value {
    json!({"max": 2 * MAX_ITEMS, "prefix": scratch(p)})
}

pub async fn lists(p: &Probe<'_>, filter: Value, ids: &[&str]) -> Checked<Value> {
    p.expect("queue.list", with(list(p), filter), named(p, ids)).await
}

async fn round_trip(p: &Probe<'_>) -> Checked<()> {
    let body = "not JSON: \0 ' \" \\ \r\n é 🦀 9007199254740993";
    let item = json!({"id": p.own("a"), "queue": scratch(p), "body": body});
    commits(p, json!({"pushes": [item]}), "done").await?;
    let item = with(item, json!({"state": "pending", "attempts": 1, "key": null, "note": null}));
    let all = claim(p, 9, HOUR, u32::MAX);
    let claimed = p.expect("queue.claim", all, json!({"items": [item]})).await?;
    p.expect("queue.list", list(p), claimed["items"].clone()).await?;
    settles(p, "a", u32::MAX, json!({"kind": "done"}), true).await
}

async fn taken_ids(p: &Probe<'_>) -> Checked<()> {
    let pushes = [
        entry(p, "a"),
        with(entry(p, "a"), json!({"queue": neighbour(p)})),
        with(entry(p, "b"), json!({"state": "dead"})),
        entry(p, "b"),
    ];
    for added in [[true, false, true, false], [false; 4]] {
        p.expect("queue.commit", json!({"pushes": pushes}), json!({"added": added})).await?;
    }
    claims(p, HOUR, 1, &["a"]).await.map(drop)
}

async fn whole_commits(p: &Probe<'_>) -> Checked<()> {
    push(p, &["parked"]).await?;
    claims(p, HOUR, 1, &["parked"]).await?;
    settles(p, "parked", 1, wait(HOUR), true).await?;
    let commit = async |index: usize| {
        let id = index.to_string();
        let (own, stale) = (swap(p, &id, None, "1"), swap(p, "unset", Some("1"), "2"));
        let wakes = json!([{"queue": scratch(p), "key": "parked"}]);
        let (more, outcome) = match index % 3 {
            0 => (json!({"swaps": [own], "limit": u32::MAX}), "done"),
            1 => (json!({"swaps": [own, stale], "wakes": wakes}), "conflict"),
            _ => (json!({"swaps": [own], "limit": 1, "wakes": wakes}), "full"),
        };
        commits(p, with(json!({"pushes": [entry(p, &id)]}), more), outcome).await?;
        kv::holds(p, &id, (outcome == "done").then_some(json!(1))).await
    };
    at_once(12, commit).await?;
    let due = sorted_ids(&[p.ask("queue.claim", claim(p, 99, HOUR, 2)).await?]);
    let expected = [0, 3, 6, 9].map(|id| p.own(id));
    ensure(due == expected, "just the items 0, 3, 6 and 9 to be due", &due)
}

async fn swaps_text(p: &Probe<'_>) -> Checked<()> {
    kv::set(p, "k", json!({"a": 1})).await?;
    for (expected, outcome) in [
        (None, "conflict"),
        (Some(r#"{"a": 1}"#), "conflict"),
        (Some(r#"{"a":1}"#), "done"),
        (None, "conflict"),
    ] {
        commits(p, json!({"swaps": [swap(p, "k", expected, "null")]}), outcome).await?;
    }
    kv::holds(p, "k", Some(Value::Null)).await
}

async fn bad_params(p: &Probe<'_>) -> Checked<()> {
    let large = json!("x".repeat(KvOp::MAX_VALUE)).to_string();
    for (key, value) in [("k", "{"), ("k", &large), ("", "1")] {
        let commit = json!({"pushes": [entry(p, "a")], "swaps": [swap(p, key, None, value)]});
        p.refuses("queue.commit", commit, Some(BAD_REQUEST)).await?;
    }
    lists(p, json!({}), &[]).await?;
    let one = json!({"id": p.own("a"), "mark": 1, "fate": {"kind": "done"}});
    let many = json!({"queue": scratch(p), "settlements": vec![one; MAX_ITEMS as usize + 1]});
    p.refuses("queue.settle", many, Some(BAD_REQUEST)).await
}

async fn leases(p: &Probe<'_>) -> Checked<()> {
    let is_due = async |mark| {
        Ok(!items(&p.ask("queue.claim", claim(p, 1, HOUR, mark)).await?["items"]).is_empty())
    };
    p.expect("queue.claim", claim(p, 1, HOUR, 1), json!({"items": [], "nextDueMs": null})).await?;
    push(p, &["a"]).await?;
    claims(p, 20, 1, &["a"]).await?;
    eventually("an item to be due after a lease of 20 ms", async || is_due(2).await).await?;
    let held = claims(p, HOUR, 3, &[]).await?;
    let is_near = held["nextDueMs"].as_u64().is_some_and(|ms| (HOUR / 2..=HOUR).contains(&ms));
    ensure(is_near, "a nextDueMs of nearly the lease's hour", &held)?;
    settles(p, "a", 2, wait(20), true).await?;
    eventually("an item to be due after a wait of 20 ms", async || is_due(4).await).await?;
    p.expect("queue.list", list(p), json!([{"attempts": 3}])).await.map(drop)
}

async fn fates(p: &Probe<'_>) -> Checked<()> {
    let ids = ["done", "dead", "hold"];
    push(p, &ids).await?;
    claims(p, 0, 1, &ids).await?;
    claims(p, 0, 2, &ids).await?;
    settles(p, "done", 1, json!({"kind": "done"}), false).await?;
    let noted = |fate: Value| {
        let id = p.own(fate["kind"].as_str().unwrap_or_default());
        json!({"id": id, "mark": 2, "fate": fate, "note": "why"})
    };
    let fates = [json!({"kind": "dead"}), json!({"kind": "hold", "ms": HOUR})];
    let both = json!({"queue": scratch(p), "settlements": fates.map(noted)});
    p.expect("queue.settle", both, json!(2)).await?;
    for stood in [true, false] {
        settles(p, "done", 2, json!({"kind": "done"}), stood).await?;
    }
    claims(p, HOUR, 3, &[]).await?;
    settles(p, "hold", 2, wait(HOUR), true).await?;
    let expected = json!([
        {"state": "done", "note": null},
        {"state": "dead", "note": "why"},
        {"state": "pending", "note": "why"},
    ]);
    p.expect("queue.list", list(p), expected).await.map(drop)
}

async fn wakes(p: &Probe<'_>) -> Checked<()> {
    push(p, &["a"]).await?;
    // The second lease is over before the wake comes.
    for lease in [HOUR, 0] {
        claims(p, lease, 1, &["a"]).await?;
        wake(p, "a").await?;
        settles(p, "a", 1, wait(HOUR), true).await?;
    }
    claims(p, HOUR, 2, &["a"]).await?;
    settles(p, "a", 2, with(wait(HOUR), json!({"key": "new"})), true).await?;
    wake(p, "a").await?;
    claims(p, HOUR, 3, &[]).await?;
    lists(p, json!({"key": "new"}), &["a"]).await?;
    wake(p, "new").await?;
    claims(p, HOUR, 4, &["a"]).await.map(drop)
}

async fn moves(p: &Probe<'_>) -> Checked<()> {
    let moves = async |more, count: u8| {
        p.expect("queue.move", with(json!({"queue": scratch(p)}), more), json!(count)).await
    };
    push(p, &["a", "b", "c"]).await?;
    claims(p, HOUR, 1, &["a", "b", "c"]).await?;
    moves(json!({"from": "pending", "to": "done", "id": p.own("c")}), 1).await?;
    moves(json!({"from": "pending", "to": "dead", "note": "why"}), 2).await?;
    moves(json!({"from": "dead", "to": "pending", "id": p.own("b")}), 1).await?;
    settles(p, "b", 1, json!({"kind": "done"}), false).await?;
    let revived = json!({"items": [{"id": p.own("b"), "attempts": 1, "note": "why"}]});
    p.expect("queue.claim", claim(p, 9, HOUR, 2), revived).await.map(drop)
}

/// Pushes `a`, `b` (dead) and `d` (done), with `c` between them in the neighbouring queue.
async fn push_a_mix(p: &Probe<'_>) -> Checked<()> {
    let pushes = [
        entry(p, "a"),
        with(entry(p, "b"), json!({"state": "dead"})),
        with(entry(p, "c"), json!({"queue": neighbour(p)})),
        with(entry(p, "d"), json!({"state": "done"})),
    ];
    commits(p, json!({"pushes": pushes}), "done").await
}

async fn filters(p: &Probe<'_>) -> Checked<()> {
    push_a_mix(p).await?;
    let all = lists(p, json!({}), &["a", "b", "c", "d"]).await?;
    for (filter, ids) in [
        (json!({"queue": scratch(p)}), &["a", "b", "d"][..]),
        (json!({"id": p.own("c")}), &["c"]),
        (json!({"state": "pending"}), &["a", "c"]),
        (json!({"key": "no item has this"}), &[]),
        (json!({"after": all[1]["seq"]}), &["c", "d"]),
        (json!({"newest": true, "max": 2}), &["d", "c"]),
        (json!({"prefix": neighbour(p)}), &["c"]),
        (json!({"prefix": format!("{}_", scratch(p))}), &[]),
    ] {
        lists(p, filter, ids).await?;
    }
    Ok(())
}

async fn counts(p: &Probe<'_>) -> Checked<()> {
    push_a_mix(p).await?;
    let sizes = p.ask("queue.count", json!({})).await?;
    let is_own = |size: &&Value| size["queue"].as_str().is_some_and(|it| it.starts_with(&p.name));
    let own = items(&sizes).iter().filter(is_own);
    let came = Value::from_iter(own.map(|it| json!([it["pending"], it["dead"], it["done"]])));
    let expected = json!([[1, 1, 1], [1, 0, 0]]);
    ensure(
        came == expected,
        format!("two queues whose pending, dead and done are {expected}"),
        &came,
    )
}

/// A claim may pass over an item that another is taking, so one more takes what is left.
async fn racing_claims(p: &Probe<'_>) -> Checked<()> {
    let ids = Vec::from_iter((10..58).map(|n| n.to_string()));
    push(p, &Vec::from_iter(ids.iter().map(String::as_str))).await?;
    let take = async |mark| p.ask("queue.claim", claim(p, 3, HOUR, mark as u32)).await;
    let mut claims = at_once(16, take).await?;
    claims.push(p.ask("queue.claim", claim(p, 99, HOUR, 99)).await?);
    let taken = sorted_ids(&claims);
    let short = Vec::from_iter(taken.iter().map(|id| id.trim_start_matches(&p.own(""))));
    ensure(short == ids, "each of the items 10 to 57 to be claimed once", &short)
}

fn sorted_ids(claims: &[Value]) -> Vec<String> {
    let claimed = claims.iter().flat_map(|claim| items(&claim["items"]));
    let mut ids = Vec::from_iter(claimed.filter_map(|item| item["id"].as_str().map(str::to_owned)));
    ids.sort();
    ids
}
