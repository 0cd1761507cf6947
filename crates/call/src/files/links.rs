//! Tokens that stand for a file for a while. They are in the store, so any host can honour one.

use std::time::Duration;

use jiff::Timestamp;
use lf_base::{Secret, json};
use lf_protocol::methods::FileRef;
use lf_protocol::slots::queue::{Commit, ItemState, ListItems, Push};
use lf_protocol::{CallError, code};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::FileStore;

/// What a token follows in a URL.
pub const BLOB_PREFIX: &str = "/api/files/blob/";
/// Its items are born settled, and so are swept with old receipts.
const QUEUE: &str = "links";
pub const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Link {
    version: u32,
    expires: Timestamp,
    file: FileRef,
}

impl FileStore {
    /// The path of a new link to `file`.
    pub async fn link(&self, file: FileRef, life: Duration) -> Result<String, CallError> {
        let expires = Timestamp::now().checked_add(life).unwrap_or(Timestamp::MAX);
        let (token, body) =
            (Secret::random(), json::raw(&Link { version: VERSION, expires, file }));
        let link = Push {
            id: item_id(token.expose()),
            queue: QUEUE.into(),
            body: body.get().into(),
            state: ItemState::Done,
            key: None,
        };
        self.slots.store.commit(Commit { pushes: vec![link], ..Commit::default() }).await?;
        Ok(format!("{BLOB_PREFIX}{}", token.expose()))
    }

    /// The file that a token stands for, if it still does.
    pub async fn redeem(&self, token: &str) -> Result<Option<FileRef>, CallError> {
        let list = ListItems { id: Some(item_id(token)), max: 1, ..ListItems::default() };
        let Some(item) = self.slots.store.list(list).await?.pop() else { return Ok(None) };
        let link = serde_json::from_str::<Link>(&item.body).ok().filter(|it| it.version == VERSION);
        let link = link.ok_or_else(|| {
            CallError::new(
                code::MODULE_ERROR,
                format!("a file link is not of format version {VERSION}; upgrade lf"),
            )
        })?;
        Ok(Some(link.file).filter(|_| Timestamp::now() < link.expires))
    }
}

/// A digest, so that neither the store nor the time of a lookup gives a token away.
fn item_id(token: &str) -> String {
    format!("lnk_{}", hex::encode(Sha256::digest(token)))
}
