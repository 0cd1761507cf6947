//! The files that the host keeps, and the short-lived links by which modules fetch any file.
//!
//! Links are in the store, so any host that shares the store can serve them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use lf_base::{Secret, json};
use lf_protocol::methods::FileRef;
use lf_protocol::slots::queue::{Commit, ItemState, ListItems, Push};
use lf_protocol::slots::{OpenFile, OwnsFile, PutFile, base_name};
use lf_protocol::{CallError, code};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::slots::Slots;

pub const ANY_TYPE: &str = "application/octet-stream";
/// A link's path is this and its token.
pub const BLOB_PREFIX: &str = "/api/files/blob/";
pub const LINK_VERSION: u32 = 1;
/// Links are pushed as items that are already done, so that they are swept with old receipts.
const LINK_QUEUE: &str = "links";

#[derive(Deserialize, Serialize)]
struct Link {
    version: u32,
    expires: Timestamp,
    file: FileRef,
}

pub struct FileStore(pub Arc<Slots>);

impl FileStore {
    pub async fn put(&self, name: &str, mime: &str, bytes: Bytes) -> Result<FileRef, CallError> {
        let (name, content_type) = (base_name(name).to_owned(), mime.to_owned());
        let tenant = self.0.tenant().await?;
        self.0.files.put(PutFile { tenant, name, content_type, bytes }).await
    }

    /// The bytes of a document, if it belongs to this project.
    pub async fn open(&self, object_uri: &str) -> Result<Option<Bytes>, CallError> {
        let (files, tenant) = (&self.0.files, self.0.tenant().await?);
        match files.owns(OwnsFile { object_uri: object_uri.into(), tenant }).await? {
            true => Ok(Some(files.open(OpenFile { object_uri: object_uri.into() }).await?.bytes)),
            false => Ok(None),
        }
    }

    /// Returns the path of a new link to `file`.
    pub(crate) async fn link(&self, file: FileRef, life: Duration) -> Result<String, CallError> {
        let expires = Timestamp::now().checked_add(life).unwrap_or(Timestamp::MAX);
        let token = Secret::random();
        let link = Push {
            id: item_id(token.expose()),
            queue: LINK_QUEUE.into(),
            body: json::raw(&Link { version: LINK_VERSION, expires, file }).get().into(),
            state: ItemState::Done,
            key: None,
        };
        self.0.store.commit(Commit { pushes: vec![link], ..Commit::default() }).await?;
        Ok(format!("{BLOB_PREFIX}{}", token.expose()))
    }

    /// The file that a link's token stands for, unless the link is unknown or has expired.
    pub async fn redeem(&self, token: &str) -> Result<Option<FileRef>, CallError> {
        let list = ListItems { id: Some(item_id(token)), max: 1, ..ListItems::default() };
        let Some(item) = self.0.store.list(list).await?.pop() else { return Ok(None) };
        if let Ok(Link { version: LINK_VERSION, expires, file }) = serde_json::from_str(&item.body)
        {
            return Ok((Timestamp::now() < expires).then_some(file));
        }
        let message = format!("a file link is not of format version {LINK_VERSION}; upgrade lf");
        Err(CallError::new(code::MODULE_ERROR, message))
    }
}

/// A digest, so that neither the store nor the time of a lookup gives a token away.
fn item_id(token: &str) -> String {
    format!("lnk_{}", hex::encode(Sha256::digest(token)))
}
