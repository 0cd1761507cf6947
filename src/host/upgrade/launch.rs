//! How this process was started, so that another binary can be started in the same way.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, getrlimit, rlim_t};

/// These describe descriptors that have since been taken.
const SPENT_VARIABLES: [&str; 3] = ["LISTEN_FDNAMES", "LISTEN_FDS", "LISTEN_PID"];

pub struct Launch {
    /// The path that the first binary was run by. Its links are unresolved, and may be pointed anew.
    pub binary: PathBuf,
    /// Whether the host stops when its terminal closes.
    pub has_terminal: bool,
    pub(super) arguments: Vec<OsString>,
    /// With the service manager's variables, which the host removes from its own.
    pub(super) environment: BTreeMap<OsString, OsString>,
    /// The limits before the host raised them. Modules get these.
    pub(super) open_files: Option<(rlim_t, rlim_t)>,
}

impl Launch {
    /// Call it before the host changes its environment or its limits.
    pub fn capture(binary: PathBuf, has_terminal: bool) -> Self {
        let is_spent = |name: &OsString| SPENT_VARIABLES.iter().any(|spent| name == spent);
        Self {
            binary,
            has_terminal,
            arguments: env::args_os().collect(),
            environment: env::vars_os().filter(|(name, _)| !is_spent(name)).collect(),
            open_files: getrlimit(Resource::RLIMIT_NOFILE).ok(),
        }
    }

    /// The path that this process was run by, as a shell would have found it.
    pub fn find_binary() -> std::io::Result<PathBuf> {
        let running = env::current_exe()?;
        let name = PathBuf::from(env::args_os().next().unwrap_or_default());
        let folders = match name.parent() == Some(Path::new("")) {
            true => Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default())),
            false => vec![PathBuf::new()],
        };
        let mut paths = folders.iter().flat_map(|folder| std::path::absolute(folder.join(&name)));
        let named = paths.find(|path| path.canonicalize().is_ok_and(|found| found == running));
        Ok(named.unwrap_or(running))
    }
}
