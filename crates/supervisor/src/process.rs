//! One started process, with its descendants, its output and its temporary files.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use nix::sys::signal::Signal;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::output::{Output, OutputSink};
use crate::reaper::{Group, Reaper, Restrictions, Tree};
use crate::spawn::{Command, Pipes};
use crate::sys;

/// A process in uninterruptible sleep outlasts SIGKILL, and must not hold up everything else.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long to wait for an exit after a failed connection. A dying process refuses connections a
/// moment before its exit is known, and the exit is the better explanation.
pub const EXIT_GRACE: Duration = Duration::from_millis(200);
/// How long a descendant that has left the process group may outlive the group in a stop.
const DETACHED_GRACE: Duration = Duration::from_secs(1);

/// Dropping this kills the process and its descendants, and removes its temporary files.
pub struct Process {
    pub output: Arc<Output>,
    name: Arc<str>,
    group: Group,
    scratch: Option<ScratchDir>,
    /// Nothing is written to stdin. Its closing tells the process that `lf` has gone.
    _stdin: OwnedFd,
    _reader: AbortOnDropHandle<()>,
}

impl Process {
    pub async fn spawn(
        reaper: &Arc<Reaper>,
        command: Command,
        restrictions: Restrictions,
        scratch: Option<ScratchDir>,
        sink: OutputSink,
    ) -> anyhow::Result<Self> {
        let program = command.program.clone();
        let (group, pipes) = reaper.spawn_piped(command, restrictions).await.map_err(|error| {
            let advice = match error.kind() {
                // The file itself is known to exist and be executable.
                ErrorKind::NotFound => {
                    "; check the interpreter on its `#!` line, and for CRLF line endings"
                }
                _ => sys::advice(&error),
            };
            anyhow!("cannot run {}: {error}{advice}", program.display())
        })?;
        let Pipes { stdin, stdout, stderr } = pipes;
        let name = Arc::clone(&sink.name);
        let output = Arc::new(Output::new(sink, stdout, stderr)?);
        let _reader = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&output).read_until_closed()));
        Ok(Self { output, name, group, scratch, _stdin: stdin, _reader })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.group.id.as_raw().cast_unsigned()
    }

    pub async fn exited(&self) -> ExitStatus {
        self.group.exited().await
    }

    pub(crate) fn tree(&self) -> Tree {
        self.group.tree()
    }

    /// Sends SIGTERM to every descendant, and waits without a limit until the process group is
    /// empty. Descendants outside the group are killed soon after that.
    pub async fn terminate(&self) {
        self.terminate_with(Signal::SIGTERM).await;
    }

    async fn terminate_with(&self, signal: Signal) {
        self.group.terminate(signal);
        self.group.emptied().await;
        if timeout(DETACHED_GRACE, self.group.gone()).await.is_err() {
            self.kill().await;
        }
    }

    /// As [`terminate`](Self::terminate), but the process group gets `signal`, and everything is
    /// killed after `grace`.
    pub(crate) async fn stop(&self, signal: Signal, grace: Duration) {
        if timeout(grace, self.terminate_with(signal)).await.is_err() {
            let (module, grace) = (&*self.name, lf_base::display_duration(grace));
            tracing::warn!(
                module,
                "still running {grace} after {signal} (stopTimeout); killing it"
            );
            self.kill().await;
        }
    }

    /// Has whatever is left killed, without waiting for that, and logs the last output.
    pub(crate) fn finish(&self) {
        self.group.kill();
        self.output.flush();
    }

    pub async fn kill(&self) {
        self.group.kill();
        if timeout(KILL_TIMEOUT, self.group.gone()).await.is_err() {
            let (module, pid) = (&*self.name, self.pid());
            tracing::warn!(module, "process {pid} or a descendant has outlasted SIGKILL");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.output.flush();
        if let Some((scratch, runtime)) = self.scratch.take().zip(Handle::try_current().ok()) {
            self.group.signal(Signal::SIGKILL);
            if scratch.remove_if_unused().is_err() {
                // The folder may hold any number of files, so removing it may block.
                runtime.spawn_blocking(move || drop(scratch));
            }
        }
    }
}

/// A sandboxed process's private folder. Dropping this removes it with all that it holds.
pub struct ScratchDir(pub(crate) PathBuf);

impl ScratchDir {
    pub(crate) fn create(path: PathBuf) -> anyhow::Result<Self> {
        let create = |path: &Path| {
            (DirBuilder::new().mode(0o700).create(path))
                .with_context(|| format!("cannot create {}", path.display()))
        };
        create(&path)?;
        let scratch = Self(path);
        create(&scratch.temporary())?;
        Ok(scratch)
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("sock")
    }

    fn remove_if_unused(&self) -> std::io::Result<()> {
        let _ = fs::remove_file(self.socket());
        fs::remove_dir(self.temporary()).and_then(|()| fs::remove_dir(&self.0))
    }

    /// The `TMPDIR`. The socket lies outside it, so that the process may empty it.
    pub(crate) fn temporary(&self) -> PathBuf {
        self.0.join("tmp")
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
