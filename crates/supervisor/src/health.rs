//! Notices an instance that runs but has stopped answering, or has outgrown its memory cap.
//!
//! A single-threaded process cannot answer a probe while it works on a call. So a failed probe
//! counts only if no call can explain it: the instance was idle throughout, or is already suspect
//! because its oldest call has run for the whole call timeout or an earlier probe has failed.

use std::future::pending;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lf_base::size;
use lf_config::Health;
use tokio::time::sleep;

use crate::process::Process;
use crate::service::Service;
use crate::sys;

/// No event announces that a process has grown, so one with a cap is polled.
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Returns, with the reason, once `health.failures` probes in a row have failed.
pub async fn until_unresponsive<S: Service>(
    name: &str,
    instance: &S::Instance,
    health: Option<Health>,
) -> String {
    let Some(health) = health else { return pending().await };
    let traffic = S::traffic(instance);
    let mut failures = 0;
    let counts = || (traffic.started.load(Relaxed), traffic.answered.load(Relaxed));
    let mut last_answered = traffic.answered.load(Relaxed);
    loop {
        sleep(health.every).await;
        let (started, answered) = counts();
        if std::mem::replace(&mut last_answered, answered) != answered {
            failures = 0;
        }
        let suspect = failures > 0 || traffic.stalled.load(Relaxed);
        if traffic.in_flight() > 0 && !suspect {
            continue;
        }
        // Boxed, so that an idle instance does not carry the state of a probe.
        let probed = Box::pin(S::probe(instance, health.timeout)).await;
        let (started_after, answered_after) = counts();
        let was_busy = answered_after != answered || (started_after != started && !suspect);
        match probed {
            Ok(()) => {
                traffic.note_answer();
                failures = 0;
            }
            Err(_) if was_busy => {}
            Err(error) if failures + 1 < health.failures => {
                tracing::debug!(module = name, "failed a health probe: it {error:#}");
                failures += 1;
            }
            Err(error) => {
                return format!("failed {} health probes in a row: it {error:#}", health.failures);
            }
        }
    }
}

/// Returns, with the reason, once the process and its descendants hold more than `cap` bytes.
pub async fn until_too_large(process: Option<&Process>, cap: Option<u64>) -> String {
    let Some((process, cap)) = process.zip(cap) else { return pending().await };
    loop {
        sleep(MEMORY_CHECK_INTERVAL).await;
        let roots = process.tree().roots();
        let resident = tokio::task::spawn_blocking(move || sys::resident_bytes(roots)).await;
        if let Some(resident) = resident.ok().flatten().filter(|&resident| resident > cap) {
            let (resident, cap) = (size::display(resident), size::display(cap));
            return format!("held {resident} of memory, past its cap of {cap} (resources.memory)");
        }
    }
}
