//! Finds a project and its state folder.

use std::path::{Path, PathBuf};

use lf_yaml::{Document, Problem, Problems, Report, file};

use crate::environment::Environment;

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
    /// `lf down` while its configuration is broken. The exception is a `stateDir` that cannot be
    /// expanded, since any other folder would be a guess.
    pub fn find(explicit: Option<&Path>) -> Result<Self, Problems> {
        Self::find_in(explicit, &Environment::of_process())
    }

    pub fn find_in(explicit: Option<&Path>, env: &Environment) -> Result<Self, Problems> {
        let found = match explicit {
            Some(path) => {
                let no_home = |error| Problem::in_file(path, format!("{error:#}"));
                named(env.cwd.join(env.tilde(path).map_err(no_home)?))?
            }
            None => nearest(&env.cwd)?,
        };
        let unreachable = |error| Problem::in_file(&found, format!("cannot reach it: {error}"));
        // Only the folder is resolved: an lf.yaml that is a link belongs where the link is.
        let root = found.parent().unwrap_or(&found).canonicalize().map_err(unreachable)?;
        let file = root.join(found.file_name().unwrap_or_default());
        let env = env.for_project(&root, &Report::default());
        let state_dir = match env.path("LF_STATE_DIR") {
            None => configured_state_dir(&file, &env)?,
            named => named,
        };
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
    if is_project(&path)? { Ok(path) } else { Err(Problem::in_file(&path, message)) }
}

fn nearest(cwd: &Path) -> Result<PathBuf, Problem> {
    for path in cwd.ancestors().map(|folder| folder.join(FILE_NAME)) {
        if is_project(&path)? {
            return Ok(path);
        }
    }
    let message = "not found in this folder or any above it; \
                   run `lf init` to start a project, or name one with --config";
    Err(Problem::in_file(&cwd.join(FILE_NAME), message))
}

/// Fails on a near miss, so that a project further up is not taken in its place.
fn is_project(path: &Path) -> Result<bool, Problem> {
    if file::is_present(path) {
        return Ok(true);
    }
    file::near_miss(path).map_or(Ok(false), |found| Err(Problem::misnamed(&found, path)))
}

fn configured_state_dir(file: &Path, env: &Environment) -> Result<Option<PathBuf>, Problems> {
    let (report, variables) = (Report::default(), env.variables());
    let document = Document::read(file, &report).expanding(&variables);
    let Some(mut table) = document.table() else {
        return Ok(document.salvage("stateDir", |value| value.path()));
    };
    let Some(value) = table.take("stateDir") else { return Ok(None) };
    let Some(written) = value.written() else { return Ok(None) };
    let expanded = variables.expand(written).and_then(|path| variables.tilde(&path));
    expanded.map_err(|error| value.problem(error))?;
    Ok(value.path())
}
