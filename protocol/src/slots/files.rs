//! The `files` slot, which keeps documents.

use bytes::Bytes;

use super::{Outcome, encoded};
use crate::methods::{FileRef, methods};
use crate::wire::objects;

/// Keeps documents, which never change once they are put.
pub trait Files: Send + Sync {
    /// Makes a new document, which is durable before this answers.
    fn put(&self, request: PutFile) -> Outcome<'_, FileRef>;
    /// Whether a document exists and was put for a tenant. A host asks before every open.
    fn owns(&self, request: OwnsFile) -> Outcome<'_, bool>;
    /// Reads a whole document.
    fn open(&self, request: OpenFile) -> Outcome<'_, OpenedFile>;
}

objects! {
    /// The params of `files.put`.
    pub struct PutFile {
        /// Whose document it is.
        required tenant: String,
        /// Its name.
        required name: String,
        /// Its media type.
        required content_type: String,
        /// Its contents.
        #[serde(with = "encoded")]
        required bytes: Bytes,
    }

    /// The params of `files.owns`.
    pub struct OwnsFile {
        /// The `source.objectUri` of a document's ref.
        required object_uri: String,
        /// Who would open it.
        required tenant: String,
    }

    /// The params of `files.open`.
    pub struct OpenFile {
        /// The `source.objectUri` of a document's ref.
        required object_uri: String,
    }

    /// The result of `files.open`.
    pub struct OpenedFile {
        /// The document's contents.
        #[serde(with = "encoded")]
        required bytes: Bytes,
    }
}

methods! {
    "files.put": PutFile => FileRef,
    "files.owns": OwnsFile => bool,
    "files.open": OpenFile => OpenedFile,
}

/// The last component of a file's name, whichever kind of slash it uses, cut to 255 bytes; `file`
/// if it has none.
pub fn base_name(name: &str) -> &str {
    let last = name.rsplit(['/', '\\']).find(|component| !component.is_empty());
    last.filter(|last| !matches!(*last, "." | ".."))
        .map_or("file", |last| &last[..last.floor_char_boundary(255)])
}
