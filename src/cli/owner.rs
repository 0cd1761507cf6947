//! Runs a command as the owner of the state folder, with the variables of that user's service.
//!
//! A command that root ran itself would leave files that the service cannot open, and would look
//! for the secrets and the key in the wrong places.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use lf_discovery::{Environment, Location};
use nix::unistd::{Uid, User};

/// The name of the system service, and of its user.
const SERVICE: &str = "lf";
/// Set in the command that [`run_again`] runs, so that it does not switch again.
const SWITCHED: &str = "LF_AS_OWNER";

type Variables = BTreeMap<String, OsString>;

/// Replaces this process with the same command, run by the owner. Returns if there is no need to.
pub fn switch(location: &Location) -> Result<()> {
    let Some(owner) = owner(location).filter(|_| env::var_os(SWITCHED).is_none()) else {
        return Ok(());
    };
    let folders = [&*location.root, &*location.state_dir];
    let unit = Unit::show().filter(|unit| unit.is_run_by(&owner) && unit.uses_any(&folders));
    let other = Some(&owner).filter(|owner| owner.uid != Uid::effective());
    let (name, folder) = (&owner.name, location.state_dir.display());
    run_again(other, unit).with_context(|| format!("cannot run lf as {name}, who owns {folder}"))
}

/// As [`switch`], for a command that needs root's access to files: it takes only the service's
/// variables. Returns if none of `folders` is the service's.
pub fn take_variables(folders: &[&Path]) -> Result<()> {
    let user = User::from_uid(Uid::effective()).ok().flatten();
    let Some(user) = user.filter(|_| env::var_os(SWITCHED).is_none()) else { return Ok(()) };
    match Unit::show() {
        Some(unit) if (user.uid.is_root() || unit.is_run_by(&user)) && unit.uses_any(folders) => {
            run_again(None, Some(unit)).context("cannot run lf with its service's variables")
        }
        _ => Ok(()),
    }
}

/// Returns only if the command cannot run.
fn run_again(other: Option<&User>, unit: Option<Unit>) -> io::Result<()> {
    let mut command = Command::new(lf_supervisor::sys::own_binary()?);
    command.arg0("lf").args(env::args_os().skip(1));
    command.env_clear().envs(variables(other, unit)).env(SWITCHED, "1");
    if let Some(other) = other {
        // This drops root's supplementary groups too.
        command.uid(other.uid.as_raw()).gid(other.gid.as_raw());
    }
    Err(command.exec())
}

/// The folder's owner, if root is using another user's folder or the service's user its own.
fn owner(location: &Location) -> Option<User> {
    let (uid, current) =
        (Uid::from_raw(location.state_dir.metadata().ok()?.uid()), Uid::effective());
    let owner = User::from_uid(uid).ok()??;
    let is_service = uid == current && owner.name == SERVICE;
    (is_service || (current.is_root() && !uid.is_root())).then_some(owner)
}

/// The caller's variables, overridden by the service's. Only the caller's `LF_*` take precedence.
fn variables(other: Option<&User>, unit: Option<Unit>) -> Variables {
    let (given, mut variables): (Variables, Variables) =
        Environment::of_process().vars.into_iter().partition(|(name, _)| name.starts_with("LF_"));
    if let Some(owner) = other {
        variables.retain(|name, _| !name.starts_with("XDG_") && name != "TMPDIR");
        variables.insert("HOME".into(), owner.dir.clone().into());
        variables.extend(["USER", "LOGNAME"].map(|name| (name.into(), owner.name.clone().into())));
    }
    variables.extend(unit.iter().flat_map(Unit::variables));
    variables.extend(given);
    variables
}

/// The system service's settings with their overrides, as `NAME=value` lines.
struct Unit(String);

impl Unit {
    /// `None` on a machine that systemd does not run.
    fn show() -> Option<Self> {
        let names = "--property=User,WorkingDirectory,StateDirectory,Environment,EnvironmentFiles";
        let shown = Command::new("systemctl").args(["show", names, SERVICE]).output().ok()?;
        String::from_utf8(shown.stdout).ok().map(Self)
    }

    fn values(&self, name: &'static str) -> impl DoubleEndedIterator<Item = &str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix('='))
    }

    fn words(&self, name: &'static str) -> impl Iterator<Item = String> {
        self.values(name).flat_map(|value| shell_words::split(value).unwrap_or_default())
    }

    fn state_directories(&self) -> impl Iterator<Item = PathBuf> {
        self.words("StateDirectory").map(|name| Path::new("/var/lib").join(name))
    }

    fn is_run_by(&self, user: &User) -> bool {
        self.values("User").any(|name| name == user.name)
    }

    fn uses_any(&self, folders: &[&Path]) -> bool {
        let wanted = Vec::from_iter(folders.iter().flat_map(|folder| folder.canonicalize()));
        let own =
            self.values("WorkingDirectory").map(PathBuf::from).chain(self.state_directories());
        own.flat_map(|folder| folder.canonicalize()).any(|folder| wanted.contains(&folder))
    }

    /// As in systemd, a later file overrides an earlier one, and any file overrides `Environment=`.
    fn variables(&self) -> Variables {
        let mut env = Environment::default();
        for file in self.values("EnvironmentFiles").rev() {
            let path = file.rsplit_once(" (ignore_errors=").map_or(file, |(path, _)| path);
            env.add_file(Path::new(path));
        }
        let mut variables = Variables::new();
        let state = env::join_paths(self.state_directories()).ok();
        variables.extend(state.map(|folders| ("STATE_DIRECTORY".into(), folders)));
        variables.extend(self.words("Environment").filter_map(|assignment| {
            assignment.split_once('=').map(|(name, value)| (name.into(), value.into()))
        }));
        variables.extend(env.vars);
        variables
    }
}
