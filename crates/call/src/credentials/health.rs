//! Counts each module's connections by their health, for the metrics.
//!
//! A count decrypts every connection, or asks a vault for each. So it is reused until this host
//! changes a connection, or until it is old enough to have missed another host's change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lf_api::connections::Health;
use lf_protocol::CallError;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::stored::Credentials;

const MAX_AGE: Duration = Duration::from_secs(60);

/// How many of one module's connections need someone's attention.
#[derive(Clone, Copy, Default)]
pub struct HealthCounts {
    pub refused: u64,
    pub damaged: u64,
}

pub struct HealthCounter {
    credentials: Arc<Credentials>,
    last: Mutex<Option<Count>>,
}

struct Count {
    /// [`Credentials::changes`] from before the connections were read.
    changes: u64,
    started: Instant,
    by_module: BTreeMap<String, HealthCounts>,
}

impl HealthCounter {
    pub fn new(credentials: &Arc<Credentials>) -> Self {
        Self { credentials: Arc::clone(credentials), last: Mutex::default() }
    }

    /// The counts of each module that has connections.
    pub async fn count(&self) -> Result<BTreeMap<String, HealthCounts>, CallError> {
        let (changes, started) = (self.credentials.changes(), Instant::now());
        if let Some(last) = &*self.last.lock()
            && last.changes == changes
            && last.started.elapsed() < MAX_AGE
        {
            return Ok(last.by_module.clone());
        }
        let mut by_module = BTreeMap::<_, HealthCounts>::new();
        for connection in self.credentials.list().await? {
            let counts = by_module.entry(connection.module).or_default();
            counts.refused += u64::from(matches!(connection.health, Health::Refused));
            counts.damaged += u64::from(matches!(connection.health, Health::Damaged));
        }
        *self.last.lock() = Some(Count { changes, started, by_module: by_module.clone() });
        Ok(by_module)
    }
}
