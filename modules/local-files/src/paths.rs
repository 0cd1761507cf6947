//! Where a document is kept: `lf-file:v1/<owner>/<id>` is the file `v1/<owner>/<id>`.

use std::path::{Path, PathBuf};

use lf_documents::{LAYOUT, Object};

/// The start of a draft's file name.
pub(crate) const DRAFT_PREFIX: &str = ".tmp";
/// The end of the name of the file that holds a document's name and type.
pub(crate) const LABEL_SUFFIX: &str = ".json";

pub(crate) trait Paths {
    /// The folder that holds all documents of this document's owner.
    fn folder(&self, root: &Path) -> PathBuf;
    fn file(&self, root: &Path) -> PathBuf;
    fn draft(&self, root: &Path) -> PathBuf;
    fn label(&self, root: &Path) -> PathBuf;
}

impl Paths for Object {
    fn folder(&self, root: &Path) -> PathBuf {
        root.join(format!("v{LAYOUT}")).join(self.owner())
    }

    fn file(&self, root: &Path) -> PathBuf {
        self.folder(root).join(self.id())
    }

    fn draft(&self, root: &Path) -> PathBuf {
        self.folder(root).join(format!("{DRAFT_PREFIX}{}", self.id()))
    }

    fn label(&self, root: &Path) -> PathBuf {
        self.folder(root).join(self.id() + LABEL_SUFFIX)
    }
}
