//! Hides paths from a process by mounting something empty over them.
//!
//! `lf` keeps one mount namespace in which no process runs. Each module's namespace is a copy that
//! receives the later mounts of that one, so a single mount hides a file from every module.

use std::ffi::{CStr, CString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, clone, setns, unshare};
use nix::sys::stat::Mode;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{chdir, fchdir, getegid, geteuid, mkdir};

const HELPER_STACK_BYTES: usize = 256 * 1024;
/// A process keeps its folder, its state folder and its scratch folder.
const MAX_KEPT_FOLDERS: usize = 3;
const NULL_DEVICE: &CStr = c"/dev/null";
const NONE: Option<&CStr> = None;

pub struct Namespace {
    /// Gives the right to mount to a user who lacks it. It maps only that user, to the same id.
    user: Option<File>,
    mounts: File,
    /// What covers a file: a device on a mount that allows no devices, which not even root can open.
    file_cover: OwnedFd,
}

impl Namespace {
    pub fn new() -> io::Result<Self> {
        in_helper(|| Self::create(false)).or_else(|_| in_helper(|| Self::create(true)))
    }

    fn create(needs_user: bool) -> io::Result<Self> {
        let (root, uid, gid) = (identity(&fs::metadata("/")?), geteuid(), getegid());
        if needs_user {
            unshare(CloneFlags::CLONE_NEWUSER)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
            fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
        }
        enter_copy()?;
        let file_cover = mount_file_cover()?;
        set_propagation(MsFlags::MS_SHARED)?;
        let user = needs_user.then(|| File::open("/proc/self/ns/user")).transpose()?;
        let mounts = File::open("/proc/self/ns/mnt")?;

        // A security policy may allow the namespace and refuse its use, so try each step once.
        setns(&mounts, CloneFlags::CLONE_NEWNS)?;
        if identity(&fs::metadata("/")?) != root {
            return Err(io::Error::other("joining it would leave the chroot"));
        }
        enter_copy()?;
        cover_folder(c"/dev")?;
        Ok(Self { user, mounts, file_cover })
    }

    fn join(&self) -> nix::Result<()> {
        if let Some(user) = &self.user {
            setns(user, CloneFlags::CLONE_NEWUSER)?;
        }
        setns(&self.mounts, CloneFlags::CLONE_NEWNS)
    }

    /// Covers those of `paths` that are files and have no cover yet, here and in every copy.
    pub fn cover_files(&self, paths: &[PathBuf]) -> io::Result<()> {
        // A cover is a character device.
        let is_exposed = |path: &&PathBuf| {
            let kind = path.symlink_metadata().map(|found| found.file_type());
            kind.is_ok_and(|kind| kind.is_file() || kind.is_fifo())
        };
        in_helper(|| {
            self.join()?;
            for path in paths.iter().filter(is_exposed) {
                match bind_file(&self.file_cover, path) {
                    // The file has been removed or replaced meanwhile.
                    Ok(()) | Err(Errno::ENOENT) => {}
                    Err(errno) => return Err(errno.into()),
                }
            }
            Ok(())
        })
    }
}

/// The mounts of one process, prepared so that making them allocates nothing.
pub struct MountPlan {
    namespace: Arc<Namespace>,
    covered: Vec<CString>,
    kept: Vec<KeptFolder>,
    working_folder: CString,
}

/// A folder that stays within reach below a covered one.
struct KeptFolder {
    source: CString,
    /// The folders to create in the cover, outermost first. The last is the mount point.
    targets: Vec<CString>,
}

impl MountPlan {
    /// `kept` pairs a folder with the place where it is to appear below one of `covered`.
    pub fn new(
        namespace: &Arc<Namespace>,
        covered: &[PathBuf],
        kept: &[(&Path, PathBuf)],
        working_folder: &Path,
    ) -> io::Result<Self> {
        let keep = |(source, target): &(&Path, PathBuf)| {
            let inside =
                target.ancestors().take_while(|path| !covered.iter().any(|top| top == path));
            let mut targets = inside.map(c_path).collect::<io::Result<Vec<_>>>()?;
            targets.reverse();
            io::Result::Ok(KeptFolder { source: c_path(source)?, targets })
        };
        Ok(Self {
            namespace: Arc::clone(namespace),
            covered: covered.iter().map(|path| c_path(path)).collect::<io::Result<_>>()?,
            kept: kept.iter().map(keep).collect::<io::Result<_>>()?,
            working_folder: c_path(working_folder)?,
        })
    }

    /// Moves this process to a namespace of its own. Async-signal-safe.
    pub fn enter(&self) -> nix::Result<()> {
        self.namespace.join()?;
        enter_copy()?;
        let mut sources = [const { None }; MAX_KEPT_FOLDERS];
        for (source, kept) in sources.iter_mut().zip(&self.kept) {
            *source = Some(open_path(&kept.source)?);
        }
        self.covered.iter().try_for_each(|folder| cover_folder(folder))?;
        for (source, kept) in sources.iter().flatten().zip(&self.kept) {
            for target in &kept.targets {
                // The folder may exist. Any other failure fails the mount.
                let _ = mkdir(&**target, Mode::S_IRWXU);
            }
            if let Some(target) = kept.targets.last() {
                fchdir(source)?;
                mount(Some(c"."), &**target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
            }
        }
        self.covered.iter().try_for_each(|folder| seal(folder))?;
        chdir(&*self.working_folder)
    }
}

/// Enters a copy of the current namespace, which receives mounts from it and sends none back.
fn enter_copy() -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    set_propagation(MsFlags::MS_SLAVE)
}

fn set_propagation(kind: MsFlags) -> nix::Result<()> {
    mount(NONE, c"/", NONE, MsFlags::MS_REC | kind, NONE)
}

fn cover_folder(path: &CStr) -> nix::Result<()> {
    mount(Some(c"lf"), path, Some(c"tmpfs"), MsFlags::empty(), Some(c"mode=700"))
}

/// A cover is a copy of this mount, since a change of flags after mounting would reach no other
/// namespace. The mount has to lie somewhere, so it lies under a working `/dev/null`.
fn mount_file_cover() -> nix::Result<OwnedFd> {
    let working = open_path(NULL_DEVICE)?;
    bind_file(&working, NULL_DEVICE)?;
    seal(NULL_DEVICE)?;
    let cover = open_path(NULL_DEVICE)?;
    bind_file(&working, NULL_DEVICE)?;
    Ok(cover)
}

fn bind_file(source: &OwnedFd, target: &(impl NixPath + ?Sized)) -> nix::Result<()> {
    let source = format!("/proc/self/fd/{}", source.as_raw_fd());
    mount(Some(&*source), target, NONE, MsFlags::MS_BIND, NONE)
}

fn open_path(path: &CStr) -> nix::Result<OwnedFd> {
    open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())
}

fn seal(path: &CStr) -> nix::Result<()> {
    let flags = MsFlags::MS_RDONLY | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC | MsFlags::MS_NOSUID;
    mount(NONE, path, NONE, MsFlags::MS_REMOUNT | MsFlags::MS_BIND | flags, NONE)
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// Runs `work` in a process that shares this one's memory and open files, and waits for it. A
/// process with threads cannot change its own namespaces.
fn in_helper<T>(work: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let (mut stack, mut outcome) = (vec![0; HELPER_STACK_BYTES], None);
    let run = Box::new(|| {
        outcome = Some(work());
        0
    });
    let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK | CloneFlags::CLONE_FILES;
    // SAFETY: this thread is suspended until the helper ends, so the helper alone uses its
    // thread-local data and what `run` borrows. Other threads run on and release their locks. The
    // work is a few system calls, which need a small part of the stack.
    #[expect(unsafe_code)]
    let helper = unsafe { clone(run, &mut stack, flags, None) }?;
    // The helper sends no signal at its end, which also keeps it from the reaper.
    while waitpid(helper, Some(WaitPidFlag::__WCLONE)) == Err(Errno::EINTR) {}
    outcome.unwrap_or_else(|| Err(io::Error::other("the helper process was killed")))
}
