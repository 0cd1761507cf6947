//! The store's keys and values.

use lf_protocol::code::BAD_REQUEST;
use lf_protocol::slots::KvOp;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Case;
use super::probe::{Probe, at_once, ensure, items};
use super::store::{neighbour, scratch};
use crate::report::{Checked, Miss};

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

/// A write whose values are sent as they are spelled.
#[derive(Serialize)]
struct Write<'a> {
    install: String,
    key: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected: Option<&'a RawValue>,
    value: &'a RawValue,
}

fn write<'a>(p: &Probe<'_>, expected: Option<&'a str>, value: &'a str) -> Checked<Write<'a>> {
    let raw = |text| serde_json::from_str(text).map_err(|why| Miss::fail("JSON to send", why));
    let (expected, value) = (expected.map(raw).transpose()?, raw(value)?);
    Ok(Write { install: scratch(p), key: "k", expected, value })
}

fn at(p: &Probe<'_>, key: &str) -> Value {
    json!({"install": scratch(p), "key": key})
}

pub async fn set(p: &Probe<'_>, key: &str, value: Value) -> Checked<()> {
    p.ask("kv.set", json!({"install": scratch(p), "key": key, "value": value})).await.map(drop)
}

pub async fn holds(p: &Probe<'_>, key: &str, value: Option<Value>) -> Checked<()> {
    let expected = json!({"found": value.is_some(), "value": value});
    p.expect("kv.get", at(p, key), expected).await.map(drop)
}

async fn swaps(p: &Probe<'_>, expected: Option<&str>, value: &str, wrote: bool) -> Checked<()> {
    p.expect("kv.compareAndSet", write(p, expected, value)?, json!({"wrote": wrote}))
        .await
        .map(drop)
}

async fn swap(p: &Probe<'_>, expected: Option<&str>, value: &str) -> Checked<bool> {
    Ok(p.ask("kv.compareAndSet", write(p, expected, value)?).await?["wrote"] == true)
}

/// The keys of every page.
pub async fn pages(p: &Probe<'_>, mut params: Value) -> Checked<Vec<Vec<String>>> {
    #[derive(serde::Deserialize)]
    struct Page {
        entries: Vec<Entry>,
        next: Option<String>,
    }
    /// Without its value, which may hold what no `Value` can.
    #[derive(serde::Deserialize)]
    struct Entry {
        key: String,
    }

    let mut pages = Vec::new();
    while pages.len() < 20 {
        let page: Page = serde_json::from_str(p.text("kv.list", &params).await?.get())
            .map_err(|why| Miss::fail("kv.list to answer a page", why))?;
        pages.push(page.entries.into_iter().map(|entry| entry.key).collect());
        let Some(next) = page.next else { return Ok(pages) };
        params["after"] = json!(next);
    }
    Err(Miss::fail("kv.list to reach a page without `next`", "20 pages that each had one"))
}

async fn set_get_delete(p: &Probe<'_>) -> Checked<()> {
    for value in [json!("one"), Value::Null] {
        set(p, "k", value.clone()).await?;
        holds(p, "k", Some(value)).await?;
    }
    for deleted in [true, false] {
        p.expect("kv.delete", at(p, "k"), json!({"deleted": deleted})).await?;
        holds(p, "k", None).await?;
    }
    Ok(())
}

async fn installs_apart(p: &Probe<'_>) -> Checked<()> {
    let theirs = json!({"install": neighbour(p), "key": "k"});
    p.ask("kv.set", json!({"install": neighbour(p), "key": "k", "value": 1})).await?;
    holds(p, "k", None).await?;
    p.expect("kv.list", json!({"install": scratch(p)}), json!({"entries": []})).await?;
    p.expect("kv.delete", at(p, "k"), json!({"deleted": false})).await?;
    swaps(p, None, "2", true).await?;
    p.expect("kv.get", theirs, json!({"value": 1})).await.map(drop)
}

async fn exact_values(p: &Probe<'_>) -> Checked<()> {
    let value = r#"{"z": 9007199254740993, "a": [1.0, 1e999, "\ud800\u0000"]}"#;
    p.ask("kv.set", write(p, None, value)?).await?;
    for (method, params) in [("kv.get", at(p, "k")), ("kv.list", json!({"install": scratch(p)}))] {
        let came = p.text(method, &params).await?;
        ensure(came.get().contains(value), format!("{method} to answer with {value}"), &came)?;
    }
    Ok(())
}

async fn unset_is_not_null(p: &Probe<'_>) -> Checked<()> {
    swaps(p, Some("null"), "1", false).await?;
    set(p, "k", Value::Null).await?;
    swaps(p, None, "2", false).await?;
    swaps(p, Some("null"), "3", true).await?;
    holds(p, "k", Some(json!(3))).await
}

async fn compares_as_json(p: &Probe<'_>) -> Checked<()> {
    set(p, "k", json!({"a": 1, "b": 9_007_199_254_740_993_u64})).await?;
    swaps(p, Some(r#"{"a": 1, "b": 9007199254740992}"#), "1", false).await?;
    swaps(p, Some(r#"{"b": 9007199254740993, "\u0061": 10e-1}"#), "2", true).await?;
    holds(p, "k", Some(json!(2))).await
}

async fn literal_prefix(p: &Probe<'_>) -> Checked<()> {
    let keys = ["A", "a", "a\0", "a\0b", "a%", "a*", "a_", "ab", "a\u{10ffff}", "b", "é", "ê"];
    for key in keys.iter().rev() {
        set(p, key, json!(0)).await?;
    }
    for prefix in keys.into_iter().chain(["", "%", "_", "'"]) {
        let expected = Vec::from_iter(keys.into_iter().filter(|key| key.starts_with(prefix)));
        let params = json!({"install": scratch(p), "prefix": prefix, "limit": 1});
        let came = pages(p, params).await?.concat();
        ensure(came == expected, format!("the prefix {prefix:?} to list {expected:?}"), &came)?;
    }
    Ok(())
}

async fn pages_follow(p: &Probe<'_>) -> Checked<()> {
    for key in ["q", "p4", "p2", "p1", "p3", "o"] {
        set(p, key, json!(0)).await?;
    }
    for (after, expected) in [
        ("a", json!([["p1", "p2"], ["p3", "p4"]])),
        ("p25", json!([["p3", "p4"]])),
        ("z", json!([[]])),
    ] {
        let params = json!({"install": scratch(p), "prefix": "p", "after": after, "limit": 2});
        let came = json!(pages(p, params).await?);
        ensure(came == expected, format!("the pages {expected} after {after:?}"), &came)?;
    }
    Ok(())
}

async fn pages_are_bounded(p: &Probe<'_>) -> Checked<()> {
    let small = |n| json!({"install": scratch(p), "key": format!("small/{n}"), "value": "0"});
    p.ask("queue.commit", json!({"swaps": Vec::from_iter((0..=KvOp::MAX_PAGE).map(small))}))
        .await?;
    let large = json!("x".repeat(KvOp::MAX_VALUE - 2));
    at_once(17, async |n| set(p, &format!("large/{n}"), large.clone()).await).await?;
    for (mut params, expected) in [
        (json!({"prefix": "small"}), [1000, 1]),
        (json!({"prefix": "small", "limit": 5000}), [1000, 1]),
        (json!({"prefix": "large"}), [16, 1]),
    ] {
        let what = format!("pages of {expected:?} entries for {params}");
        params["install"] = json!(scratch(p));
        let sizes = Vec::from_iter(pages(p, params).await?.iter().map(Vec::len));
        ensure(sizes == expected, what, &sizes)?;
    }
    Ok(())
}

async fn size_limits(p: &Probe<'_>) -> Checked<()> {
    let longest = "k".repeat(KvOp::MAX_KEY);
    for (key, size) in [("k", KvOp::MAX_VALUE - 1), ("", 0), (&format!("{longest}k"), 0)] {
        let params = json!({"install": scratch(p), "key": key, "value": "x".repeat(size)});
        p.refuses("kv.set", params, Some(BAD_REQUEST)).await?;
    }
    set(p, &longest, json!(0)).await?;
    let page = p.ask("kv.list", json!({"install": scratch(p)})).await?;
    ensure(items(&page["entries"]).len() == 1, "a refused write to leave no key", &page)
}

async fn one_creator(p: &Probe<'_>) -> Checked<()> {
    let tries =
        at_once(32, async |n| Ok(swap(p, None, &n.to_string()).await?.then_some(n))).await?;
    let winners = Vec::from_iter(tries.into_iter().flatten());
    ensure(winners.len() == 1, "exactly one of 32 creators to write", &winners)?;
    holds(p, "k", Some(json!(winners.first()))).await
}

async fn increments(p: &Probe<'_>) -> Checked<()> {
    const WRITERS: usize = 12;
    set(p, "k", json!(0)).await?;
    let increment = async |_| {
        // Each loss is another writer's one win.
        for _ in 0..WRITERS {
            let count = p.ask("kv.get", at(p, "k")).await?["value"].as_u64().unwrap_or_default();
            if swap(p, Some(&count.to_string()), &count.saturating_add(1).to_string()).await? {
                return Ok(());
            }
        }
        Err(Miss::fail("a writer to lose at most once to each other", "more losses than that"))
    };
    at_once(WRITERS, increment).await?;
    holds(p, "k", Some(json!(WRITERS))).await
}
