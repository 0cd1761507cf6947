//! Finds a project and its state folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lf_yaml::{Document, Problem, Problems, Report, file};

const FILE_NAME: &str = "lf.yaml";

/// Where a project is. Every path is absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The project's `lf.yaml`, or the file named in place of it.
    pub file: PathBuf,
    /// The folder that holds the file, with links resolved.
    pub root: PathBuf,
    /// The state folder, with links resolved. It may not exist yet.
    pub state_dir: PathBuf,
}

impl Location {
    /// The project at `explicit` (a file, or a folder that holds `lf.yaml`), else the nearest one
    /// from the working folder upwards.
    ///
    /// Problems within the file are left for loading to report: a host must stay within reach of
    /// `lf down` while its configuration is broken.
    pub fn find(explicit: Option<&Path>) -> Result<Self, Problems> {
        Self::find_in(explicit, &Environment::of_process())
    }

    pub fn find_in(explicit: Option<&Path>, env: &Environment) -> Result<Self, Problems> {
        let found = match explicit {
            Some(path) => named(env.cwd.join(path))?,
            None => nearest(&env.cwd)?,
        };
        let unreachable = |error| Problem::in_file(&found, format!("cannot reach it: {error}"));
        // Only the folder is resolved: an lf.yaml that is a link belongs where the link is.
        let root = found.parent().unwrap_or(&found).canonicalize().map_err(unreachable)?;
        let file = root.join(found.file_name().unwrap_or_default());
        let state_dir = env.path("LF_STATE_DIR").or_else(|| configured_state_dir(&file, &root));
        Ok(Self { state_dir: resolved(&state_dir.unwrap_or_else(|| root.join(".lf"))), file, root })
    }
}

/// Resolves as much of `path` as exists. A state folder that is reached through a release's folder
/// then outlasts that release.
fn resolved(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        let path = start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?);
        Some(path.components().collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.into())
}

fn named(path: PathBuf) -> Result<PathBuf, Problem> {
    let path = if path.is_dir() { path.join(FILE_NAME) } else { path };
    let message = "no such file; check the path, or run `lf init` to start a project";
    if file::is_present(&path) { Ok(path) } else { Err(Problem::in_file(&path, message)) }
}

fn nearest(cwd: &Path) -> Result<PathBuf, Problem> {
    let mut candidates = cwd.ancestors().map(|folder| folder.join(FILE_NAME));
    candidates.find(|path| file::is_present(path)).ok_or_else(|| {
        let message = "not found in this folder or any above it; \
                       run `lf init` to start a project, or name one with --config";
        Problem::in_file(&cwd.join(FILE_NAME), message)
    })
}

fn configured_state_dir(file: &Path, root: &Path) -> Option<PathBuf> {
    let ignored_report = Report::default();
    let document = Document::read(file, &ignored_report);
    match document.table() {
        Some(mut table) => table.take("stateDir")?.path(),
        None => Some(root.join(document.salvage("stateDir")?).components().collect()),
    }
}

/// What configuration takes from the process, read in one place.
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
