//! Where the encryption key comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use lf_base::Secret;
use lf_discovery::Environment;

#[derive(Clone, Debug, PartialEq)]
pub enum KeySource {
    Variable(Secret),
    /// A file that the user has named, which must exist.
    File(PathBuf),
    /// The default file, created on first use. `None` if the user has no home folder.
    Default(Option<PathBuf>),
}

impl KeySource {
    pub(crate) fn find(key_file: Option<PathBuf>, env: &Environment) -> Self {
        if let Some(key) = env.vars.get("LF_SECRETS_KEY").filter(|key| !key.is_empty()) {
            return Self::Variable(Secret::new(key.to_string_lossy().into()));
        }
        let config =
            env.path("XDG_CONFIG_HOME").or_else(|| Some(env.path("HOME")?.join(".config")));
        let named = env.path("LF_SECRETS_KEY_FILE").or(key_file);
        named.map_or_else(|| Self::Default(config.map(|config| config.join("lf/key"))), Self::File)
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::Default(Some(path)) => Some(path),
            Self::Variable(_) | Self::Default(None) => None,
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
