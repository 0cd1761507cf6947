//! A document's identity, and its URI: `lf-file:v1/<owner>/<id>`.
//!
//! Both parts are decoded to bytes, so no text from a caller reaches a path or a key.

use std::fmt;

use lf_kit::methods::FileRef;
use lf_kit::protocol::{CallError, code};
use sha2::{Digest, Sha256};

const SCHEME: &str = "lf-file:";
/// The version of the way that files are named and kept.
pub const LAYOUT: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object {
    owner: [u8; 32],
    id: [u8; 16],
}

impl Object {
    pub fn new(tenant: &str) -> Self {
        Self { owner: Sha256::digest(tenant).into(), id: rand::random() }
    }

    /// Fails for a URI that no bundled module can have made.
    pub fn parse(uri: &str) -> Result<Self, CallError> {
        Self::recognise(uri)?.ok_or_else(unknown)
    }

    /// `None` unless the URI is one of this tenant's.
    pub fn owned(uri: &str, tenant: &str) -> Result<Option<Self>, CallError> {
        Ok(Self::recognise(uri)?.filter(|object| object.owner[..] == Sha256::digest(tenant)[..]))
    }

    fn recognise(uri: &str) -> Result<Option<Self>, CallError> {
        let versioned =
            uri.strip_prefix(SCHEME).and_then(|rest| rest.strip_prefix('v')?.split_once('/'));
        match versioned.and_then(|(layout, rest)| Some((layout.parse::<u32>().ok()?, rest))) {
            Some((LAYOUT, rest)) => Ok(Self::from_key(rest)),
            Some((layout, _)) if layout > LAYOUT => {
                let kept = format!("the document is kept in layout {layout}");
                let message = format!("{kept}, and this lf reads up to {LAYOUT}; upgrade lf");
                Err(CallError::new(code::BAD_REQUEST, message))
            }
            _ => Ok(None),
        }
    }

    /// Reads a [`key`](Self::key).
    pub fn from_key(key: &str) -> Option<Self> {
        let (owner, id) = key.split_once('/')?;
        let (owner, id) = (hex::decode(owner).ok()?, hex::decode(id).ok()?);
        Some(Self { owner: owner.try_into().ok()?, id: id.try_into().ok()? })
    }

    /// The document of the same owner that has this id, if the text is an id.
    pub fn sibling(&self, id: &str) -> Option<Self> {
        Some(Self { id: hex::decode(id).ok()?.try_into().ok()?, ..*self })
    }

    pub fn owner(&self) -> String {
        hex::encode(self.owner)
    }

    pub fn id(&self) -> String {
        hex::encode(self.id)
    }

    /// `<owner>/<id>`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.owner(), self.id())
    }

    pub fn to_ref(self, name: Option<String>, content_type: Option<String>, size: u64) -> FileRef {
        let source = [("store", "document".into()), ("objectUri", self.to_string())];
        let source = source.into_iter().map(|(key, text)| (key.into(), text.into())).collect();
        FileRef { name, content_type, size: Some(size.into()), source, url: None }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}v{LAYOUT}/{}", self.key())
    }
}

/// The error for a URI that names no document.
pub fn unknown() -> CallError {
    CallError::new(code::BAD_REQUEST, "objectUri: no such document")
}
