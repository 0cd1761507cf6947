//! Keeps a running host in step with its folders: it restores lost sockets, and finds lost state.

use std::time::Duration;

use lf_base::Backoff;
use tokio::time::sleep;

use crate::host::{FolderWatch, Host};
use crate::server::Server;

/// No event announces that a socket which could not be bound can be now.
const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(4));

/// Returns only when the host has lost its state and must stop, with the reason.
pub async fn run(host: &Host, server: &mut Server) -> anyhow::Error {
    let (mut watch, mut failures) = (FolderWatch::new(), 0);
    loop {
        // This comes first, since the sockets of a host without its lock may be another host's.
        if let Err(lost) = host.state_files.check(&mut watch).await {
            return lost;
        }
        match restore_sockets(host, server, &mut watch, failures > 0) {
            Ok(()) => {
                failures = 0;
                watch.changed().await;
            }
            Err(error) => {
                failures += 1;
                if failures == 1 {
                    tracing::error!("cannot restore the sockets yet: {error:#}");
                }
                sleep(RETRY_BACKOFF.delay(failures)).await;
            }
        }
    }
}

fn restore_sockets(
    host: &Host,
    server: &mut Server,
    watch: &mut FolderWatch,
    is_retry: bool,
) -> anyhow::Result<()> {
    let sockets = &host.addresses.sockets;
    sockets.watch(watch)?;
    for module in host.services.supervisor.modules() {
        module.view().serving.iter().for_each(|instance| instance.report_if_socket_lost());
    }
    let is_lost = !sockets.has_control();
    if is_lost {
        server.bind_control()?;
        let socket = sockets.control_path();
        tracing::warn!("the control socket was lost; listening again at {}", socket.display());
    }
    if is_lost || is_retry { host.addresses.write_record() } else { Ok(()) }
}
