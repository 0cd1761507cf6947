//! Which paths a sandboxed process is granted.
//!
//! Landlock can only allow, and a rule covers a whole tree. So a tree that holds something
//! protected is granted piecemeal: each entry, except the one that leads to the protected path.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, ensure};
use lf_config::Sandbox;

use super::private::{PrivatePaths, is_within, resolve};
use crate::network;

/// What a folder of programs may have beside it. conda keeps OpenSSL's files in `ssl`, which is not
/// granted whole, since it may hold private keys.
const SIBLINGS: [&str; 6] =
    ["lib", "lib64", "libexec", VENV_FILE, "ssl/openssl.cnf", "ssl/cacert.pem"];
const VENV_FILE: &str = "pyvenv.cfg";
const SYSTEM_PATHS: &[&str] = &[
    "/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/proc", "/sbin", "/sys", "/usr",
];
/// Devices that hold nothing.
const DEVICES: &[&str] = &["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];
/// The C library looks up names through these.
const RESOLVER_SOCKETS: &[&str] = &["/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Right {
    /// To see names, and no contents.
    List,
    /// To read and to execute.
    Read,
    Write,
}

/// A right to a path without links, and to all below it.
pub type Grant = (PathBuf, Right);

/// What one process must reach.
pub struct RequiredPaths<'a> {
    pub folder: &'a Path,
    pub state_dir: &'a Path,
    pub scratch: &'a Path,
    /// The files that are run to start the process.
    pub programs: Vec<PathBuf>,
    /// The process's `PATH`.
    pub search_path: &'a OsStr,
}

/// Everything but the private paths.
///
/// A folder above a private path gets no right to create or remove entries. Such a right would hold
/// for all below the folder, so that a process could delete the store or replace the secrets.
pub fn standard(required: &RequiredPaths<'_>, private: &PrivatePaths) -> Vec<Grant> {
    let mut plan = Plan::new(required, private);
    // The sockets hold no secret, and protecting them there would cost the whole temporary folder.
    let temporary = [resolve(&env::temp_dir()), resolve("/tmp".as_ref())];
    let is_temporary = |path: &Path| temporary.iter().any(|folder| path.parent() == Some(folder));
    plan.protected.retain(|path| !(private.socket_dirs.contains(path) && is_temporary(path)));
    // Programs create this folder on first use, which a process could not do.
    if let Some(home) = env::home_dir() {
        let _ = DirBuilder::new().mode(0o700).create(home.join(".cache"));
    }
    plan.allow(&["/"], Right::Write, &[]);
    plan.grants
}

pub fn allows_temporary_files(grants: &[Grant]) -> bool {
    let temporary = resolve(&env::temp_dir());
    grants.iter().any(|(path, right)| *right == Right::Write && temporary.starts_with(path))
}

/// Only what the process needs and what it has `listed`.
pub fn strict(
    required: &RequiredPaths<'_>,
    listed: &Sandbox,
    private: &PrivatePaths,
) -> anyhow::Result<Vec<Grant>> {
    let own = [required.state_dir, required.scratch].map(resolve);
    let mut plan = Plan::new(required, private);

    let Sandbox { read, write } = listed;
    for (paths, right) in [(read, Right::Read), (write, Right::Write)] {
        for path in paths.iter().filter(|path| !is_within(&resolve(path), &own)) {
            plan.check_listed(path)?;
            plan.allow(&[path], right, &[]);
        }
    }
    plan.allow(&[required.folder], Right::Read, &[]);
    plan.allow(&required.programs, Right::Read, &[]);
    plan.allow(&[DEVICES, RESOLVER_SOCKETS].concat(), Right::Write, &[]);

    // The project is not granted merely for lying within a system folder.
    let mut excluded = vec![private.root.clone()];
    plan.allow(SYSTEM_PATHS, Right::Read, &excluded);
    // This file is often a link into /run.
    plan.allow(&["/etc/resolv.conf"], Right::Read, &excluded);
    plan.allow(&network::trusted_roots(), Right::Read, &excluded);
    // These hold programs, and beside them keys and tokens.
    if let Some(home) = env::home_dir() {
        excluded.extend(["", ".local", ".cargo"].map(|folder| resolve(&home.join(folder))));
    }
    plan.allow(&installations(required.search_path, &required.programs), Right::Read, &excluded);
    Ok(plan.grants)
}

struct Plan {
    grants: Vec<Grant>,
    protected: Vec<PathBuf>,
}

impl Plan {
    fn new(required: &RequiredPaths<'_>, private: &PrivatePaths) -> Self {
        let own = [required.state_dir, required.scratch].map(|path| (resolve(path), Right::Write));
        Self { grants: own.into(), protected: private.resolved() }
    }

    fn check_listed(&self, path: &Path) -> anyhow::Result<()> {
        let real = path.canonicalize().with_context(|| {
            format!("lists {} in `sandbox`; create it or take it off the list", path.display())
        })?;
        let (allowed, real) = (!is_within(&real, &self.protected), real.display());
        ensure!(allowed, "lists {real} in `sandbox`, which is private to lf; take it off the list");
        Ok(())
    }

    /// Grants those of `paths` that exist, leaving out any `excluded` tree that they hold. Unlike
    /// a protected tree, an excluded tree still allows a path inside it to be granted.
    fn allow(&mut self, paths: &[impl AsRef<Path>], right: Right, excluded: &[PathBuf]) {
        let exceptions = [&self.protected, excluded].concat();
        for path in paths.iter().filter_map(|path| path.as_ref().canonicalize().ok()) {
            if !is_within(&path, &self.protected) {
                self.allow_except(path, right, &exceptions);
            }
        }
    }

    fn allow_except(&mut self, path: PathBuf, right: Right, exceptions: &[PathBuf]) {
        if !exceptions.iter().any(|hole| hole.starts_with(&path)) {
            self.grants.push((path, right));
        } else if !exceptions.contains(&path) {
            for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
                // A link's target is granted only if it is allowed under its own path.
                if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                    self.allow_except(entry.path(), right, exceptions);
                }
            }
            // Python finds what it imports by listing folders.
            self.grants.push((path, Right::List));
        }
    }
}

/// The installations of each absolute entry of `search_path` and of `programs`. Not all exist.
fn installations(search_path: &OsStr, programs: &[PathBuf]) -> Vec<PathBuf> {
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
