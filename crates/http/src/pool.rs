//! Idle connections to one server.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::Connection;

/// Shorter than any common server's keep-alive (gunicorn 2 s, Node 5 s). A request that crosses
/// the server's close cannot be told from one that it ran, so we must always be first to let go.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pool(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    /// Each with its expiry, soonest first.
    connections: VecDeque<(Instant, Connection)>,
    /// Runs only while there is something to expire.
    sweeper: Option<AbortOnDropHandle<()>>,
}

impl Pool {
    /// The most recently used connection, so that those a burst left behind can expire.
    pub fn take(&self) -> Option<Connection> {
        let mut idle = self.0.lock();
        let now = Instant::now();
        std::iter::from_fn(|| idle.connections.pop_back()).find_map(|(expiry, mut connection)| {
            (now < expiry && connection.is_usable()).then_some(connection)
        })
    }

    pub fn put(self: &Arc<Self>, connection: Connection) {
        if connection.is_open() {
            let mut idle = self.0.lock();
            idle.connections.push_back((Instant::now() + IDLE_TIMEOUT, connection));
            idle.sweeper.get_or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(sweep(Arc::downgrade(self))))
            });
        }
    }

    pub fn clear(&self) {
        *self.0.lock() = Idle::default();
    }

    /// Closes what has expired, and says when to look again.
    fn expire(&self) -> Option<Instant> {
        let mut idle = self.0.lock();
        let now = Instant::now();
        idle.connections.retain(|(expiry, _)| now < *expiry);
        let next = idle.connections.front().map(|(expiry, _)| *expiry);
        if next.is_none() {
            *idle = Idle::default();
        }
        next
    }
}

async fn sweep(pool: Weak<Pool>) {
    while let Some(next) = pool.upgrade().and_then(|pool| pool.expire()) {
        sleep_until(next).await;
    }
}
