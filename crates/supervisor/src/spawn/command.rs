//! What to run. The standard library's `Command` does not tell all that it has been given.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, pipe};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

#[derive(Clone)]
pub struct Command {
    /// A path, since `PATH` is not searched.
    pub program: PathBuf,
    /// The first is the name that the process is given.
    pub arguments: Vec<OsString>,
    /// The whole environment.
    pub environment: BTreeMap<OsString, OsString>,
    /// The working folder, if it is not `lf`'s own.
    pub folder: Option<PathBuf>,
}

impl Command {
    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.environment.insert(name.into(), value.as_ref().into());
        self
    }
}

/// One end of a pipe for each standard stream.
pub(crate) struct Pipes {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

impl Pipes {
    /// The ends that `lf` keeps, and the child's.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (stdin, stdout, stderr) = (pipe()?, pipe()?, pipe()?);
        Ok((
            Self { stdin: stdin.1.into(), stdout: stdout.0.into(), stderr: stderr.0.into() },
            Self { stdin: stdin.0.into(), stdout: stdout.1.into(), stderr: stderr.1.into() },
        ))
    }
}
