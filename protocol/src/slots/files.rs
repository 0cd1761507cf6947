//! The `files` slot, which keeps documents.

use bytes::Bytes;
use jiff::Timestamp;

use super::{Outcome, encoded};
use crate::methods::{FileRef, Method, methods};
use crate::wire::objects;
use crate::{CallError, code};

/// Keeps documents, which never change once they are put.
///
/// The methods that have a default are optional. A *draft* is a document that is still being
/// written, and that nothing owns, opens or lists. A slot that has drafts has all four of their
/// methods, and [`delete_file`](Self::delete_file).
pub trait Files: Send + Sync {
    /// Makes a new document, which is durable before this answers.
    fn put(&self, request: PutFile) -> Outcome<'_, FileRef>;
    /// Whether a document exists and was put for a tenant. A host asks before every open.
    fn owns(&self, request: OwnsFile) -> Outcome<'_, bool>;
    /// Reads a whole document.
    fn open(&self, request: OpenFile) -> Outcome<'_, OpenedFile>;

    /// The wire names of the optional methods that this slot has, for its manifest.
    fn optional_methods(&self) -> &[&str] {
        &[]
    }

    /// Reads a part of a document.
    fn read_range(&self, request: ReadRange) -> Outcome<'_, FileRange> {
        missing(&request)
    }

    /// Lists a page of a tenant's documents.
    fn list_files(&self, request: ListFiles) -> Outcome<'_, FilePage> {
        missing(&request)
    }

    /// Deletes a tenant's document or draft, and says whether there was one.
    fn delete_file(&self, request: DeleteFile) -> Outcome<'_, bool> {
        missing(&request)
    }

    /// Makes an empty draft, and gives the URI that its document will have.
    fn begin_draft(&self, request: BeginDraft) -> Outcome<'_, String> {
        missing(&request)
    }

    /// Adds bytes to a draft.
    fn write_draft(&self, request: WriteDraft) -> Outcome<'_, ()> {
        missing(&request)
    }

    /// Makes drafts durable, then makes them documents, and gives their refs in order.
    fn finish_drafts(&self, request: FinishDrafts) -> Outcome<'_, Vec<FileRef>> {
        missing(&request)
    }

    /// Deletes the drafts that their writers have abandoned, and gives how many drafts are left.
    fn sweep_drafts(&self, request: SweepDrafts) -> Outcome<'_, u64> {
        missing(&request)
    }
}

fn missing<M: Method, T>(_: &M) -> Outcome<'static, T> {
    let message = format!("the files slot has no method `{}`", M::NAME);
    Box::pin(async { Err(CallError::new(code::METHOD_NOT_IMPLEMENTED, message)) })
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

    /// The params of `files.read`.
    pub struct ReadRange {
        /// The `source.objectUri` of a document's ref.
        required object_uri: String,
        /// Where the part starts.
        required offset: u64,
        /// The most bytes to read.
        required length: u32,
    }

    /// The result of `files.read`.
    pub struct FileRange {
        /// The part, which is empty only at the end of the document.
        #[serde(with = "encoded")]
        required bytes: Bytes,
        /// The length of the whole document.
        required size: u64,
    }

    /// The params of `files.list`.
    pub struct ListFiles {
        /// Whose documents to list.
        required tenant: String,
        /// The most documents, which is at least 1.
        required limit: u32,
        /// The `next` of the previous page.
        optional after: Option<String>,
    }

    /// A page of stored files.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct FilePage {
        /// The files, in an order that does not change.
        required files: Vec<ListedFile>,
        /// The `after` of the next page, if more files follow.
        optional next: Option<String>,
    }

    /// A stored file.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct ListedFile {
        /// Its ref.
        required r#ref: FileRef,
        /// When it was stored.
        #[serde(serialize_with = "super::instant::serialize")]
        #[cfg_attr(feature = "schemars", schemars(with = "String"))]
        required stored_at: Timestamp,
    }

    /// The params of `files.delete`.
    pub struct DeleteFile {
        /// The URI of a document or a draft.
        required object_uri: String,
        /// Who would delete it.
        required tenant: String,
    }

    /// The params of `files.begin`.
    pub struct BeginDraft {
        /// Whose document it will be.
        required tenant: String,
        /// Its name.
        required name: String,
        /// Its media type.
        required content_type: String,
    }

    /// The params of `files.write`.
    pub struct WriteDraft {
        /// The draft's URI.
        required object_uri: String,
        /// How many bytes the draft has so far.
        required offset: u64,
        /// The next bytes.
        #[serde(with = "encoded")]
        required bytes: Bytes,
    }

    /// The params of `files.finish`.
    pub struct FinishDrafts {
        /// The drafts' URIs.
        required object_uris: Vec<String>,
    }

    /// The params of `files.sweep`.
    pub struct SweepDrafts {}
}

methods! {
    "files.put": PutFile => FileRef,
    "files.owns": OwnsFile => bool,
    "files.open": OpenFile => OpenedFile,
    "files.read": ReadRange => FileRange,
    "files.list": ListFiles => FilePage,
    "files.delete": DeleteFile => bool,
    "files.begin": BeginDraft => String,
    "files.write": WriteDraft => (),
    "files.finish": FinishDrafts => Vec<FileRef>,
    "files.sweep": SweepDrafts => u64,
}

/// The last component of a file's name, whichever kind of slash it uses, cut to 255 bytes; `file`
/// if it has none.
pub fn base_name(name: &str) -> &str {
    let last = name.rsplit(['/', '\\']).find(|component| !component.is_empty());
    last.filter(|last| !matches!(*last, "." | ".."))
        .map_or("file", |last| &last[..last.floor_char_boundary(255)])
}
