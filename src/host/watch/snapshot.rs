//! One scan of the disk: it builds the scope, watches its folders and notes the state of its files.
//!
//! File events only say when to scan again; what has changed is the difference between two scans.
//! A folder is watched before it is listed, so a change shows in this scan or triggers the next.
//! That covers lost events, moved trees, new folders and every editor's way of saving alike.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use lf_config::{ModuleSpec, ProcessSpec, Project};
use lf_discovery::{DOTENV_FILE, Location};
use notify::{ErrorKind, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::pattern::{MODULE_FILE, Pattern};
use super::scope::{Changes, Scope};
use crate::bundled::BUNDLE;

/// A file's inode, size, mode and time of modification. Reading it changes none of them.
type FileStamp = (u64, u64, u32, i64, i64);

pub struct Specs {
    pub modules: Vec<Arc<ModuleSpec>>,
    pub processes: Vec<Arc<ProcessSpec>>,
}

pub struct Snapshot {
    /// The modules and processes as the files describe them, unless the files have a problem.
    pub specs: Option<Specs>,
    /// Why some folder is not watched.
    pub failure: Option<anyhow::Error>,
    scope: Arc<Scope>,
    watcher: RecommendedWatcher,
    folders: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, FileStamp>,
}

impl Snapshot {
    /// Reads the configuration, but watches nothing yet.
    pub fn plan(location: &Location, running: &Specs, rescan: Arc<Notify>) -> anyhow::Result<Self> {
        let (project, problems) = Project::inspect(location, BUNDLE);
        let scope = Arc::new(build_scope(&project, running));
        let event_scope = Arc::clone(&scope);
        let on_event = move |event: notify::Result<Event>| {
            let matters = |path: &PathBuf| event_scope.is_relevant(path, !path.is_file());
            if event.map_or(true, |event| event.need_rescan() || event.paths.iter().any(matters)) {
                rescan.notify_one();
            }
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(on_event, config).context(
            "cannot watch files; close other watchers, or raise fs.inotify.max_user_instances",
        )?;
        let Project { modules, processes, .. } = project;
        let specs = problems.is_empty().then_some(Specs { modules, processes });
        let (folders, files) = (BTreeSet::new(), BTreeMap::new());
        Ok(Self { specs, failure: None, scope, watcher, folders, files })
    }

    /// Watches and lists everything in scope.
    pub fn walk(&mut self) {
        for pattern in Arc::clone(&self.scope).patterns() {
            // While the base is a file or is missing, the nearest folder above it is watched.
            let nearest = || pattern.base.ancestors().find(|path| path.is_dir());
            while nearest().is_some_and(|folder| self.watch(folder)) {}
            self.walk_pattern(pattern);
        }
    }

    /// Releases the kernel's watches, then scans with `next` and says what has changed.
    pub fn replace_with(&mut self, next: Self) -> Changes {
        let before = std::mem::replace(self, next).files;
        self.walk();
        let files = self.files.keys().chain(before.keys());
        let changed = files.filter(|file| before.get(*file) != self.files.get(*file));
        self.scope.changes(changed.map(PathBuf::as_path))
    }

    fn walk_pattern(&mut self, pattern: &Pattern) {
        let mut pending = vec![pattern.base.clone()];
        while let Some(path) = pending.pop() {
            if !self.scope.includes(&path) {
                continue;
            }
            let Ok(found) = path.metadata() else { continue };
            if found.is_file() && pattern.matches(&path) {
                self.files.insert(path, stamp(&found));
            } else if found.is_dir()
                && pattern.enters(&path)
                && (pattern.follows_links() || path == pattern.base || !path.is_symlink())
            {
                self.watch(&path);
                pending.extend(entries(&path));
            }
        }
    }

    /// Returns false if the folder is excluded or is watched already.
    fn watch(&mut self, folder: &Path) -> bool {
        let is_new = self.scope.includes(folder) && self.folders.insert(folder.into());
        if is_new && let Err(error) = self.watcher.watch(folder, RecursiveMode::NonRecursive) {
            self.failure = self.failure.take().or_else(|| explain(folder, error));
        }
        is_new
    }
}

/// Modules count both as they run and as their files say, since either may be the one that lasts.
fn build_scope(project: &Project, running: &Specs) -> Scope {
    let Location { file, root, state_dir } = &project.location;
    let mut scope =
        Scope { excluded: vec![state_dir.clone(), resolved(state_dir)], ..Scope::default() };
    let unapplied = project.modules.iter().filter(|spec| !running.modules.contains(spec));
    let specs: Vec<_> = running.modules.iter().chain(unapplied).collect();
    specs.iter().for_each(|spec| scope.add_module(spec));
    let unapplied = project.processes.iter().filter(|spec| !running.processes.contains(spec));
    running.processes.iter().chain(unapplied).for_each(|spec| scope.add_process(spec));

    let externals = project.externals.clone().unwrap_or_else(|| root.join("externals"));
    let module_files = Pattern::module_files(&externals);
    let mut files = vec![file.clone(), project.secrets_file.clone()];
    files.extend(Some(root.join(DOTENV_FILE)).filter(|path| !path.is_dir()));
    for folder in entries(&externals).filter(|path| module_files.enters(path) && !path.is_file()) {
        let folder = resolved(&folder);
        let file = folder.join(MODULE_FILE);
        if file.exists() && !specs.iter().any(|spec| spec.dir == folder) {
            scope.unclaimed.push(Pattern::sources(&folder));
        }
        files.push(file);
    }
    files.retain(|file| scope.includes(file));
    // A link may be replaced, or what it leads to may be edited.
    let files =
        files.iter().flat_map(|file| [Pattern::literal(file), Pattern::literal(&resolved(file))]);
    scope.config = files.chain([module_files]).collect();
    scope
}

/// Where `path` leads, also if it is a link to something that is missing for now.
fn resolved(path: &Path) -> PathBuf {
    let dangling = |_| path.read_link().map(|target| path.with_file_name("").join(target));
    path.canonicalize().or_else(dangling).unwrap_or_else(|_| path.into())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn stamp(file: &Metadata) -> FileStamp {
    (file.ino(), file.len(), file.mode(), file.mtime(), file.mtime_nsec())
}

/// Returns `None` for a folder that has just gone, or that no module could read either.
pub(super) fn explain(folder: &Path, error: notify::Error) -> Option<anyhow::Error> {
    let why = match &error.kind {
        ErrorKind::PathNotFound => return None,
        ErrorKind::Io(io) if matches!(io.kind(), NotFound | NotADirectory | PermissionDenied) => {
            return None;
        }
        ErrorKind::MaxFilesWatch => "out of inotify watches; raise fs.inotify.max_user_watches \
                                     with sysctl, or narrow the module's `watch`"
            .to_owned(),
        _ => error.to_string(),
    };
    Some(anyhow!("cannot watch {}: {why}", folder.display()))
}
