//! Tells the manager the state of the host, whenever that changes.
//!
//! Nothing is queued: each message gives the current state, so a manager that reads slowly misses
//! only stale states.

use std::collections::BTreeMap;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lf_api::status::State;
use lf_call::modules::Supervisor;
use sd_notify::NotifyState::{self, Ready, Reloading, Status};
use tokio::sync::{SetOnce, watch};

use super::notify::Notifier;
use crate::host::reload::ReloadCounts;

/// The most modules that are named for one unhealthy state, to keep the status to a line.
const MAX_NAMES: usize = 3;

/// Never returns.
pub async fn follow(
    notifier: &Notifier,
    supervisor: &Supervisor,
    mut reloads: watch::Receiver<ReloadCounts>,
    started: &SetOnce<()>,
) {
    let (mut sent_status, mut sent_ready) = (String::new(), false);
    // `None` until the first READY=1, before which a reload is part of the start.
    let mut sent_reloads = None;
    loop {
        // Subscribe before reading any state, so that no change is missed.
        let mut changes: FuturesUnordered<_> =
            supervisor.modules().iter().map(|module| module.next_change()).collect();
        let (counts, is_started) = (*reloads.borrow_and_update(), started.initialized());
        let is_reloading = counts.ended < counts.begun;
        let status = match (is_started, is_reloading) {
            (false, _) => format!("Starting: {}", count_by_state(supervisor)),
            (true, true) => "Reloading".into(),
            (true, false) => format!("Running: {}", count_by_state(supervisor)),
        };

        if sent_reloads.is_some_and(|sent| sent < counts.begun) {
            (sent_ready, sent_reloads) = (false, Some(counts.begun));
            let mut states = vec![Reloading];
            states.extend(NotifyState::monotonic_usec_now());
            notifier.send(&states).await;
        }
        if is_started && !is_reloading && !sent_ready {
            (sent_ready, sent_reloads) = (true, Some(counts.begun));
            notifier.send(&[Ready, Status(&status)]).await;
        } else if status != sent_status {
            notifier.send(&[Status(&status)]).await;
        }
        sent_status = status;

        tokio::select! {
            Some(()) = changes.next() => {}
            Ok(()) = reloads.changed() => {}
            _ = started.wait(), if !is_started => {}
        }
    }
}

/// Such as `1 failed (shop), 2 ready`.
fn count_by_state(supervisor: &Supervisor) -> String {
    let modules = supervisor.modules();
    let mut by_state = BTreeMap::<_, Vec<_>>::new();
    for module in &modules {
        let state = module.view().state;
        let is_healthy = matches!(state, State::Ready | State::Idle);
        by_state.entry((is_healthy, state.to_string())).or_default().push(module.name());
    }
    let part = |((is_healthy, state), names): ((bool, String), Vec<&str>)| match names.len() {
        count if is_healthy || count > MAX_NAMES => format!("{count} {state}"),
        count => format!("{count} {state} ({})", names.join(", ")),
    };
    let parts: Vec<_> = by_state.into_iter().map(part).collect();
    if parts.is_empty() { "no modules".into() } else { parts.join(", ") }
}
