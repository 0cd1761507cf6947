//! How far a poll or a webhook has got. A checkpoint is committed with the receipts that it covers.

use std::sync::Arc;

use lf_protocol::slots::queue::Swap;
use lf_protocol::slots::{InstallKv, KvClient, KvOp, Store};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::stored;
use crate::error::EventError;

const INSTALL: &str = "@lf/events";

#[derive(Default, Deserialize, Serialize)]
pub struct Progress {
    /// The last checkpoint that the module returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Box<RawValue>>,
    /// The deliveries whose events are committed, and whose wakes wait for the provider's resend.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwoken: Vec<String>,
}

pub struct Checkpoint {
    pub progress: Progress,
    key: String,
    stored: Option<String>,
}

impl Checkpoint {
    pub async fn read(store: &Arc<dyn Store>, key: String) -> Result<Self, EventError> {
        let stored = InstallKv::new(Arc::clone(store), INSTALL).get(&key).await?;
        let stored = stored.map(|value| value.get().to_owned());
        let progress = stored.as_deref().map(|text| stored::read(&key, text)).transpose()?;
        Ok(Self { progress: progress.unwrap_or_default(), key, stored })
    }

    /// The write that stores the progress with the module's `next` checkpoint, or with its last if
    /// it returned none. `None` if nothing has changed. The write fails if another came first.
    pub fn advance(mut self, next: Option<Box<RawValue>>) -> Result<Option<Swap>, EventError> {
        self.progress.checkpoint = next.or(self.progress.checkpoint);
        let value = stored::write(&self.progress)?;
        if value.len() > KvOp::MAX_VALUE {
            let max = KvOp::MAX_VALUE;
            return Err(EventError::Store(format!("a checkpoint is larger than {max} bytes")));
        }
        let before = self.stored.clone().map_or_else(|| stored::write(&Progress::default()), Ok)?;
        let swap = Swap { install: INSTALL.into(), key: self.key, value, expected: self.stored };
        Ok(Some(swap).filter(|swap| swap.value != before))
    }
}
