//! What `@lf/memory-limiter` does with limits that the contract leaves open.

use jiff::Timestamp;
use lf_protocol::slots::*;

use super::{Served, wait};
use crate::harness::{Project, assert_mentions};

both_ways! {
    absurd_numbers_still_limit,
    a_limit_that_means_nothing_is_refused,
}

fn in_process(case: fn(&dyn Limiter)) {
    let folder = Project::in_folder("empty");
    run(&*lf_memory_limiter::limiter(folder.path("")), case);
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
