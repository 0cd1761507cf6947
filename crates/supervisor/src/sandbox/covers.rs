//! Keeps the private paths hidden in the modules' mount namespaces.
//!
//! A folder is covered as each process starts. A single file needs more, because only a file that
//! exists can be covered, and its cover falls off when an editor replaces the file. So the folders
//! that hold private files are watched, and a new file is covered in every running process.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use parking_lot::Mutex;
use tokio::net::unix::pipe;
use tokio_util::task::AbortOnDropHandle;

use super::namespace::{MountPlan, Namespace};
use super::plan::RequiredPaths;
use super::private::{PrivatePaths, is_within, resolve};

pub struct Covers {
    paths: Arc<PrivatePaths>,
    namespace: Arc<Namespace>,
    inotify: nix::Result<Inotify>,
    /// The entries of the watched folders that are private, or that lead to something private.
    names: Mutex<HashSet<OsString>>,
    /// The private paths as of the last update.
    watched: Mutex<Vec<PathBuf>>,
    _task: AbortOnDropHandle<()>,
}

impl Covers {
    /// Fails where namespaces are forbidden.
    pub fn start(paths: &Arc<PrivatePaths>) -> io::Result<Arc<Self>> {
        let namespace = Arc::new(Namespace::new()?);
        paths.create_key_folder();
        Ok(Arc::new_cyclic(|covers: &Weak<Self>| {
            let covers = covers.clone();
            let task = tokio::spawn(async move {
                if let Err(error) = update_on_change(covers).await {
                    tracing::warn!(
                        "cannot watch lf's private files, so modules can read one that is replaced \
                         while they run: {error}; raise `fs.inotify.max_user_instances`"
                    );
                }
            });
            Self {
                paths: Arc::clone(paths),
                namespace,
                inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK),
                names: Mutex::default(),
                watched: Mutex::default(),
                _task: AbortOnDropHandle::new(task),
            }
        }))
    }

    pub fn plan(&self, required: &RequiredPaths<'_>) -> io::Result<MountPlan> {
        let mut folders = self.paths.resolved();
        if self.inotify.is_err() || *self.watched.lock() != folders {
            self.update(&folders)?;
        }
        folders.retain(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir()));
        // The paths are sorted, so this leaves the outermost folders.
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        let own = [required.folder, required.state_dir, required.scratch];
        let own = own.into_iter().filter(|path| path.exists());
        let kept: Vec<_> =
            own.filter_map(|path| Some((path, hidden_as(path, &folders)?))).collect();
        MountPlan::new(&self.namespace, &folders, &kept, required.folder)
    }

    pub fn update_or_log(&self) {
        if let Err(error) = self.update(&self.paths.resolved()) {
            tracing::error!("cannot hide a new private file from modules: {error}; restart lf");
        }
    }

    fn update(&self, paths: &[PathBuf]) -> io::Result<()> {
        // These are covered as each process starts.
        let folders = [&self.paths.socket_dirs[..], &[resolve(&self.paths.state_dir)]].concat();
        let is_file = |path: &&PathBuf| !is_within(path, &folders) && !path.is_dir();
        let files: Vec<_> = paths.iter().filter(is_file).cloned().collect();
        // Watch before looking, so that no change is missed.
        files.iter().for_each(|file| self.watch(file));
        let covered = self.namespace.cover_files(&files);
        *self.watched.lock() = if covered.is_ok() { paths.into() } else { Vec::new() };
        covered
    }

    /// Watches the nearest folder above `path` that exists.
    fn watch(&self, path: &Path) {
        let (Ok(inotify), Some(parent)) = (&self.inotify, path.parent()) else { return };
        self.names.lock().extend(path.file_name().map(Into::into));
        let add =
            || inotify.add_watch(parent, AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO);
        match add() {
            Err(Errno::ENOENT) => {
                self.watch(parent);
                // The folder may have appeared meanwhile.
                let _ = add();
            }
            Err(Errno::ENOSPC) => tracing::warn!(
                "cannot watch {}, so modules can read it if it is replaced while they run; raise \
                 `fs.inotify.max_user_watches`",
                path.display()
            ),
            _ => {}
        }
    }
}

/// Where `path` leads into one of the covered `folders`, if it does. A link inside such a folder is
/// hidden too, so it is not followed.
fn hidden_as(path: &Path, folders: &[PathBuf]) -> Option<PathBuf> {
    let mut reached = PathBuf::new();
    for component in path.components() {
        reached.push(component);
        if !is_within(&reached, folders) {
            reached = resolve(&reached);
        }
    }
    is_within(&reached, folders).then_some(reached)
}

async fn update_on_change(covers: Weak<Covers>) -> io::Result<()> {
    let events = match covers.upgrade().as_ref().map(|covers| &covers.inotify) {
        Some(Ok(inotify)) => inotify.as_fd().try_clone_to_owned()?,
        Some(Err(errno)) => return Err((*errno).into()),
        None => return Ok(()),
    };
    // Only its readiness is used, which any descriptor has.
    let events = pipe::Receiver::from_owned_fd_unchecked(events)?;
    loop {
        events.readable().await?;
        let Some(covers) = covers.upgrade() else { return Ok(()) };
        let Ok(inotify) = &covers.inotify else { return Ok(()) };
        let batch = match events.try_io(|| Ok(inotify.read_events()?)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            batch => batch?,
        };
        // An event without a name says that events were lost, or that a watched folder has gone.
        let matters = |name: Option<_>| {
            name.is_none_or(|name| covers.names.lock().contains::<OsString>(&name))
        };
        if batch.into_iter().any(|event| matters(event.name)) {
            covers.update_or_log();
        }
        tokio::task::consume_budget().await;
    }
}
