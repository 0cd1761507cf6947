//! Which scoped token a stored file belongs to. A file that the API token stored has no record.

use std::sync::Arc;

use lf_base::json;
use lf_protocol::CallError;
use lf_protocol::methods::FileRef;
use lf_protocol::slots::{InstallKv, KvClient, Store};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::refs::object_uri;
use crate::dispatch::unavailable;
use crate::scope::ScopedToken;

pub const VERSION: u32 = 1;
const INSTALL: &str = "@lf/file-owners";

#[derive(Deserialize, Serialize)]
struct Owner {
    version: u32,
    #[serde(default)]
    token: String,
}

pub struct Owners(InstallKv);

impl Owners {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self(InstallKv::new(store, INSTALL))
    }

    /// Gives the token the files that have just been stored for it.
    pub async fn assign(&self, token: &ScopedToken, files: &[FileRef]) -> Result<(), CallError> {
        let owner = json::raw(&Owner { version: VERSION, token: token.name().into() });
        for uri in files.iter().filter_map(object_uri) {
            self.0.set(&key(uri), owner.clone()).await?;
        }
        Ok(())
    }

    /// A file that does not exist is refused as another's is.
    pub async fn check(&self, token: &ScopedToken, file: &FileRef) -> Result<(), CallError> {
        let stored = self.0.get(&key(object_uri(file).unwrap_or_default())).await;
        let stored =
            stored.map_err(|error| unavailable(format_args!("the store failed: {error}")))?;
        match stored.and_then(|stored| Owner::deserialize(&*stored).ok()) {
            Some(owner) if owner.version > VERSION => Err(unavailable(format_args!(
                "the file's owner has format version {}, and this lf reads {VERSION}; upgrade lf",
                owner.version
            ))),
            Some(owner) if owner.token == token.name() => Ok(()),
            _ => Err(token.refuse("can use only the stored files that were stored for it")),
        }
    }

    pub(super) async fn forget(&self, object_uri: &str) -> Result<(), CallError> {
        self.0.delete(&key(object_uri)).await.map(drop)
    }
}

/// A URI may be longer than a key.
fn key(object_uri: &str) -> String {
    hex::encode(Sha256::digest(object_uri))
}
