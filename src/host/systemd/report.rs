//! Tells the manager where the host stands, whenever that changes.
//!
//! Nothing is queued: each message closes the gap between what was last said and what is true, so
//! a manager that reads slowly misses only what has since gone stale.

use std::collections::BTreeMap;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lf_api::status::State;
use sd_notify::NotifyState::{self, Ready, Reloading, Status, Stopping};
use tokio::sync::SetOnce;

use super::Notifier;
use crate::host::Host;

/// Named for each state of trouble, to keep the status to a line.
const MOST_NAMES: usize = 3;

pub async fn until_stopping(notifier: &Notifier, host: &Host, started: &SetOnce<()>) {
    tokio::select! {
        biased;
        () = host.closing() => {}
        () = follow(notifier, host, started) => {}
    }
    notifier.send(&[Stopping, Status("Shutting down")]).await;
}

async fn follow(notifier: &Notifier, host: &Host, started: &SetOnce<()>) {
    let mut reloads = host.reloads();
    let (mut said_status, mut said_ready) = (String::new(), false);
    // `None` until the first READY=1, before which a reload is part of the start.
    let mut said_reloads = None;
    loop {
        // Subscribed before anything is read, so that no change falls between the two.
        let mut changes: FuturesUnordered<_> =
            host.supervisor.modules().iter().map(|module| module.next_change()).collect();
        let (now, is_started) = (*reloads.borrow_and_update(), started.initialized());
        let is_reloading = now.ended < now.begun;
        let status = match (is_started, is_reloading) {
            (false, _) => format!("Starting: {}", census(host)),
            (true, true) => "Reloading".into(),
            (true, false) => format!("Running: {}", census(host)),
        };

        if said_reloads.is_some_and(|said| said < now.begun) {
            (said_ready, said_reloads) = (false, Some(now.begun));
            let mut states = vec![Reloading];
            states.extend(NotifyState::monotonic_usec_now());
            notifier.send(&states).await;
        }
        if is_started && !is_reloading && !said_ready {
            (said_ready, said_reloads) = (true, Some(now.begun));
            notifier.send(&[Ready, Status(&status)]).await;
        } else if status != said_status {
            notifier.send(&[Status(&status)]).await;
        }
        said_status = status;

        tokio::select! {
            Some(()) = changes.next() => {}
            Ok(()) = reloads.changed() => {}
            _ = started.wait(), if !is_started => {}
        }
    }
}

/// Such as `1 failed (shop), 2 ready`.
fn census(host: &Host) -> String {
    let modules = host.status().modules;
    let mut by_state = BTreeMap::<_, Vec<_>>::new();
    for module in &modules {
        let is_well = matches!(module.state, State::Ready | State::Idle);
        by_state.entry((is_well, module.state.to_string())).or_default().push(&*module.name);
    }
    let part = |((is_well, state), names): ((bool, String), Vec<&str>)| match names.len() {
        count if is_well || count > MOST_NAMES => format!("{count} {state}"),
        count => format!("{count} {state} ({})", names.join(", ")),
    };
    let parts: Vec<_> = by_state.into_iter().map(part).collect();
    if parts.is_empty() { "no modules".into() } else { parts.join(", ") }
}
