//! The store's keys and values.

use lf_base::json::raw;
use lf_protocol::code::BAD_REQUEST;
use lf_protocol::slots::{KvCall, KvClient, KvOp};
use serde_json::{Value, json};

use super::probe::{Case, Probe, cases, concurrently, ensure, items, verbatim};
use super::scratch::{ScratchKv, neighbour, scratch};
use crate::report::{CheckResult, fail};

pub const CASES: &[Case] = cases! {
    "store-set-get-delete": set_get_delete, "a key is set, replaced and deleted";
    "store-installs-apart": installs_apart, "no install sees another's keys";
    "store-exact-values": exact_values, "a value keeps its key order and every digit";
    "store-unset-is-not-null": unset_is_not_null, "a key that holds null is set";
    "store-compare-and-set": compares_as_json, "values compare as JSON, with exact numbers";
    "store-list-prefix": literal_prefix, "a prefix is literal, and keys are in byte order";
    "store-list-pages": pages_follow, "pages follow each other";
    "store-list-bounds": pages_are_bounded, "a page ends at 1000 entries or 4 MiB";
    "store-size-limits": size_limits, "a key or a value over its limit is refused";
    "store-one-creator": one_creator, "one of 32 racing creators wins";
    "store-increments": increments, "racing increments lose nothing";
};

fn at(probe: &Probe<'_>, key: &str) -> Value {
    json!({"install": scratch(probe), "key": key})
}

pub async fn set(probe: &Probe<'_>, key: &str, value: Value) -> CheckResult<()> {
    ScratchKv::new(probe).set(key, raw(&value)).await
}

pub async fn holds(probe: &Probe<'_>, key: &str, value: Option<Value>) -> CheckResult<()> {
    let expected = json!({"found": value.is_some(), "value": value});
    probe.expect("kv.get", at(probe, key), expected).await
}

async fn swaps(probe: &Probe<'_>, old: Option<&str>, new: &str, wrote: bool) -> CheckResult<()> {
    let (expected, value) = (old.map(verbatim).transpose()?, verbatim(new)?);
    let op = KvOp::CompareAndSet { key: "k".into(), expected, value };
    let call = KvCall { install: scratch(probe), op };
    probe.call_expecting(call.method(), call, json!({"wrote": wrote})).await.map(drop)
}

async fn set_get_delete(probe: &Probe<'_>) -> CheckResult<()> {
    for value in [json!("one"), Value::Null] {
        set(probe, "k", value.clone()).await?;
        holds(probe, "k", Some(value)).await?;
    }
    for deleted in [true, false] {
        probe.expect("kv.delete", at(probe, "k"), json!({"deleted": deleted})).await?;
        holds(probe, "k", None).await?;
    }
    Ok(())
}

async fn installs_apart(probe: &Probe<'_>) -> CheckResult<()> {
    let theirs = json!({"install": neighbour(probe), "key": "k"});
    probe.call("kv.set", json!({"install": neighbour(probe), "key": "k", "value": 1})).await?;
    holds(probe, "k", None).await?;
    probe.expect("kv.list", json!({"install": scratch(probe)}), json!({"entries": []})).await?;
    probe.expect("kv.delete", at(probe, "k"), json!({"deleted": false})).await?;
    swaps(probe, None, "2", true).await?;
    probe.expect("kv.get", theirs, json!({"value": 1})).await
}

async fn exact_values(probe: &Probe<'_>) -> CheckResult<()> {
    let value = r#"{"z": 9007199254740993, "a": [1.0, 1e999, "\ud800\u0000"]}"#;
    ScratchKv::new(probe).set("k", verbatim(value)?).await?;
    let all = json!({"install": scratch(probe)});
    for (method, params) in [("kv.get", at(probe, "k")), ("kv.list", all)] {
        let came = probe.call_raw(method, &raw(&params)).await?;
        ensure(came.get().contains(value), format!("{method} to answer with {value}"), &came)?;
    }
    Ok(())
}

async fn unset_is_not_null(probe: &Probe<'_>) -> CheckResult<()> {
    swaps(probe, Some("null"), "1", false).await?;
    set(probe, "k", Value::Null).await?;
    swaps(probe, None, "2", false).await?;
    swaps(probe, Some("null"), "3", true).await?;
    holds(probe, "k", Some(json!(3))).await
}

async fn compares_as_json(probe: &Probe<'_>) -> CheckResult<()> {
    set(probe, "k", json!({"a": 1, "b": 9_007_199_254_740_993_u64})).await?;
    swaps(probe, Some(r#"{"a": 1, "b": 9007199254740992}"#), "1", false).await?;
    swaps(probe, Some(r#"{"b": 9007199254740993, "\u0061": 10e-1}"#), "2", true).await?;
    holds(probe, "k", Some(json!(2))).await
}

async fn literal_prefix(probe: &Probe<'_>) -> CheckResult<()> {
    let keys = ["A", "a", "a\0", "a\0b", "a%", "a*", "a_", "ab", "a\u{10ffff}", "b", "é", "ê"];
    for key in keys.iter().rev() {
        set(probe, key, json!(0)).await?;
    }
    for prefix in keys.into_iter().chain(["", "%", "_", "'"]) {
        let expected = Vec::from_iter(keys.into_iter().filter(|key| key.starts_with(prefix)));
        let came = ScratchKv::new(probe).pages(prefix, None, Some(1)).await?.concat();
        ensure(came == expected, format!("the prefix {prefix:?} to list {expected:?}"), &came)?;
    }
    Ok(())
}

async fn pages_follow(probe: &Probe<'_>) -> CheckResult<()> {
    for key in ["q", "p4", "p2", "p1", "p3", "o"] {
        set(probe, key, json!(0)).await?;
    }
    let (both, last) = (json!([["p1", "p2"], ["p3", "p4"]]), json!([["p3", "p4"]]));
    for (after, expected) in [("a", both), ("p25", last), ("z", json!([[]]))] {
        let came = json!(ScratchKv::new(probe).pages("p", Some(after.into()), Some(2)).await?);
        ensure(came == expected, format!("the pages {expected} after {after:?}"), &came)?;
    }
    Ok(())
}

async fn pages_are_bounded(probe: &Probe<'_>) -> CheckResult<()> {
    let small = |n| json!({"install": scratch(probe), "key": format!("small/{n}"), "value": "0"});
    let swaps = Vec::from_iter((0..=KvOp::MAX_PAGE).map(small));
    probe.call("queue.commit", json!({"swaps": swaps})).await?;
    let large = json!("x".repeat(KvOp::MAX_VALUE - 2));
    concurrently(17, async |n| set(probe, &format!("large/{n}"), large.clone()).await).await?;
    let lists = [("small", None, 1000), ("small", Some(5000), 1000), ("large", None, 16)];
    for (prefix, limit, first_page) in lists {
        let (mut params, expected) = (json!({"prefix": prefix}), [first_page, 1]);
        if let Some(limit) = limit {
            params["limit"] = json!(limit);
        }
        let what = format!("pages of {expected:?} entries for {params}");
        let pages = ScratchKv::new(probe).pages(prefix, None, limit).await?;
        let sizes = Vec::from_iter(pages.iter().map(Vec::len));
        ensure(sizes == expected, what, &sizes)?;
    }
    Ok(())
}

async fn size_limits(probe: &Probe<'_>) -> CheckResult<()> {
    let longest = "k".repeat(KvOp::MAX_KEY);
    for (key, size) in [("k", KvOp::MAX_VALUE - 1), ("", 0), (&format!("{longest}k"), 0)] {
        let params = json!({"install": scratch(probe), "key": key, "value": "x".repeat(size)});
        probe.fails("kv.set", params, Some(BAD_REQUEST)).await?;
    }
    set(probe, &longest, json!(0)).await?;
    let page = probe.call("kv.list", json!({"install": scratch(probe)})).await?;
    ensure(items(&page["entries"]).len() == 1, "a refused write to leave no key", &page)
}

async fn one_creator(probe: &Probe<'_>) -> CheckResult<()> {
    let kv = ScratchKv::new(probe);
    let create = async |n| Ok(kv.compare_and_set("k", None, raw(&n)).await?.then_some(n));
    let winners = Vec::from_iter(concurrently(32, create).await?.into_iter().flatten());
    ensure(winners.len() == 1, "exactly one of 32 creators to write", &winners)?;
    holds(probe, "k", Some(json!(winners.first()))).await
}

async fn increments(probe: &Probe<'_>) -> CheckResult<()> {
    const WRITERS: usize = 12;
    set(probe, "k", json!(0)).await?;
    let kv = ScratchKv::new(probe);
    let increment = async |_| {
        // A writer loses only when another wins, and each writer wins once.
        for _ in 0..WRITERS {
            let count =
                kv.get("k").await?.and_then(|value| value.get().parse().ok()).unwrap_or(0_u64);
            if kv.compare_and_set("k", Some(raw(&count)), raw(&count.saturating_add(1))).await? {
                return Ok(());
            }
        }
        fail("a writer to lose at most once to each other", "more losses than that")
    };
    concurrently(WRITERS, increment).await?;
    holds(probe, "k", Some(json!(WRITERS))).await
}
