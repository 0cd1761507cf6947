//! Feeds the manager's watchdog, for as long as the host answers as it would a client.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use http::{Method, Uri};
use lf_http::Endpoint;
use lf_protocol::Address;
use sd_notify::NotifyState;
use tokio::time::{sleep, timeout};

use super::notify::Notifier;

const MAX_ANSWER_SIZE: usize = 1024;

/// The manager ends a host that is silent for `limit`, which leaves room for one failed round.
pub async fn feed(notifier: Arc<Notifier>, control_socket: PathBuf, limit: Duration) {
    let mut was_fed = true;
    loop {
        let answer = timeout(limit / 3, check_health(&control_socket)).await;
        let answer = answer.unwrap_or_else(|_| Err(anyhow!("no answer in time")));
        match &answer {
            Ok(()) => notifier.send(&[NotifyState::Watchdog]).await,
            Err(error) if was_fed => {
                let socket = control_socket.display();
                tracing::error!("not feeding the watchdog until {socket} answers: {error:#}");
            }
            Err(_) => {}
        }
        was_fed = answer.is_ok();
        sleep(limit / 4).await;
    }
}

/// Uses a new connection, since a kept one would not show that the listener still accepts.
async fn check_health(control_socket: &Path) -> anyhow::Result<()> {
    let endpoint = Endpoint::new(Address::unix(control_socket.to_owned()), None)?;
    let request = endpoint.request(Method::GET, Uri::from_static("/healthz"), Bytes::new());
    let reply = endpoint.exchange(endpoint.connect().await?, request, MAX_ANSWER_SIZE).await?;
    ensure!(reply.status.is_success(), "it answered {}", reply.status);
    Ok(())
}
