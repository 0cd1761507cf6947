//! Sends to the manager's socket. `sd_notify::notify` would block the thread while that is full.

use std::ffi::OsString;
use std::io;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use http::{Method, Uri};
use lf_http::Endpoint;
use lf_protocol::Address;
use sd_notify::NotifyState;
use tokio::time::{sleep, timeout};

use crate::host::addresses::Addresses;

const MAX_ANSWER_SIZE: usize = 1024;

pub struct Notifier {
    socket: OsString,
    is_failing: AtomicBool,
}

impl Notifier {
    pub fn new(socket: OsString) -> Self {
        Self { socket, is_failing: AtomicBool::new(false) }
    }

    /// Sends `states` as one message, once there is room. A run of failures is logged once.
    pub async fn send(&self, states: &[NotifyState<'_>]) {
        let message: String = states.iter().map(|state| format!("{state}\n")).collect();
        let sent = async { self.connect()?.send(message.as_bytes()).await }.await;
        let was_failing = self.is_failing.swap(sent.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (sent, was_failing) {
            let socket = self.socket.display();
            tracing::warn!("cannot notify the service manager at {socket}: {error}");
        }
    }

    /// Changes how long the manager waits for each feeding, and starts that time anew.
    pub async fn set_watchdog(&self, limit: Duration) {
        self.send(&[NotifyState::Custom(&format!("WATCHDOG_USEC={}", limit.as_micros()))]).await;
    }

    /// Connects anew for each message, since a manager that restarts may bind its socket again.
    fn connect(&self) -> io::Result<tokio::net::UnixDatagram> {
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        socket.connect_addr(&self.address()?)?;
        tokio::net::UnixDatagram::from_std(socket)
    }

    fn address(&self) -> io::Result<SocketAddr> {
        #[cfg(target_os = "linux")]
        if let Some(name) = self.socket.as_encoded_bytes().strip_prefix(b"@") {
            use std::os::linux::net::SocketAddrExt;
            return SocketAddr::from_abstract_name(name);
        }
        SocketAddr::from_pathname(&self.socket)
    }
}

/// Feeds the manager's watchdog, for as long as the host answers as it would a client.
/// The manager ends a host that is silent for `limit`, which leaves room for one failed round.
pub async fn feed_watchdog(notifier: Arc<Notifier>, addresses: Arc<Addresses>, limit: Duration) {
    let mut was_fed = true;
    loop {
        let control_socket = addresses.control_socket();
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
