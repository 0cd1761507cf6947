//! Where a process's programs keep the files that they need in order to run.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// What a folder of programs may have beside it.
const SIBLINGS: [&str; 4] = ["lib", "lib64", "libexec", VENV_FILE];
const VENV_FILE: &str = "pyvenv.cfg";

/// The installations of each absolute entry of `search_path` and of `programs`. Not all exist.
pub fn paths(search_path: &OsStr, programs: &[PathBuf]) -> Vec<PathBuf> {
    let entries = env::split_paths(search_path).filter(|entry| entry.is_absolute());
    // A program may be a link from one installation into another, and need both.
    let files = programs.iter().flat_map(|file| [Some(file.clone()), file.canonicalize().ok()]);
    let homes = files.filter_map(|file| Some(file?.parent()?.to_owned()));
    let mut folders: Vec<_> = entries.chain(homes.filter(|home| home.ends_with("bin"))).collect();
    let bases: Vec<_> = folders.iter().filter_map(|folder| base_interpreter(folder)).collect();
    folders.extend(bases);
    folders.into_iter().flat_map(installation).collect()
}

fn installation(folder: PathBuf) -> Vec<PathBuf> {
    let mut paths = Vec::from(SIBLINGS.map(|sibling| folder.with_file_name(sibling)));
    // A version manager's shim may run any version that is installed under its root.
    paths.extend(folder.parent().filter(|_| folder.ends_with("shims")).map(Path::to_owned));
    paths.push(folder);
    paths
}

/// If `folder` is the `bin` of a Python environment, returns the `bin` of its base Python.
fn base_interpreter(folder: &Path) -> Option<PathBuf> {
    let file = Some(folder.with_file_name(VENV_FILE)).filter(|file| file.is_file())?;
    let text = fs::read_to_string(file).ok()?;
    let mut settings = text.lines().filter_map(|line| line.split_once('='));
    let home = Path::new(settings.find(|(key, _)| key.trim() == "home")?.1.trim());
    (home.is_absolute() && home.ends_with("bin")).then(|| home.into())
}
