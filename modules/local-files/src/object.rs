//! A document's identity: its URI, and the file that the URI stands for.
//!
//! `lf-file:v1/<owner>/<id>` is the file `v1/<owner>/<id>`. Both parts are decoded to bytes, so no
//! text from a caller reaches a path.

use std::fmt;
use std::path::{Path, PathBuf};

use lf_kit::protocol::{CallError, code};
use sha2::{Digest, Sha256};

const SCHEME: &str = "lf-file:";
/// The version of the way that files are named and kept.
pub const LAYOUT: u32 = 1;

/// The start of a draft's file name.
pub(crate) const DRAFT_PREFIX: &str = ".tmp";
/// The end of the name of the file that holds a document's name and type.
pub(crate) const LABEL_SUFFIX: &str = ".json";

#[derive(Clone, Copy)]
pub(crate) struct Object {
    owner: [u8; 32],
    id: [u8; 16],
}

impl Object {
    pub fn new(tenant: &str) -> Self {
        Self { owner: Sha256::digest(tenant).into(), id: rand::random() }
    }

    /// `None` for a URI that this module cannot have made.
    pub fn parse(uri: &str) -> Result<Option<Self>, CallError> {
        let versioned =
            uri.strip_prefix(SCHEME).and_then(|rest| rest.strip_prefix('v')?.split_once('/'));
        match versioned.and_then(|(layout, rest)| Some((layout.parse::<u32>().ok()?, rest))) {
            Some((LAYOUT, rest)) => Ok(Self::from_parts(rest)),
            Some((layout, _)) if layout > LAYOUT => {
                let kept = format!("the document is kept in layout {layout}");
                let message = format!("{kept}, and local-files reads up to {LAYOUT}; upgrade lf");
                Err(CallError::new(code::BAD_REQUEST, message))
            }
            _ => Ok(None),
        }
    }

    fn from_parts(parts: &str) -> Option<Self> {
        let (owner, id) = parts.split_once('/')?;
        let (owner, id) = (hex::decode(owner).ok()?, hex::decode(id).ok()?);
        Some(Self { owner: owner.try_into().ok()?, id: id.try_into().ok()? })
    }

    /// The document of the same owner that has this file name, if the name is a document's.
    pub fn sibling(&self, name: &str) -> Option<Self> {
        Some(Self { id: hex::decode(name).ok()?.try_into().ok()?, ..*self })
    }

    pub fn belongs_to(&self, tenant: &str) -> bool {
        self.owner[..] == Sha256::digest(tenant)[..]
    }

    /// The folder that holds all documents of this document's owner.
    pub fn folder(&self, root: &Path) -> PathBuf {
        root.join(format!("v{LAYOUT}")).join(hex::encode(self.owner))
    }

    pub fn file(&self, root: &Path) -> PathBuf {
        self.folder(root).join(hex::encode(self.id))
    }

    pub fn draft(&self, root: &Path) -> PathBuf {
        self.folder(root).join(format!("{DRAFT_PREFIX}{}", hex::encode(self.id)))
    }

    pub fn label(&self, root: &Path) -> PathBuf {
        self.folder(root).join(hex::encode(self.id) + LABEL_SUFFIX)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}v{LAYOUT}/{}/{}", hex::encode(self.owner), hex::encode(self.id))
    }
}
