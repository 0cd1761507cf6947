//! How checkpoints, and the records and ids of queue items, are written in the store.

use std::sync::Arc;

use lf_base::readable;
use lf_protocol::slots::queue::Swap;
use lf_protocol::slots::{InstallKv, KvClient, KvOp, Store};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::error::{EventError, Result};

/// The format version of receipts, deliveries, awaits, schedules and checkpoints. Version 2 adds
/// the records of arrivals. The others are still written as version 1, which older hosts read.
pub const VERSION: u32 = 2;
pub const INSTALL: &str = "@lf/events";

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    version: u32,
    is: T,
}

pub fn write(record: &impl Serialize) -> Result<String> {
    write_as(1, record)
}

/// Writes a record that only a host which knows arrivals can use.
pub fn write_by_edge(record: &impl Serialize) -> Result<String> {
    write_as(2, record)
}

fn write_as(version: u32, record: &impl Serialize) -> Result<String> {
    serde_json::to_string(&Versioned { version, is: record })
        .map_err(|error| EventError::Store(error.to_string()))
}

pub fn read<'a, T: Deserialize<'a>>(name: &str, text: &'a str) -> Result<T> {
    let damaged = |cause| EventError::Damaged { name: name.into(), cause };
    // The version is read first, since a record of another version may have any shape.
    match serde_json::from_str::<Versioned<Option<&RawValue>>>(text).map_err(damaged)? {
        Versioned { version: 1..=VERSION, is } => {
            serde_json::from_str(is.unwrap_or(RawValue::NULL).get()).map_err(damaged)
        }
        Versioned { version, .. } => {
            Err(EventError::Newer { name: name.into(), version, read: VERSION })
        }
    }
}

/// A unique name. It starts with the time, which keeps the store's index compact.
pub fn fresh_name() -> String {
    let random = rand::random::<u128>() >> 48;
    format!("{:012x}{random:020x}", jiff::Timestamp::now().as_millisecond())
}

/// A short, plain name that is the same for the same `parts`, whatever they hold.
pub fn name_for(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let hash = parts.into_iter().fold(Sha256::new(), |hash, part| {
        hash.chain_update((part.as_ref().len() as u64).to_be_bytes()).chain_update(part)
    });
    hex::encode(&hash.finalize()[..16])
}

#[derive(Default, Deserialize, Serialize)]
pub struct Progress {
    /// The last checkpoint that the module returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Box<RawValue>>,
}

/// How far a poll or a webhook has got. A checkpoint is committed with the receipts that it covers.
pub struct Checkpoint {
    pub progress: Progress,
    key: String,
    stored: Option<String>,
}

impl Checkpoint {
    pub async fn read(store: &Arc<dyn Store>, key: String) -> Result<Self> {
        let stored = InstallKv::new(Arc::clone(store), INSTALL).get(&key).await?;
        let stored = stored.map(|value| value.get().to_owned());
        // Starting again unasked could skip events or repeat them, so that is left to the operator.
        let progress = stored.as_deref().map(|text| read(&key, text)).transpose();
        let progress =
            progress.map_err(|error| EventError::Checkpoint(error.into(), key.clone()))?;
        Ok(Self { progress: progress.unwrap_or_default(), key, stored })
    }

    /// Deletes a checkpoint, readable or not, and says whether there was one.
    pub async fn delete(store: &Arc<dyn Store>, key: &str) -> Result<bool> {
        Ok(InstallKv::new(Arc::clone(store), INSTALL).delete(key).await?)
    }

    /// The write that stores the progress with the module's `next` checkpoint, or with its last if
    /// it returned none. `None` if nothing has changed. The write fails if another came first.
    pub fn advance(mut self, next: Option<Box<RawValue>>) -> Result<Option<Swap>> {
        // A checkpoint that is stored already stays usable, however deep it is.
        let last = self.progress.checkpoint.as_deref().map(RawValue::get);
        if let Some(next) = next.as_deref().filter(|next| Some(next.get()) != last) {
            let refuse = |why| EventError::Store(format!("a checkpoint {why}"));
            readable::check_depth(next).map_err(refuse)?;
        }
        self.progress.checkpoint = next.or(self.progress.checkpoint);
        let value = write(&self.progress)?;
        if value.len() > KvOp::MAX_VALUE {
            let max = KvOp::MAX_VALUE;
            return Err(EventError::Store(format!("a checkpoint is larger than {max} bytes")));
        }
        let before = self.stored.clone().map_or_else(|| write(&Progress::default()), Ok)?;
        let swap = Swap { install: INSTALL.into(), key: self.key, value, expected: self.stored };
        Ok(Some(swap).filter(|swap| swap.value != before))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_record_is_refused_by_its_version() {
        assert_eq!(read::<u8>("a", &write(&7).unwrap()).unwrap(), 7);
        let error = read::<u8>("a", r#"{"version":3,"other":[]}"#).unwrap_err();
        assert!(error.to_string().contains("events format version 3"), "{error}");
    }

    #[test]
    fn parts_do_not_run_together() {
        assert_ne!(name_for(["ab", "c"]), name_for(["a", "bc"]));
    }
}
