//! Opens connections to one server, and keeps the idle ones for reuse.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::connect::Connector;
use crate::connection::{Connection, ExchangeError, Reply};

/// Shorter than any common server's keep-alive (gunicorn 2 s, Node 5 s). A request that crosses
/// the server's close cannot be told from one that the server ran, so the client must close first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Pool {
    connector: Connector,
    idle: Arc<Mutex<Idle>>,
}

#[derive(Default)]
struct Idle {
    /// Each connection with its expiry, soonest first.
    connections: VecDeque<(Instant, Connection)>,
    /// Runs only while there is a connection to expire.
    sweeper: Option<AbortOnDropHandle<()>>,
}

impl Pool {
    pub fn new(connector: Connector) -> Self {
        Self { connector, idle: Arc::default() }
    }

    /// An idle connection, or else a new one.
    pub async fn connect(&self) -> io::Result<Connection> {
        match self.take() {
            Some(connection) => Ok(connection),
            // Boxed: a TLS handshake's state would otherwise be part of every call's future.
            None => Box::pin(self.open()).await,
        }
    }

    pub async fn open(&self) -> io::Result<Connection> {
        Connection::new(self.connector.connect().await?).await
    }

    /// Sends `request`, and keeps the connection for reuse if it is still open.
    pub async fn exchange(
        &self,
        mut connection: Connection,
        request: http::Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Reply, ExchangeError> {
        let reply = connection.exchange(request, limit).await?;
        if connection.is_open() {
            let mut idle = self.idle.lock();
            idle.connections.push_back((Instant::now() + IDLE_TIMEOUT, connection));
            idle.sweeper.get_or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(sweep(Arc::downgrade(&self.idle))))
            });
        }
        Ok(reply)
    }

    pub fn clear(&self) {
        *self.idle.lock() = Idle::default();
    }

    /// Takes the most recently used connection, so that those left by a burst can expire.
    fn take(&self) -> Option<Connection> {
        let mut idle = self.idle.lock();
        let now = Instant::now();
        std::iter::from_fn(|| idle.connections.pop_back()).find_map(|(expiry, mut connection)| {
            (now < expiry && connection.is_usable()).then_some(connection)
        })
    }
}

impl Idle {
    /// Closes the connections that have expired, and returns the next expiry.
    fn expire(&mut self) -> Option<Instant> {
        let now = Instant::now();
        self.connections.retain(|(expiry, _)| now < *expiry);
        let next = self.connections.front().map(|(expiry, _)| *expiry);
        if next.is_none() {
            *self = Self::default();
        }
        next
    }
}

async fn sweep(idle: Weak<Mutex<Idle>>) {
    while let Some(next) = idle.upgrade().and_then(|idle| idle.lock().expire()) {
        sleep_until(next).await;
    }
}
