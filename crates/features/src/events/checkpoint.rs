//! Where a poll or a webhook has got to. It moves only together with the receipts that it covers.

use lf_protocol::slots::queue::Swap;
use lf_protocol::slots::{KvAnswer, KvCall, KvOp, Store};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{EventError, stored};

const INSTALL: &str = "@lf/events";

#[derive(Default, Deserialize, Serialize)]
pub struct Progress {
    /// What the module last handed over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Box<RawValue>>,
    /// Deliveries whose events are in, and whose wakes are owed until they are sent again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwoken: Vec<String>,
}

/// A source's progress, to be changed in place.
pub struct Checkpoint {
    pub progress: Progress,
    key: String,
    stored: Option<String>,
}

impl Checkpoint {
    pub async fn read(store: &dyn Store, key: String) -> Result<Self, EventError> {
        let get = KvCall { install: INSTALL.into(), op: KvOp::Get { key: key.clone() } };
        let stored = match store.kv(get).await? {
            KvAnswer::Got(Some(value)) => Some(value.get().to_owned()),
            _ => None,
        };
        let progress = stored.as_deref().map(|text| stored::read(&key, text)).transpose()?;
        Ok(Self { progress: progress.unwrap_or_default(), key, stored })
    }

    /// An answer without a checkpoint leaves the last one standing.
    pub fn advance(&mut self, checkpoint: Option<Box<RawValue>>) {
        self.progress.checkpoint = checkpoint.or(self.progress.checkpoint.take());
    }

    /// The write that keeps the change, if there is one. It fails if another has come between.
    pub fn swap(self) -> Result<Option<Swap>, EventError> {
        let value = stored::write(&self.progress)?;
        if value.len() > KvOp::MAX_VALUE {
            let most = KvOp::MAX_VALUE;
            return Err(EventError::Store(format!("a checkpoint is larger than {most} bytes")));
        }
        let before = self.stored.clone().map_or_else(|| stored::write(&Progress::default()), Ok)?;
        let swap = Swap { install: INSTALL.into(), key: self.key, value, expected: self.stored };
        Ok(Some(swap).filter(|swap| swap.value != before))
    }
}
