//! The working folder and the variables: the process's own, and then those of a project's `.env`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use lf_yaml::{Problem, Report, Variables};

use crate::dotenv;

pub const DOTENV_FILE: &str = ".env";
const PATH_VARIABLES: [&str; 3] = ["LF_STATE_DIR", "LF_SECRETS_FILE", "LF_SECRETS_KEY_FILE"];
/// These are read without the project: they stand for flags, or describe the machine's network.
const PROCESS_VARIABLES: [&str; 6] =
    ["LF_LOG", "LF_LOG_FORMAT", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];

/// What configuration takes from the process, read in one place.
#[derive(Clone, Default, PartialEq)]
pub struct Environment {
    /// Empty when the working folder is gone, which only matters to relative paths.
    pub cwd: PathBuf,
    pub vars: BTreeMap<String, OsString>,
}

/// The variables hold secrets, so they are not shown.
impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Environment").field("cwd", &self.cwd).finish_non_exhaustive()
    }
}

impl Environment {
    pub fn of_process() -> Self {
        let vars = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value));
        Self { cwd: std::env::current_dir().unwrap_or_default(), vars: vars.collect() }
    }

    /// Adds the variables of the `.env` in `root` that are not set already.
    pub fn for_project(&self, root: &Path, report: &Report) -> Self {
        let (mut env, file) = (self.clone(), root.join(DOTENV_FILE));
        let added = dotenv::read(&file, &mut env.vars, report);
        for name in PROCESS_VARIABLES.into_iter().filter(|name| added.contains(*name)) {
            let message = "has no effect on lf in this file; set it in the real environment";
            report.notice(Problem::at_key(&file, name, message));
        }
        for name in PATH_VARIABLES {
            let Some(path) = env.vars.get(name).filter(|path| !path.is_empty()) else { continue };
            let folder = if added.contains(name) { root } else { &self.cwd };
            match env.tilde(Path::new(path)) {
                Ok(path) => drop(env.vars.insert(name.into(), folder.join(path).into())),
                Err(error) => report.problem(Problem::at_key(root, name, error.to_string())),
            }
        }
        env
    }

    /// Adds the variables of a file like `.env` that are not set already, as far as it can be read.
    pub fn add_file(&mut self, file: &Path) {
        dotenv::read(file, &mut self.vars, &Report::default());
    }

    pub fn variables(&self) -> Variables<'_> {
        Variables::new(&self.vars)
    }

    /// The path in a variable, taken from the working folder. An empty variable is unset.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        let value = self.vars.get(name).filter(|value| !value.is_empty())?;
        Some(self.cwd.join(value).components().collect())
    }

    /// Replaces a `~` that no shell has, as in `--config=~/lf` or a unit file.
    pub(crate) fn tilde(&self, path: &Path) -> Result<PathBuf> {
        path.to_str().map_or(Ok(path.into()), |path| Ok(self.variables().tilde(path)?.into()))
    }
}
