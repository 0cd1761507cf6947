//! The files that the host keeps, and the short-lived links by which modules fetch any file.

mod links;

use std::sync::Arc;

use bytes::Bytes;
use lf_protocol::CallError;
use lf_protocol::methods::FileRef;
use lf_protocol::slots::{OpenFile, OwnsFile, PutFile};

pub use links::BLOB_PREFIX;

use crate::slots::Slots;

const LONGEST_NAME: usize = 255;
const NAMELESS: &str = "file";
pub const ANY_TYPE: &str = "application/octet-stream";

pub struct Documents {
    slots: Arc<Slots>,
}

/// The last component of a file's name, by the separators of any system.
pub fn base_name(name: &str) -> &str {
    let last = name.rsplit(['/', '\\']).next().filter(|last| !matches!(*last, "" | "." | ".."));
    last.map_or(NAMELESS, |last| &last[..last.floor_char_boundary(LONGEST_NAME)])
}

impl Documents {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_component_of_a_name_is_kept() {
        let names = ["a.pdf", "../../a.pdf", r"C:\docs\a.pdf", "docs/", "..", ""];
        assert_eq!(names.map(base_name), ["a.pdf", "a.pdf", "a.pdf", "file", "file", "file"]);
    }
}
