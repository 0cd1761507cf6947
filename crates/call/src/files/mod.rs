//! The files that the host keeps, and the short-lived links by which modules fetch any file.

mod links;

use std::sync::Arc;

use bytes::Bytes;
use lf_protocol::CallError;
use lf_protocol::methods::FileRef;
use lf_protocol::slots::{OpenFile, OwnsFile, PutFile, base_name};
pub use links::BLOB_PREFIX;

pub use self::links::VERSION as LINK_VERSION;
use crate::slots::Slots;

pub const ANY_TYPE: &str = "application/octet-stream";

pub struct FileStore {
    slots: Arc<Slots>,
}

impl FileStore {
    pub fn new(slots: Arc<Slots>) -> Self {
        Self { slots }
    }

    pub async fn put(
        &self,
        name: &str,
        content_type: &str,
        bytes: Bytes,
    ) -> Result<FileRef, CallError> {
        let (name, content_type) = (base_name(name).to_owned(), content_type.to_owned());
        self.slots
            .files
            .put(PutFile { tenant: self.slots.tenant().await?, name, content_type, bytes })
            .await
    }

    /// The bytes of a document, if it is this host's.
    pub async fn open(&self, object_uri: &str) -> Result<Option<Bytes>, CallError> {
        let (files, tenant) = (&self.slots.files, self.slots.tenant().await?);
        match files.owns(OwnsFile { object_uri: object_uri.into(), tenant }).await? {
            true => Ok(Some(files.open(OpenFile { object_uri: object_uri.into() }).await?.bytes)),
            false => Ok(None),
        }
    }
}
