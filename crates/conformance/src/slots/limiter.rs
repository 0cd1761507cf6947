//! The limiter. Nothing is sure to delete a grant or a throttle, so each ends within minutes.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::probe::{Case, Probe, cases, concurrently, ensure, pause};
use crate::report::{CheckResult, skip_if};

pub const CASES: &[Case] = cases! {
    "limiter-open": Probe::open("limiter.open"), "it opens";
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
/// The length of the windows and holds that a check waits out.
const SPAN_MS: u64 = 300;

fn window(probe: &Probe<'_>, key: &str, calls: u64, per_ms: u64) -> Value {
    json!({"key": probe.own(key), "calls": calls, "perMs": per_ms})
}

fn at_most(probe: &Probe<'_>, key: &str, concurrent: u64) -> Value {
    json!({"key": probe.own(key), "concurrent": concurrent})
}

fn request(probe: &Probe<'_>, cost: u64, limits: &[Value]) -> Value {
    json!({"key": probe.own("caller"), "cost": cost, "limits": limits, "holdMs": 2 * MINUTE})
}

async fn acquire(probe: &Probe<'_>, request: &Value) -> CheckResult<Value> {
    let answer = probe.call("limiter.acquire", request).await?;
    if answer["granted"] == true {
        probe.defer("limiter.release", json!({"permit": answer["permit"]}));
    }
    Ok(answer)
}

/// Expects a grant, and returns its permit.
async fn grants(probe: &Probe<'_>, request: &Value, what: &str) -> CheckResult<Value> {
    let answer = acquire(probe, request).await?;
    ensure(answer["granted"] == true, format!("a grant {what}"), &answer)?;
    Ok(answer["permit"].clone())
}

/// The wait is read to the nearest minute, since the limiter has a clock of its own. A `retryAt` is
/// a time to ask again, so it may be early, though that of a bundled limiter never is.
async fn denies(probe: &Probe<'_>, request: &Value, minutes: u8, what: &str) -> CheckResult<()> {
    let (answer, now) = (acquire(probe, request).await?, Timestamp::now());
    let retry_at = answer["retryAt"].as_str().and_then(|text| text.parse::<Timestamp>().ok());
    let wait = retry_at.map(|at| (at.duration_since(now).as_secs_f64() / 60.0).round());
    let (bound, earliest) =
        if probe.is_bundled() { ("", minutes.into()) } else { ("at most ", f64::MIN) };
    let is_timely = wait.is_some_and(|wait| (earliest..=minutes.into()).contains(&wait));
    let expected = format!("a refusal {what}, with a retryAt {bound}{minutes} min after {now:.0}");
    ensure(answer["granted"] == false && is_timely, expected, &answer)
}

async fn release(probe: &Probe<'_>, permit: &Value) -> CheckResult<()> {
    probe.call("limiter.release", json!({"permit": permit})).await.map(drop)
}

/// The next grant must come, and no sooner than `SPAN_MS` after an earlier one was asked for.
async fn reopens(probe: &Probe<'_>, request: &Value, asked: Instant) -> CheckResult<()> {
    let is_granted = async || Ok(acquire(probe, request).await?["granted"] == true);
    probe.eventually(&format!("a place to be free after {SPAN_MS} ms"), is_granted).await?;
    // The limiter's clock may round, and run a little fast.
    let taken = asked.elapsed();
    let came = format!("a grant after {} ms", taken.as_millis());
    let expected = format!("a place to stay taken for {SPAN_MS} ms");
    ensure(taken >= Duration::from_millis(SPAN_MS - 5), expected, &came)
}

async fn counts_cost(probe: &Probe<'_>) -> CheckResult<()> {
    let of = |cost| request(probe, cost, &[window(probe, "w", 5, 2 * MINUTE)]);
    release(probe, &grants(probe, &of(3), "of 3 calls of 5").await?).await?;
    probe.open("limiter.open").await?;
    denies(probe, &of(3), 2, "of 3 more calls, with 3 of 5 used and released").await?;
    grants(probe, &of(2), "of the last 2 calls of 5").await?;
    denies(probe, &of(1), 2, "of a sixth call of 5").await
}

async fn large_cost(probe: &Probe<'_>) -> CheckResult<()> {
    let of = |cost| request(probe, cost, &[window(probe, "w", 2, 2 * MINUTE)]);
    grants(probe, &of(9), "of a cost of 9 in an empty window of 2").await?;
    denies(probe, &of(1), 2, "after a cost that filled the window").await
}

/// A token bucket frees the first place early, and a fixed window the second.
async fn rolls(probe: &Probe<'_>) -> CheckResult<()> {
    let request = request(probe, 1, &[window(probe, "w", 2, SPAN_MS)]);
    let first = Instant::now();
    grants(probe, &request, "of the first call of 2").await?;
    pause(SPAN_MS / 2).await;
    let second = Instant::now();
    grants(probe, &request, "of the second call of 2").await?;
    reopens(probe, &request, first).await?;
    reopens(probe, &request, second).await
}

async fn all_or_none(probe: &Probe<'_>) -> CheckResult<()> {
    let full = [window(probe, "short", 1, 2 * MINUTE), window(probe, "long", 1, 4 * MINUTE)];
    let spare = [window(probe, "w", 1, 2 * MINUTE), at_most(probe, "c", 1)];
    grants(probe, &request(probe, 1, &full), "in two empty windows").await?;
    let all = request(probe, 1, &[spare.clone(), full].concat());
    denies(probe, &all, 4, "until the longer of two full windows has room").await?;
    let spare = request(probe, 1, &spare);
    grants(probe, &spare, "in buckets that only a refusal named").await.map(drop)
}

async fn named_twice(probe: &Probe<'_>) -> CheckResult<()> {
    skip_if(!probe.is_bundled(), "only the bundled limiters promise it")?;
    let limits =
        [window(probe, "b", 2, 3 * MINUTE), window(probe, "b", 2, MINUTE), at_most(probe, "b", 2)];
    let request = request(probe, 1, &limits);
    for _ in 0..2 {
        grants(probe, &request, "of both calls of a bucket that is named thrice").await?;
    }
    denies(probe, &request, 3, "of a third call of 2").await
}

async fn releases(probe: &Probe<'_>) -> CheckResult<()> {
    let request = request(probe, 9, &[at_most(probe, "c", 2)]);
    let first = grants(probe, &request, "of the first place of 2").await?;
    grants(probe, &request, "of the second place of 2, whatever the cost").await?;
    release(probe, &json!(probe.own("unknown"))).await?;
    denies(probe, &request, 2, "of a third place of 2").await?;
    release(probe, &first).await?;
    grants(probe, &request, "of a released place").await?;
    release(probe, &first).await?;
    denies(probe, &request, 2, "after a permit's second release").await
}

async fn lapses(probe: &Probe<'_>) -> CheckResult<()> {
    let mut request = request(probe, 1, &[at_most(probe, "c", 1)]);
    request["holdMs"] = json!(SPAN_MS);
    let asked = Instant::now();
    grants(probe, &request, "of the only place").await?;
    reopens(probe, &request, asked).await
}

async fn throttles(probe: &Probe<'_>) -> CheckResult<()> {
    for (key, minutes) in [("caller", 1), ("caller", 3), ("caller", 2), ("caller", -5), ("b", -5)] {
        let until = format!("{:.3}", Timestamp::now() + SignedDuration::from_mins(minutes));
        probe.call("limiter.throttle", json!({"key": probe.own(key), "until": until})).await?;
    }
    denies(probe, &request(probe, 1, &[]), 3, "until the longest throttle ends").await?;
    let mut other = request(probe, 1, &[at_most(probe, "caller", 1)]);
    other["key"] = json!(probe.own("b"));
    grants(probe, &other, "to a caller whose throttle is over").await.map(drop)
}

async fn racing(probe: &Probe<'_>) -> CheckResult<()> {
    let request = request(probe, 1, &[window(probe, "w", 20, 2 * MINUTE)]);
    let answers = concurrently(48, async |_| acquire(probe, &request).await).await?;
    let granted = answers.iter().filter(|answer| answer["granted"] == true).count();
    ensure(granted == 20, "20 grants among 48 callers of a window of 20", &granted)
}
