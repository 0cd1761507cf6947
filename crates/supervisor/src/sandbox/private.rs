//! The paths that are private to `lf`.

use std::collections::BTreeSet;
use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use lf_config::Project;
use parking_lot::Mutex;

const VARIABLES_FILE: &str = ".env";

pub struct PrivatePaths {
    /// They need not exist.
    paths: Mutex<BTreeSet<PathBuf>>,
    /// The folder of the default key, if the project uses that key.
    key_folder: Option<PathBuf>,
    /// The project's folder.
    pub root: PathBuf,
    pub state_dir: PathBuf,
    /// The folders that hold the sockets, or that may come to.
    pub socket_dirs: Vec<PathBuf>,
}

impl PrivatePaths {
    pub fn of(project: &Project, socket_dirs: &[&Path]) -> Self {
        let named = |name| std::path::absolute(env::var_os(name)?).ok();
        let places = |name, default, path: &'static str| {
            let bases = [named(name), env::home_dir().map(|home| home.join::<&str>(default))];
            bases.into_iter().flatten().map(move |base| base.join(path))
        };
        // The default key may be another project's, so it is private even if this one has its own.
        let key_folders: Vec<_> = places("XDG_STATE_HOME", ".local/state", "lf-host").collect();
        let socket_dirs: Vec<_> = socket_dirs.iter().map(|folder| resolve(folder)).collect();
        let paths = (key_folders.iter().flat_map(|folder| [folder.clone(), folder.join("key")]))
            .chain(places("XDG_CONFIG_HOME", ".config", "lf/key").filter(|key| key.exists()))
            .chain(named("CREDENTIALS_DIRECTORY"))
            .chain(socket_dirs.iter().cloned());
        let used_folder = project.key.file().and_then(Path::parent);
        let private = Self {
            paths: Mutex::new(paths.collect()),
            key_folder: key_folders.into_iter().find(|folder| used_folder == Some(folder)),
            root: project.location.root.clone(),
            state_dir: project.location.state_dir.clone(),
            socket_dirs,
        };
        private.add_project(project);
        private
    }

    pub fn add_project(&self, project: &Project) {
        let Project { location, secrets_file, tls, key, .. } = project;
        self.add([
            location.state_dir.clone(),
            location.root.join(VARIABLES_FILE),
            secrets_file.clone(),
        ]);
        self.add(tls.as_ref().map(|tls| tls.key.clone()));
        self.add(key.file().map(Into::into));
    }

    pub fn add(&self, paths: impl IntoIterator<Item = PathBuf>) {
        self.paths.lock().extend(paths);
    }

    /// Lets the folder be hidden before the key is first written to it.
    pub fn create_key_folder(&self) {
        if let Some(folder) = &self.key_folder {
            // Whatever needs the key reports a failure.
            let _ = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        }
    }

    /// The target of each path, and also the link itself if it is one, which must not be replaced.
    pub fn resolved(&self) -> Vec<PathBuf> {
        // Some people give a Python environment the name of the file of variables.
        let is_environment = |path: &PathBuf| {
            path.ends_with(VARIABLES_FILE) && path.is_dir() && *path != self.state_dir
        };
        let paths = self.paths.lock();
        let private = paths.iter().filter(|path| !is_environment(path));
        let resolved: BTreeSet<_> =
            private.flat_map(|path| [resolve(path), resolve_parent(path)]).collect();
        resolved.into_iter().collect()
    }
}

pub fn is_within(path: &Path, trees: &[PathBuf]) -> bool {
    trees.iter().any(|tree| path.starts_with(tree))
}

/// `path` without links, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| resolve_parent(path))
}

fn resolve_parent(path: &Path) -> PathBuf {
    let parts = path.parent().zip(path.file_name());
    parts.map_or_else(|| path.into(), |(parent, name)| resolve(parent).join(name))
}
