//! Where the key that encrypts the store's secrets comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use lf_base::Secret;
use lf_discovery::Environment;

#[derive(Clone, Debug, PartialEq)]
pub enum KeySource {
    Variable(Secret),
    /// A file that the user has named, which must exist.
    File(PathBuf),
    /// Each path is `None` if the user has no home folder.
    Default {
        /// Created on first use.
        file: Option<PathBuf>,
        /// Where lf 0.1.0 kept the key: in a folder that belongs to the file manager `lf`.
        former: Option<PathBuf>,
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
        // A key in a service's state directory stays in it, since its home may be a cache.
        let holds_key = |folder: &PathBuf| config.iter().any(|config| config.starts_with(folder));
        let state = state.or_else(|| env.path("STATE_DIRECTORY").filter(holds_key));
        Self::Default {
            file: state.or_else(|| in_home(".local/state")).map(|state| state.join("lf-host/key")),
            former: config.map(|config| config.join("lf/key")),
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
