//! One started process, with its descendants and its output.

use std::io;
use std::path::PathBuf;
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use nix::sys::signal::Signal;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::output::{Output, OutputSink};
use crate::reaper::{Group, Reaper, Restrictions};
use crate::sandbox::ScratchDir;
use crate::sys;

/// A process in uninterruptible sleep outlasts SIGKILL, and must not hold up everything else.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long to wait for an exit after a failed connection. A dying process refuses connections a
/// moment before its exit is known, and the exit is the better explanation.
pub const EXIT_GRACE: Duration = Duration::from_millis(200);

/// Dropping this kills the process and its descendants, and removes its temporary files.
pub struct Process {
    pub output: Arc<Output>,
    group: Group,
    scratch: Option<ScratchDir>,
    /// Nothing is written to stdin. Its closing tells the process that `lf` has gone.
    _stdin: Option<ChildStdin>,
    _reader: AbortOnDropHandle<()>,
}

impl Process {
    pub fn spawn(
        reaper: &Arc<Reaper>,
        mut command: Command,
        restrictions: Restrictions,
        scratch: Option<ScratchDir>,
        sink: OutputSink,
    ) -> anyhow::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = PathBuf::from(command.get_program());
        let (group, child) = reaper.spawn_restricted(command, restrictions).map_err(|error| {
            anyhow!("cannot run {}: {error}{}", program.display(), spawn_advice(&error))
        })?;
        let (stdout, stderr) = child.stdout.zip(child.stderr).context("the child has no pipes")?;
        let output = Arc::new(Output::new(sink, stdout.into(), stderr.into())?);
        let _reader = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&output).read_until_closed()));
        Ok(Self { output, group, scratch, _stdin: child.stdin, _reader })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.group.pid()
    }

    pub async fn exited(&self) -> ExitStatus {
        self.group.exited().await
    }

    /// Sends SIGTERM to the whole group, and waits without a limit until the group is empty.
    pub async fn terminate(&self) {
        self.group.signal(Signal::SIGTERM);
        // A paused process sees the signal only once it runs again.
        self.group.signal(Signal::SIGCONT);
        self.group.emptied().await;
    }

    /// As [`terminate`](Self::terminate), but kills the group after `grace`.
    pub(crate) async fn stop(&self, grace: Duration) {
        if timeout(grace, self.terminate()).await.is_err() {
            let (module, grace) = (self.output.name(), lf_base::display_duration(grace));
            tracing::warn!(module, "still running {grace} after SIGTERM (stopTimeout); killing it");
            self.kill().await;
        }
    }

    pub async fn kill(&self) {
        self.group.signal(Signal::SIGKILL);
        if timeout(KILL_TIMEOUT, self.group.emptied()).await.is_err() {
            let module = self.output.name();
            tracing::warn!(module, "process group {} has outlasted SIGKILL", self.pid());
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.output.flush();
        if let Some((scratch, runtime)) = self.scratch.take().zip(Handle::try_current().ok()) {
            self.group.signal(Signal::SIGKILL);
            // The folder may hold any number of files, so removing it may block.
            runtime.spawn_blocking(move || drop(scratch));
        }
    }
}

/// What to do about a failed spawn of a file that is known to exist and be executable.
fn spawn_advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => {
            "; check the interpreter on its `#!` line, and for CRLF line endings"
        }
        _ => sys::advice(error),
    }
}
