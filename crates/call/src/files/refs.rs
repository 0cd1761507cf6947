//! What a ref's `source` says about where its file is.

use lf_protocol::methods::FileRef;

/// Whether the `files` slot keeps the file.
pub fn is_stored(file: &FileRef) -> bool {
    source(file, "store") == Some("document")
}

/// The name that the `files` slot has for a stored file.
pub fn object_uri(file: &FileRef) -> Option<&str> {
    source(file, "objectUri").filter(|_| is_stored(file))
}

/// The module that `file` says it belongs to.
pub fn owner_of(file: &FileRef) -> Option<&str> {
    source(file, "ownerAdapterType")
}

fn source<'a>(file: &'a FileRef, key: &str) -> Option<&'a str> {
    file.source.get(key)?.as_str()
}
