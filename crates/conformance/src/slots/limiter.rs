//! The limiter. Nothing can delete a grant or a throttle, so each ends within minutes.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Case;
use super::probe::{Probe, at_once, ensure, eventually, pause};
use crate::report::Checked;

pub const CASES: &[Case] = cases! {
    "limiter-open": open, "it opens";
    "limiter-window": counts_cost, "a window counts cost, through a release and a second open";
    "limiter-large-cost": large_cost, "a cost above the limit counts as the limit";
    "limiter-rolling": rolls, "a window rolls on, one grant at a time";
    "limiter-all-or-none": all_or_none, "a refusal counts in no bucket, and waits for them all";
    "limiter-bucket-twice": named_twice, "a bucket named twice counts once";
    "limiter-release": releases, "a release frees one place, once";
    "limiter-lapse": lapses, "a permit lapses after holdMs";
    "limiter-throttle": throttles, "a throttle closes one caller, and never shortens";
    "limiter-racing-callers": racing, "racing callers get exactly the limit";
};

const MINUTE: u64 = 60_000;
/// The span that a check waits out.
const SPAN: u64 = 300;

fn window(p: &Probe<'_>, key: &str, calls: u64, per_ms: u64) -> Value {
    json!({"key": p.own(key), "calls": calls, "perMs": per_ms})
}

fn at_most(p: &Probe<'_>, key: &str, concurrent: u64) -> Value {
    json!({"key": p.own(key), "concurrent": concurrent})
}

fn request(p: &Probe<'_>, cost: u64, limits: &[Value]) -> Value {
    json!({"key": p.own("caller"), "cost": cost, "limits": limits, "holdMs": 2 * MINUTE})
}

async fn acquire(p: &Probe<'_>, request: &Value) -> Checked<Value> {
    let answer = p.ask("limiter.acquire", request).await?;
    if answer["granted"] == true {
        p.defer("limiter.release", json!({"permit": answer["permit"]}));
    }
    Ok(answer)
}

/// Gives the permit.
async fn grants(p: &Probe<'_>, request: &Value, what: &str) -> Checked<Value> {
    let answer = acquire(p, request).await?;
    ensure(answer["granted"] == true, format!("a grant {what}"), &answer)?;
    Ok(answer["permit"].clone())
}

/// The wait is read to the nearest minute, since the limiter has a clock of its own.
async fn denies(p: &Probe<'_>, request: &Value, minutes: u8, what: &str) -> Checked<()> {
    let (answer, now) = (acquire(p, request).await?, Timestamp::now());
    let retry_at = answer["retryAt"].as_str().and_then(|it| it.parse::<Timestamp>().ok());
    let wait = retry_at.map(|at| (at.duration_since(now).as_secs_f64() / 60.0).round());
    let expected = format!("a refusal {what}, with a retryAt {minutes} min after {now:.0}");
    ensure(answer["granted"] == false && wait == Some(minutes.into()), expected, &answer)
}

async fn release(p: &Probe<'_>, permit: &Value) -> Checked<()> {
    p.ask("limiter.release", json!({"permit": permit})).await.map(drop)
}

/// The next grant must come, and no sooner than `SPAN` after an earlier one was asked for.
async fn reopens(p: &Probe<'_>, request: &Value, asked: Instant) -> Checked<()> {
    let is_granted = async || Ok(acquire(p, request).await?["granted"] == true);
    eventually(&format!("a place to be free after {SPAN} ms"), is_granted).await?;
    // The limiter's clock may round, and run a little fast.
    let taken = asked.elapsed();
    let came = format!("a grant after {} ms", taken.as_millis());
    ensure(
        taken >= Duration::from_millis(SPAN - 5),
        format!("a place to stay taken for {SPAN} ms"),
        &came,
    )
}

async fn open(p: &Probe<'_>) -> Checked<()> {
    p.ask("limiter.open", json!({"settings": p.settings})).await.map(drop)
}

async fn counts_cost(p: &Probe<'_>) -> Checked<()> {
    let of = |cost| request(p, cost, &[window(p, "w", 5, 2 * MINUTE)]);
    release(p, &grants(p, &of(3), "of 3 calls of 5").await?).await?;
    open(p).await?;
    denies(p, &of(3), 2, "of 3 more calls, with 3 of 5 used and released").await?;
    grants(p, &of(2), "of the last 2 calls of 5").await?;
    denies(p, &of(1), 2, "of a sixth call of 5").await
}

async fn large_cost(p: &Probe<'_>) -> Checked<()> {
    let of = |cost| request(p, cost, &[window(p, "w", 2, 2 * MINUTE)]);
    grants(p, &of(9), "of a cost of 9 in an empty window of 2").await?;
    denies(p, &of(1), 2, "after a cost that filled the window").await
}

/// A token bucket frees the first place early, and a fixed window the second.
async fn rolls(p: &Probe<'_>) -> Checked<()> {
    let request = request(p, 1, &[window(p, "w", 2, SPAN)]);
    let first = Instant::now();
    grants(p, &request, "of the first call of 2").await?;
    pause(SPAN / 2).await;
    let second = Instant::now();
    grants(p, &request, "of the second call of 2").await?;
    reopens(p, &request, first).await?;
    reopens(p, &request, second).await
}

async fn all_or_none(p: &Probe<'_>) -> Checked<()> {
    let full = [window(p, "short", 1, 2 * MINUTE), window(p, "long", 1, 4 * MINUTE)];
    let spare = [window(p, "w", 1, 2 * MINUTE), at_most(p, "c", 1)];
    grants(p, &request(p, 1, &full), "in two empty windows").await?;
    let all = request(p, 1, &[spare.clone(), full].concat());
    denies(p, &all, 4, "until the longer of two full windows has room").await?;
    grants(p, &request(p, 1, &spare), "in buckets that only a refusal named").await.map(drop)
}

async fn named_twice(p: &Probe<'_>) -> Checked<()> {
    let limits = [window(p, "b", 2, 3 * MINUTE), window(p, "b", 2, MINUTE), at_most(p, "b", 2)];
    let request = request(p, 1, &limits);
    for _ in 0..2 {
        grants(p, &request, "of both calls of a bucket that is named thrice").await?;
    }
    denies(p, &request, 3, "of a third call of 2").await
}

async fn releases(p: &Probe<'_>) -> Checked<()> {
    let request = request(p, 9, &[at_most(p, "c", 2)]);
    let first = grants(p, &request, "of the first place of 2").await?;
    grants(p, &request, "of the second place of 2, whatever the cost").await?;
    release(p, &json!(p.own("unknown"))).await?;
    denies(p, &request, 2, "of a third place of 2").await?;
    release(p, &first).await?;
    grants(p, &request, "of a released place").await?;
    release(p, &first).await?;
    denies(p, &request, 2, "after a permit's second release").await
}

async fn lapses(p: &Probe<'_>) -> Checked<()> {
    let mut request = request(p, 1, &[at_most(p, "c", 1)]);
    request["holdMs"] = json!(SPAN);
    let asked = Instant::now();
    grants(p, &request, "of the only place").await?;
    reopens(p, &request, asked).await
}

async fn throttles(p: &Probe<'_>) -> Checked<()> {
    for (key, minutes) in [("caller", 1), ("caller", 3), ("caller", 2), ("caller", -5), ("b", -5)] {
        let until = format!("{:.3}", Timestamp::now() + SignedDuration::from_mins(minutes));
        p.ask("limiter.throttle", json!({"key": p.own(key), "until": until})).await?;
    }
    denies(p, &request(p, 1, &[]), 3, "until the longest throttle ends").await?;
    let mut other = request(p, 1, &[at_most(p, "caller", 1)]);
    other["key"] = json!(p.own("b"));
    grants(p, &other, "to a caller whose throttle is over").await.map(drop)
}

async fn racing(p: &Probe<'_>) -> Checked<()> {
    let request = request(p, 1, &[window(p, "w", 20, 2 * MINUTE)]);
    let answers = at_once(48, async |_| acquire(p, &request).await).await?;
    let granted = answers.iter().filter(|answer| answer["granted"] == true).count();
    ensure(granted == 20, "20 grants among 48 callers of a window of 20", &granted)
}
