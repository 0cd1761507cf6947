//! The limiter's contract.

use jiff::{SignedDuration, Timestamp};
use lf_protocol::slots::*;

use super::{Served, wait};
use crate::harness::{Project, assert_mentions, at_once, eventually};

both_ways! {
    a_window_counts_cost_and_a_release_gives_none_back,
    a_window_rolls_on,
    a_refusal_counts_in_no_bucket,
    a_bucket_named_twice_counts_once,
    a_release_frees_one_place_once,
    a_permit_lapses,
    a_throttle_closes_one_caller_and_never_shortens,
    concurrent_callers_get_exactly_the_limit,
    absurd_numbers_still_limit,
    a_limit_that_means_nothing_is_refused,
}

fn in_process(case: fn(&dyn Limiter)) {
    run(&*lf_memory_limiter::limiter(), case);
}

fn over_a_socket(case: fn(&dyn Limiter)) {
    let folder = Project::in_folder("empty");
    run(&Served::start(&folder, "@lf/memory-limiter", "a"), case);
}

fn run(limiter: &dyn Limiter, case: fn(&dyn Limiter)) {
    wait(limiter.open(Settings::new())).unwrap();
    case(limiter);
}

const HOUR: u64 = 3_600_000;

fn window(key: &str, calls: u64, per_ms: u64) -> Bucket {
    Bucket { key: key.into(), calls: Some(calls), per_ms: Some(per_ms), concurrent: None }
}

fn at_most(key: &str, concurrent: u64) -> Bucket {
    Bucket { key: key.into(), concurrent: Some(concurrent), ..Bucket::default() }
}

fn ask(cost: u64, limits: &[Bucket]) -> Acquire {
    Acquire { key: "crm".into(), cost, limits: limits.into(), hold_ms: 2 * HOUR }
}

fn acquire(limiter: &dyn Limiter, request: &Acquire) -> Result<String, Timestamp> {
    match wait(limiter.acquire(request.clone())).unwrap() {
        Grant::Granted { permit } => Ok(permit),
        Grant::Denied { retry_at } => Err(retry_at),
    }
}

/// How long a refusal says to wait, to the nearest hour.
fn hours(outcome: Result<String, Timestamp>) -> f64 {
    (outcome.unwrap_err().duration_since(Timestamp::now()).as_secs_f64() / 3600.0).round()
}

fn release(limiter: &dyn Limiter, permit: &str) {
    wait(limiter.release(Release { permit: permit.into() })).unwrap();
}

/// Takes the only place, and checks that the next is granted, but only `millis` later.
fn reopens_after(limiter: &dyn Limiter, request: &Acquire, millis: i64) {
    let start = Timestamp::now();
    acquire(limiter, request).unwrap();
    eventually("there is room again", || acquire(limiter, request).is_ok());
    assert!(Timestamp::now().duration_since(start) >= SignedDuration::from_millis(millis));
}

fn a_window_counts_cost_and_a_release_gives_none_back(limiter: &dyn Limiter) {
    let of = |cost| acquire(limiter, &ask(cost, &[window("w", 5, HOUR)]));
    release(limiter, &of(3).unwrap());
    wait(limiter.open(Settings::new())).unwrap();
    assert_eq!(hours(of(3)), 1.0);
    of(2).unwrap();
    assert_eq!(hours(of(1)), 1.0);
}

fn a_window_rolls_on(limiter: &dyn Limiter) {
    reopens_after(limiter, &ask(1, &[window("w", 1, 100)]), 100);
}

fn a_refusal_counts_in_no_bucket(limiter: &dyn Limiter) {
    let full = [window("hour", 1, HOUR), window("day", 1, 24 * HOUR)];
    let spare = [window("w", 1, HOUR), at_most("c", 1)];
    acquire(limiter, &ask(1, &full)).unwrap();
    assert_eq!(hours(acquire(limiter, &ask(1, &[spare.clone(), full].concat()))), 24.0);
    acquire(limiter, &ask(1, &spare)).unwrap();
}

fn a_bucket_named_twice_counts_once(limiter: &dyn Limiter) {
    let request = ask(1, &[window("b", 2, 3 * HOUR), window("b", 2, HOUR), at_most("b", 2)]);
    acquire(limiter, &request).unwrap();
    acquire(limiter, &request).unwrap();
    assert_eq!(hours(acquire(limiter, &request)), 3.0);
}

fn a_release_frees_one_place_once(limiter: &dyn Limiter) {
    let next = || acquire(limiter, &ask(9, &[at_most("c", 2)]));
    let first = next().unwrap();
    next().unwrap();
    release(limiter, "unknown");
    assert_eq!(hours(next()), 2.0);
    release(limiter, &first);
    next().unwrap();
    release(limiter, &first);
    assert_eq!(hours(next()), 2.0);
}

fn a_permit_lapses(limiter: &dyn Limiter) {
    reopens_after(limiter, &Acquire { hold_ms: 100, ..ask(1, &[at_most("c", 1)]) }, 100);
}

fn a_throttle_closes_one_caller_and_never_shortens(limiter: &dyn Limiter) {
    for (key, hours) in [("crm", 1), ("crm", 3), ("crm", 2), ("crm", -1), ("mail", -1)] {
        let until = Timestamp::now() + SignedDuration::from_hours(hours);
        wait(limiter.throttle(Throttle { key: key.into(), until })).unwrap();
    }
    assert_eq!(hours(acquire(limiter, &ask(1, &[]))), 3.0);
    acquire(limiter, &Acquire { key: "mail".into(), ..ask(1, &[at_most("crm", 1)]) }).unwrap();
}

fn concurrent_callers_get_exactly_the_limit(limiter: &dyn Limiter) {
    let outcomes = at_once(64, |_| acquire(limiter, &ask(1, &[window("w", 20, HOUR)])));
    assert_eq!(outcomes.iter().flatten().count(), 20);
}

fn absurd_numbers_still_limit(limiter: &dyn Limiter) {
    for (key, calls) in [("few", 3), ("many", u64::MAX)] {
        let request =
            Acquire { hold_ms: u64::MAX, ..ask(u64::MAX, &[window(key, calls, u64::MAX)]) };
        acquire(limiter, &request).unwrap();
        assert!(hours(acquire(limiter, &request)) > 1e6);
    }
}

fn a_limit_that_means_nothing_is_refused(limiter: &dyn Limiter) {
    let half = Bucket { per_ms: None, ..window("b", 1, 1) };
    for bad in [window("b", 0, HOUR), window("b", 1, 0), at_most("b", 0), half] {
        let error = wait(limiter.acquire(ask(1, &[at_most("fine", 1), bad]))).unwrap_err();
        assert_mentions(error, &["bad_request: limiter.acquire: limits[1]: "]);
    }
}
