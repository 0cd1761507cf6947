//! The checks of the `wake` slot. Whether a worker starts cannot be seen from here.

use jiff::{SignedDuration, Timestamp};
use lf_protocol::slots::{FIRE_EVENT, WAKE_AWAIT, WakeAt};
use serde_json::{Value, json};

use super::probe::{Case, Probe, cases};
use crate::report::CheckResult;

pub const CASES: &[Case] = cases! {
    "wake-now": now, "it takes each kind of work, and a repeat";
    "wake-at": at, "it takes a time to come, and one that has just passed";
};

async fn now(probe: &Probe<'_>) -> CheckResult<()> {
    for kind in [FIRE_EVENT, WAKE_AWAIT, FIRE_EVENT] {
        probe.expect("wake.now", json!({"kind": kind}), Value::Null).await?;
    }
    Ok(())
}

async fn at(probe: &Probe<'_>) -> CheckResult<()> {
    for seconds in [60, -1] {
        let at = Timestamp::now() + SignedDuration::from_secs(seconds);
        probe.expect("wake.at", json!(WakeAt { kind: FIRE_EVENT.into(), at }), Value::Null).await?;
    }
    Ok(())
}
