//! Modules that are one source file, run by an interpreter on one of the kits.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Node,
    Python,
}

impl Language {
    /// The language of `file`, going by its extension.
    pub fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()? {
            "mjs" => Some(Self::Node),
            "py" => Some(Self::Python),
            _ => None,
        }
    }

    /// The program that runs `file` for a module in `dir`: a path, or a name to find on `PATH`.
    /// A virtual environment beside the file or in `dir` is preferred.
    pub fn interpreter(self, file: &Path, dir: &Path) -> PathBuf {
        match self {
            Self::Node => "node".into(),
            Self::Python => (file.parent().into_iter().chain([dir]))
                .map(|folder| folder.join(".venv/bin/python"))
                .find(|path| path.symlink_metadata().is_ok())
                .unwrap_or_else(|| "python3".into()),
        }
    }
}
