//! Notices a copy that lives but has stopped answering, or has outgrown its memory.
//!
//! A single-threaded module cannot answer a probe while it works on a call. So a failed probe
//! counts only if no call can explain it: the copy was idle throughout, or is already suspect
//! because its oldest call has timed out or an earlier probe has failed.

use std::future::pending;
use std::time::Duration;

use lf_base::size;
use lf_config::Health;
use lf_protocol::display_duration;
use tokio::time::{sleep, timeout};

use super::{Handshake, Instance};
use crate::sys;

/// No event announces growth, so a copy with a cap is weighed this often.
const WEIGH_EVERY: Duration = Duration::from_secs(1);

/// Returns, with the reason, once `failures` probes in a row have failed.
pub async fn until_silent(
    instance: &Instance,
    health: Option<Health>,
    handshake: &dyn Handshake,
) -> String {
    let Some(health) = health else { return pending().await };
    let mut failures = 0;
    let mut last = instance.traffic.activity();
    loop {
        sleep(health.every).await;
        let before = instance.traffic.activity();
        if std::mem::replace(&mut last, before).answered != before.answered {
            failures = 0;
        }
        let suspect = failures > 0 || before.stalled;
        if before.in_flight > 0 && !suspect {
            continue;
        }
        let silent = |_| {
            anyhow::anyhow!("did not answer `manifest` within {}", display_duration(health.timeout))
        };
        let probed =
            timeout(health.timeout, handshake.probe(instance)).await.map_err(silent).flatten();
        let after = instance.traffic.activity();
        match probed {
            Ok(()) => {
                instance.traffic.note_answer();
                failures = 0;
            }
            Err(_)
                if after.answered != before.answered
                    || (after.started != before.started && !suspect) => {}
            Err(error) if failures + 1 < health.failures => {
                tracing::debug!(module = instance.spec.name, "failed a health probe: it {error:#}");
                failures += 1;
            }
            Err(error) => {
                let why =
                    format!("failed {} health probes in a row: it {error:#}", health.failures);
                return instance.mask.text(&why).into_owned();
            }
        }
    }
}

/// Returns, with the reason, once the process and its descendants hold more than `cap` bytes.
pub async fn until_too_large(pid: Option<u32>, cap: Option<u64>) -> String {
    let Some((pid, cap)) = pid.zip(cap) else { return pending().await };
    loop {
        sleep(WEIGH_EVERY).await;
        let resident = tokio::task::spawn_blocking(move || sys::resident_bytes(vec![pid])).await;
        if let Some(resident) = resident.ok().flatten().filter(|&resident| resident > cap) {
            let (resident, cap) = (size::display(resident), size::display(cap));
            return format!("held {resident} of memory, past its cap of {cap} (resources.memory)");
        }
    }
}
