//! The folder that holds the folder of documents.

use std::fs::File;
use std::io;
use std::path::Path;

use lf_base::FileIdentity;

/// A state folder also holds the store, which names the documents' owner. If the folder were
/// created again after a loss, nothing could find the documents that were put in it.
#[derive(Default)]
pub(crate) struct StateFolder(Option<(File, FileIdentity)>);

impl StateFolder {
    /// The folder above `root`. One that does not exist yet is never found to be lost.
    pub fn above(root: &Path) -> Self {
        Self(root.parent().and_then(|path| {
            let open = File::open(path).ok()?;
            FileIdentity::of(&open, path).ok().map(|identity| (open, identity))
        }))
    }

    pub fn check(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|(_, identity)| identity.check()).map_err(io::Error::other)
    }
}
