//! Where the key that encrypts the store's secrets comes from.

use std::env::split_paths;
use std::fmt;
use std::path::{Path, PathBuf};

use lf_base::Secret;
use lf_discovery::Environment;

const FILE: &str = "lf-host/key";

#[derive(Clone, Debug, PartialEq)]
pub enum KeySource {
    Variable(Secret),
    /// A file that the user has named, which must exist.
    File(PathBuf),
    Default {
        /// Created on first use. `None` if the user has no home folder.
        file: Option<PathBuf>,
        /// Where the key may have been kept before: in a folder that belongs to the file manager
        /// `lf`, or in a service's state directory.
        former: Vec<PathBuf>,
    },
}

impl KeySource {
    pub(crate) fn find(key_file: Option<PathBuf>, env: &Environment) -> Self {
        if let Some(key) = env.vars.get("LF_SECRETS_KEY").filter(|key| !key.is_empty()) {
            return Self::Variable(Secret::new(key.to_string_lossy().into()));
        }
        if let Some(named) = env.path("LF_SECRETS_KEY_FILE").or(key_file) {
            return Self::File(named);
        }
        let in_home = |folder| Some(env.path("HOME")?.join(folder));
        let config = env.path("XDG_CONFIG_HOME").or_else(|| in_home(".config"));
        // The XDG specification ignores a relative path, which would put the key in the project.
        let state = env.vars.get("XDG_STATE_HOME").map(PathBuf::from);
        let state = state.filter(|folder| folder.is_absolute());
        // A service that names no other folder keeps its key in its state directory, since its home
        // may be a cache.
        let holds_key = |folder: &PathBuf| config.iter().any(|config| config.starts_with(folder));
        let directories = env.vars.get("STATE_DIRECTORY").into_iter().flat_map(split_paths);
        let service = directories.filter(|folder| folder.is_absolute()).find(holds_key);
        let state = state.or_else(|| service.clone()).or_else(|| in_home(".local/state"));
        let left = service.filter(|service| Some(service) != state.as_ref());
        let former = [left.map(|left| left.join(FILE)), config.map(|config| config.join("lf/key"))];
        Self::Default {
            file: state.map(|state| state.join(FILE)),
            former: former.into_iter().flatten().collect(),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Default { file, .. } => file.as_deref(),
            Self::Variable(_) => None,
        }
    }
}

/// Completes the phrase "the encryption key …".
impl fmt::Display for KeySource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file() {
            Some(path) => write!(formatter, "in {}", path.display()),
            None => formatter.write_str("in LF_SECRETS_KEY"),
        }
    }
}
