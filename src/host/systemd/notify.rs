//! Sends to the manager's socket. `sd_notify::notify` would block the thread while that is full.

use std::ffi::OsString;
use std::io;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{AtomicBool, Ordering};

use sd_notify::NotifyState;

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
