//! The store's queues. Every request names a scratch queue or item.

use lf_protocol::code::BAD_REQUEST;
use lf_protocol::slots::KvOp;
use lf_protocol::slots::queue::MAX_ITEMS;
use serde_json::{Value, json};

use super::kv;
use super::probe::{Case, Probe, cases, concurrently, ensure, items};
use super::scratch::{neighbour, scratch};
use crate::report::CheckResult;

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
fn entry(probe: &Probe<'_>, id: &str) -> Value {
    json!({"id": probe.own(id), "queue": scratch(probe), "body": "", "key": id})
}

fn with(mut object: Value, more: Value) -> Value {
    more.as_object().into_iter().flatten().for_each(|(key, value)| object[key] = value.clone());
    object
}

fn named(probe: &Probe<'_>, ids: &[&str]) -> Value {
    ids.iter().map(|id| json!({"id": probe.own(id)})).collect()
}

fn swap(probe: &Probe<'_>, key: &str, expected: Option<&str>, value: &str) -> Value {
    let swap = json!({"install": scratch(probe), "key": key, "value": value});
    with(swap, json!(expected.map(|text| json!({"expected": text}))))
}

fn wait(ms: u64) -> Value {
    json!({"kind": "wait", "ms": ms})
}

async fn commits(probe: &Probe<'_>, commit: Value, outcome: &str) -> CheckResult<()> {
    probe.expect("queue.commit", commit, json!({"outcome": outcome})).await
}

pub async fn push(probe: &Probe<'_>, ids: &[&str]) -> CheckResult<()> {
    let pushes = Value::from_iter(ids.iter().map(|id| entry(probe, id)));
    let added = json!({"outcome": "done", "added": vec![true; ids.len()]});
    probe.expect("queue.commit", json!({"pushes": pushes}), added).await
}

async fn wake(probe: &Probe<'_>, key: &str) -> CheckResult<()> {
    commits(probe, json!({"wakes": [{"queue": scratch(probe), "key": key}]}), "done").await
}

fn claim(probe: &Probe<'_>, max: u32, lease: u64, mark: u32) -> Value {
    json!({"queue": scratch(probe), "max": max, "leaseMs": lease, "mark": mark})
}

/// A claim of all that is due must take just `ids`.
pub async fn claims(probe: &Probe<'_>, lease: u64, mark: u32, ids: &[&str]) -> CheckResult<Value> {
    let all = claim(probe, 2 * MAX_ITEMS, lease, mark);
    probe.call_expecting("queue.claim", all, json!({"items": named(probe, ids)})).await
}

fn settlement(probe: &Probe<'_>, id: &str, mark: u32, fate: Value) -> Value {
    let settlement = json!({"id": probe.own(id), "mark": mark, "fate": fate});
    json!({"queue": scratch(probe), "settlements": [settlement]})
}

pub async fn settles(probe: &Probe<'_>, id: &str, mark: u32, fate: Value) -> CheckResult<()> {
    probe.expect("queue.settle", settlement(probe, id, mark, fate), json!(1)).await
}

fn list(probe: &Probe<'_>) -> Value {
    json!({"max": 2 * MAX_ITEMS, "prefix": scratch(probe)})
}

pub async fn lists(probe: &Probe<'_>, filter: Value, ids: &[&str]) -> CheckResult<Value> {
    probe.call_expecting("queue.list", with(list(probe), filter), named(probe, ids)).await
}

async fn round_trip(probe: &Probe<'_>) -> CheckResult<()> {
    let body = "not JSON: \0 ' \" \\ \r\n é 🦀 9007199254740993";
    let item = json!({"id": probe.own("a"), "queue": scratch(probe), "body": body});
    commits(probe, json!({"pushes": [item]}), "done").await?;
    let item = with(item, json!({"state": "pending", "attempts": 1, "key": null, "note": null}));
    let all = claim(probe, 9, HOUR, u32::MAX);
    let claimed = probe.call_expecting("queue.claim", all, json!({"items": [item]})).await?;
    probe.expect("queue.list", list(probe), claimed["items"].clone()).await?;
    settles(probe, "a", u32::MAX, json!({"kind": "done"})).await
}

async fn taken_ids(probe: &Probe<'_>) -> CheckResult<()> {
    let pushes = [
        entry(probe, "a"),
        with(entry(probe, "a"), json!({"queue": neighbour(probe)})),
        with(entry(probe, "b"), json!({"state": "dead"})),
        entry(probe, "b"),
    ];
    for added in [[true, false, true, false], [false; 4]] {
        probe.expect("queue.commit", json!({"pushes": pushes}), json!({"added": added})).await?;
    }
    claims(probe, HOUR, 1, &["a"]).await.map(drop)
}

async fn whole_commits(probe: &Probe<'_>) -> CheckResult<()> {
    push(probe, &["parked"]).await?;
    claims(probe, HOUR, 1, &["parked"]).await?;
    settles(probe, "parked", 1, wait(HOUR)).await?;
    let commit = async |index: usize| {
        let id = index.to_string();
        let (own, stale) = (swap(probe, &id, None, "1"), swap(probe, "unset", Some("1"), "2"));
        let wakes = json!([{"queue": scratch(probe), "key": "parked"}]);
        let (more, outcome) = match index % 3 {
            0 => (json!({"swaps": [own], "limit": u32::MAX}), "done"),
            1 => (json!({"swaps": [own, stale], "wakes": wakes}), "conflict"),
            _ => (json!({"swaps": [own], "limit": 1, "wakes": wakes}), "full"),
        };
        commits(probe, with(json!({"pushes": [entry(probe, &id)]}), more), outcome).await?;
        kv::holds(probe, &id, (outcome == "done").then_some(json!(1))).await
    };
    concurrently(12, commit).await?;
    let due = sorted_ids(&[probe.call("queue.claim", claim(probe, 99, HOUR, 2)).await?]);
    let expected = [0, 3, 6, 9].map(|id| probe.own(id));
    ensure(due == expected, "just the items 0, 3, 6 and 9 to be due", &due)
}

async fn swaps_text(probe: &Probe<'_>) -> CheckResult<()> {
    kv::set(probe, "k", json!({"a": 1})).await?;
    let (spaced, exact) = (Some(r#"{"a": 1}"#), Some(r#"{"a":1}"#));
    let steps = [(None, "conflict"), (spaced, "conflict"), (exact, "done"), (None, "conflict")];
    for (expected, outcome) in steps {
        commits(probe, json!({"swaps": [swap(probe, "k", expected, "null")]}), outcome).await?;
    }
    kv::holds(probe, "k", Some(Value::Null)).await
}

async fn bad_params(probe: &Probe<'_>) -> CheckResult<()> {
    let large = json!("x".repeat(KvOp::MAX_VALUE)).to_string();
    for (key, value) in [("k", "{"), ("k", &large), ("", "1")] {
        let commit =
            json!({"pushes": [entry(probe, "a")], "swaps": [swap(probe, key, None, value)]});
        probe.fails("queue.commit", commit, Some(BAD_REQUEST)).await?;
    }
    lists(probe, json!({}), &[]).await?;
    let one = json!({"id": probe.own("a"), "mark": 1, "fate": {"kind": "done"}});
    let many = json!({"queue": scratch(probe), "settlements": vec![one; MAX_ITEMS as usize + 1]});
    probe.fails("queue.settle", many, Some(BAD_REQUEST)).await
}

async fn leases(probe: &Probe<'_>) -> CheckResult<()> {
    let is_due = async |mark| {
        let claimed = probe.call("queue.claim", claim(probe, 1, HOUR, mark)).await?;
        Ok(!items(&claimed["items"]).is_empty())
    };
    let nothing_due = json!({"items": [], "nextDueMs": null});
    probe.expect("queue.claim", claim(probe, 1, HOUR, 1), nothing_due).await?;
    push(probe, &["a"]).await?;
    claims(probe, 20, 1, &["a"]).await?;
    probe.eventually("an item to be due after a lease of 20 ms", async || is_due(2).await).await?;
    let held = claims(probe, HOUR, 3, &[]).await?;
    let is_near = held["nextDueMs"].as_u64().is_some_and(|ms| (HOUR / 2..=HOUR).contains(&ms));
    ensure(is_near, "a nextDueMs of nearly the lease's hour", &held)?;
    settles(probe, "a", 2, wait(20)).await?;
    probe.eventually("an item to be due after a wait of 20 ms", async || is_due(4).await).await?;
    probe.expect("queue.list", list(probe), json!([{"attempts": 3}])).await
}

async fn fates(probe: &Probe<'_>) -> CheckResult<()> {
    let ids = ["done", "dead", "hold"];
    push(probe, &ids).await?;
    claims(probe, 0, 1, &ids).await?;
    claims(probe, 0, 2, &ids).await?;
    probe
        .expect("queue.settle", settlement(probe, "done", 1, json!({"kind": "done"})), json!(0))
        .await?;
    let noted = |fate: Value| {
        let id = probe.own(fate["kind"].as_str().unwrap_or_default());
        json!({"id": id, "mark": 2, "fate": fate, "note": "why"})
    };
    let fates = [json!({"kind": "dead"}), json!({"kind": "hold", "ms": HOUR})];
    let both = json!({"queue": scratch(probe), "settlements": fates.map(noted)});
    probe.expect("queue.settle", both, json!(2)).await?;
    settles(probe, "done", 2, json!({"kind": "done"})).await?;
    probe
        .expect("queue.settle", settlement(probe, "done", 2, json!({"kind": "done"})), json!(0))
        .await?;
    claims(probe, HOUR, 3, &[]).await?;
    settles(probe, "hold", 2, wait(HOUR)).await?;
    let expected = json!([
        {"state": "done", "note": null},
        {"state": "dead", "note": "why"},
        {"state": "pending", "note": "why"},
    ]);
    probe.expect("queue.list", list(probe), expected).await
}

async fn wakes(probe: &Probe<'_>) -> CheckResult<()> {
    push(probe, &["a"]).await?;
    // The second lease is over before the wake comes.
    for lease in [HOUR, 0] {
        claims(probe, lease, 1, &["a"]).await?;
        wake(probe, "a").await?;
        settles(probe, "a", 1, wait(HOUR)).await?;
    }
    claims(probe, HOUR, 2, &["a"]).await?;
    settles(probe, "a", 2, with(wait(HOUR), json!({"key": "new"}))).await?;
    wake(probe, "a").await?;
    claims(probe, HOUR, 3, &[]).await?;
    lists(probe, json!({"key": "new"}), &["a"]).await?;
    wake(probe, "new").await?;
    claims(probe, HOUR, 4, &["a"]).await.map(drop)
}

async fn moves(probe: &Probe<'_>) -> CheckResult<()> {
    let moves = async |more, count: u8| {
        let params = with(json!({"queue": scratch(probe)}), more);
        probe.expect("queue.move", params, json!(count)).await
    };
    push(probe, &["a", "b", "c"]).await?;
    claims(probe, HOUR, 1, &["a", "b", "c"]).await?;
    moves(json!({"from": "pending", "to": "done", "id": probe.own("c")}), 1).await?;
    moves(json!({"from": "pending", "to": "dead", "note": "why"}), 2).await?;
    moves(json!({"from": "dead", "to": "pending", "id": probe.own("b")}), 1).await?;
    probe
        .expect("queue.settle", settlement(probe, "b", 1, json!({"kind": "done"})), json!(0))
        .await?;
    let revived = json!({"items": [{"id": probe.own("b"), "attempts": 1, "note": "why"}]});
    probe.expect("queue.claim", claim(probe, 9, HOUR, 2), revived).await
}

/// Pushes `a`, `b` (dead) and `d` (done), with `c` between them in the neighbouring queue.
async fn push_a_mix(probe: &Probe<'_>) -> CheckResult<()> {
    let pushes = [
        entry(probe, "a"),
        with(entry(probe, "b"), json!({"state": "dead"})),
        with(entry(probe, "c"), json!({"queue": neighbour(probe)})),
        with(entry(probe, "d"), json!({"state": "done"})),
    ];
    commits(probe, json!({"pushes": pushes}), "done").await
}

async fn filters(probe: &Probe<'_>) -> CheckResult<()> {
    push_a_mix(probe).await?;
    let all = lists(probe, json!({}), &["a", "b", "c", "d"]).await?;
    for (filter, ids) in [
        (json!({"queue": scratch(probe)}), &["a", "b", "d"][..]),
        (json!({"id": probe.own("c")}), &["c"]),
        (json!({"state": "pending"}), &["a", "c"]),
        (json!({"key": "no item has this"}), &[]),
        (json!({"after": all[1]["seq"]}), &["c", "d"]),
        (json!({"newest": true, "max": 2}), &["d", "c"]),
        (json!({"prefix": neighbour(probe)}), &["c"]),
        (json!({"prefix": format!("{}_", scratch(probe))}), &[]),
    ] {
        lists(probe, filter, ids).await?;
    }
    Ok(())
}

async fn counts(probe: &Probe<'_>) -> CheckResult<()> {
    push_a_mix(probe).await?;
    let sizes = probe.call("queue.count", json!({})).await?;
    let is_own = |name: &str| name.starts_with(&probe.name);
    let own = items(&sizes).iter().filter(|size| size["queue"].as_str().is_some_and(is_own));
    let came = own.map(|size| json!([size["pending"], size["dead"], size["done"]]));
    let (came, expected) = (Value::from_iter(came), json!([[1, 1, 1], [1, 0, 0]]));
    let what = format!("two queues whose pending, dead and done are {expected}");
    ensure(came == expected, what, &came)
}

/// A claim may pass over an item that another is taking, so one more takes what is left.
async fn racing_claims(probe: &Probe<'_>) -> CheckResult<()> {
    let ids = Vec::from_iter((10..58).map(|n| n.to_string()));
    push(probe, &Vec::from_iter(ids.iter().map(String::as_str))).await?;
    let take = async |mark| probe.call("queue.claim", claim(probe, 3, HOUR, mark as u32)).await;
    let mut claims = concurrently(16, take).await?;
    claims.push(probe.call("queue.claim", claim(probe, 99, HOUR, 99)).await?);
    let taken = sorted_ids(&claims);
    let short = Vec::from_iter(taken.iter().map(|id| id.trim_start_matches(&probe.own(""))));
    ensure(short == ids, "each of the items 10 to 57 to be claimed once", &short)
}

fn sorted_ids(claims: &[Value]) -> Vec<String> {
    let claimed = claims.iter().flat_map(|claim| items(&claim["items"]));
    let mut ids = Vec::from_iter(claimed.filter_map(|item| item["id"].as_str().map(str::to_owned)));
    ids.sort();
    ids
}
