//! What configuration takes from the process, read in one place.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Default)]
pub struct Environment {
    /// Empty when the working folder is gone, which only matters to relative paths.
    pub cwd: PathBuf,
    pub vars: BTreeMap<String, OsString>,
}

impl Environment {
    pub fn of_process() -> Self {
        let vars = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value));
        Self { cwd: std::env::current_dir().unwrap_or_default(), vars: vars.collect() }
    }

    /// The path in a variable, taken from the working folder. An empty variable is unset.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        let value = self.vars.get(name).filter(|value| !value.is_empty())?;
        Some(self.cwd.join(value).components().collect())
    }
}
