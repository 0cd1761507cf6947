//! `ctx.permit` and `ctx.fetch`: what they say to a mock door, and their effect on a real one.

use std::time::{Duration, Instant};

use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::mock::{Mock, Seen, reply};
use super::specimen::{Direct, Kit, Served};
use crate::harness::{Response, assert_mentions};

/// A door's answer to the newest request, when it grants every permit.
fn grant(seen: &[Seen]) -> String {
    match seen.last().unwrap().body["op"].as_str() {
        Some("acquire") => reply(200, &[], json!({"outcome": "granted", "permit": "p7"})),
        _ => reply(200, &[], "{}"),
    }
}

fn acquire() -> Value {
    json!({"op": "acquire"})
}

fn release() -> Value {
    json!({"op": "release", "permit": "p7"})
}

fn through(door: &Mock, served: &Served, method: &str, params: Value) -> Response {
    let limits = json!({"url": format!("{}/limits", door.url), "ticket": "t1cket"});
    served.client.ask_with(method, params, json!({"hostLimits": limits}))
}

fn busy_provider(retry_after: Option<&str>) -> Mock {
    let header = retry_after.map(|value| format!("retry-after: {value}"));
    Mock::new(move |_| reply(429, header.as_deref().as_slice(), "slow down"))
}

fn limited(calls: u32) -> String {
    let limits = json!([{"scope": "install", "calls": calls, "per": "1h"}]);
    format!("env: {{SPECIMEN_LIMITS: '{limits}'}}")
}

pub fn without_a_door_a_permit_is_free(kit: Kit) {
    let served = kit.serve(&[]);
    for params in [json!({}), json!({"throttleMs": 1000})] {
        assert_eq!(served.client.ask("permit", params).result(), json!(null));
    }
}

pub fn a_permit_is_waited_for_and_released(kit: Kit) {
    let door = Mock::new(|seen| match seen.len() {
        1 | 2 => reply(200, &[], json!({"outcome": "wait", "retryAfterMs": 100})),
        _ => grant(seen),
    });
    let served = kit.serve(&[]);
    let began = Instant::now();
    through(&door, &served, "permit", json!({})).result();

    // Node's timers may fire a millisecond early.
    assert!(began.elapsed() >= Duration::from_millis(195));
    assert_eq!(door.bodies(), json!([acquire(), acquire(), acquire(), release()]));
    for request in door.seen() {
        assert_eq!([request.path, request.authorization], ["/limits", "Bearer t1cket"]);
    }
}

pub fn a_throttle_comes_before_the_release(kit: Kit) {
    let door = Mock::new(grant);
    through(&door, &kit.serve(&[]), "permit", json!({"throttleMs": 30_000})).result();
    let throttle = json!({"op": "throttle", "retryAfterMs": 30_000});
    assert_eq!(door.bodies(), json!([acquire(), throttle, release()]));
}

pub fn a_refused_permit_fails_the_call(kit: Kit) {
    let served = kit.serve(&[]);
    let refusal = json!({"error": "limiter_failed", "message": "it is down"});
    let door = Mock::new(move |_| reply(502, &[], &refusal));
    let answer = through(&door, &served, "permit", json!({})).json();
    assert_mentions(&answer["error"], &["limiter_failed", "it is down"]);
    assert_eq!(answer["error"]["retryable"], true, "{answer}");
    assert_eq!(door.bodies(), json!([acquire()]));

    let odd = Mock::new(|_| reply(200, &[], "{}"));
    assert_eq!(through(&odd, &served, "permit", json!({})).json()["ok"], false);
}

pub fn the_host_counts_permits_and_not_calls(kit: Kit) {
    let project = kit.installed(&limited(2));
    let host = project.up();
    for method in ["echo", "echo", "echo", "permit", "permit"] {
        host.call("specimen", method, json!({})).result();
    }
    assert_held(host.call("specimen?timeout=1s", "permit", json!({})));
}

/// The module waits for its permit until the deadline, unless the host knows that none can come in
/// time.
#[track_caller]
fn assert_held(response: Response) {
    let answer = response.json();
    assert!(
        matches!(answer["error"]["code"].as_str(), Some("timeout" | "rate_limited")),
        "{answer}"
    );
}

pub fn fetch_takes_a_permit_for_each_request(kit: Kit) {
    // One server is both door and provider, so that its journal orders the permits and the
    // requests.
    let both = Mock::new(|seen| match &*seen.last().unwrap().path {
        "/old" => reply(302, &["location: /new"], ""),
        "/new" => reply(200, &[], "café"),
        _ => grant(seen),
    });
    let url = format!("{}/old", both.url);
    let fetched = through(&both, &kit.serve(&[]), "fetch", json!({"url": url})).result();
    assert_eq!(fetched, json!({"status": 200, "text": "café"}));
    let step = |seen: Seen| seen.body["op"].as_str().map_or(seen.path, String::from);
    let steps: Vec<_> = both.seen().into_iter().map(step).collect();
    assert_eq!(steps, ["acquire", "/old", "release", "acquire", "/new", "release"]);
}

pub fn fetch_reports_retry_after(kit: Kit) {
    let served = kit.serve(&[]);
    let in_an_hour = Timestamp::now() + SignedDuration::from_hours(1);
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&in_an_hour).unwrap();
    for (retry_after, ms) in [
        (Some("30"), 30_000..=30_000),
        (Some(&*date), 3_500_000..=3_600_000),
        (Some("soon"), 1000..=1000),
        (None, 1000..=1000),
    ] {
        let (door, provider) = (Mock::new(grant), busy_provider(retry_after));
        let fetched = through(&door, &served, "fetch", json!({"url": provider.url})).result();
        assert_eq!(fetched, json!({"status": 429, "text": "slow down"}));
        assert_eq!(provider.seen().len(), 1);

        let said = door.bodies();
        let reported = said[1]["retryAfterMs"].as_u64().unwrap();
        assert!(ms.contains(&reported), "{retry_after:?}: {said}");
        let throttle = json!({"op": "throttle", "retryAfterMs": reported});
        assert_eq!(said, json!([acquire(), throttle, release()]));
    }
}

pub fn without_a_door_retry_after_rides_the_answer(kit: Kit) {
    let (served, provider) = (kit.serve(&[]), busy_provider(Some("30")));
    let answer = served.client.ask("fetch", json!({"url": provider.url})).json();
    assert_eq!(answer["result"]["status"], 429);
    assert_eq!(answer["retryAfter"].as_f64(), Some(30.0), "{answer}");
}

pub fn the_host_holds_fetches_after_a_429(kit: Kit) {
    let (project, provider) = (kit.installed(&limited(100)), busy_provider(Some("3600")));
    let host = project.up();
    let params = json!({"url": provider.url});
    assert_eq!(host.call("specimen", "fetch", params.clone()).result()["status"], 429);
    assert_held(host.call("specimen?timeout=1s", "fetch", params));
    assert_eq!(provider.seen().len(), 1);
}
