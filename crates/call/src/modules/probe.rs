//! Asks a running instance for its `manifest`, as a sign of life.

use std::time::Duration;

use anyhow::anyhow;
use lf_config::Source;
use lf_protocol::display_duration;
use tokio::time::timeout;

use super::instance::Instance;
use super::request::{ask_manifest, masked};

/// How long, and how often, an instance that has hung up on a call is probed.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_RECOVERY_PROBES: usize = 3;

pub async fn probe(instance: &Instance, limit: Duration) -> anyhow::Result<()> {
    let Instance { endpoint, mask, .. } = instance;
    let answer = async {
        match endpoint.connect().await {
            Ok(connection) => ask_manifest(endpoint, connection, mask).await.map(drop),
            // Unless the process has died, the fault is the host's, such as too many open files.
            Err(error) => {
                instance.report_if_dead(&error);
                Ok(())
            }
        }
    };
    let late = |_| anyhow!("did not answer `manifest` within {}", display_duration(limit));
    timeout(limit, answer).await.map_err(late)?.map_err(|error| masked(error, mask))
}

/// Returns once a process that has hung up on a call answers again or no longer listens.
///
/// A dying process closes its sockets one by one. Without this wait, a retry or the next call could
/// reach a socket that is still open, and then fail as a call that may have taken effect.
pub async fn await_recovery_or_exit(instance: &Instance) {
    let Instance { spec, endpoint, mask, .. } = instance;
    let probes = async {
        endpoint.disconnect();
        for _ in 0..MAX_RECOVERY_PROBES {
            let Ok(connection) = endpoint.connect().await else { return };
            if ask_manifest(endpoint, connection, mask).await.is_ok() {
                return;
            }
        }
    };
    if matches!(spec.source, Source::Local(_)) {
        let _ = timeout(RECOVERY_TIMEOUT, probes).await;
    }
}
