//! The process that kills every module when `lf` ends, however it ends.
//!
//! A parent-death signal reaches only direct children. So one small process, in a session of its
//! own, reads process groups from a pipe and kills them when the pipe closes. Each child writes
//! its own entry between `fork` and `exec`, so there is no moment at which it runs unregistered.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::{Pid, setsid};

use crate::sys;

/// The argument that makes the `lf` binary the guardian. A name alone would not survive an emulator.
pub const ARGUMENT: &str = "--guardian";

/// Names an entry, since `lf` never learns the pid of a child whose `exec` failed.
pub type Ticket = u32;

/// `lf`'s side of the pipe.
pub struct Guardian {
    /// Held so that a write cannot raise SIGPIPE while a dead guardian is being replaced.
    reader: PipeReader,
    writer: PipeWriter,
}

impl Guardian {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { reader, writer })
    }

    /// Starts a guardian process that knows of no group yet.
    pub fn spawn(&self) -> io::Result<Pid> {
        let mut command = Command::new(sys::own_binary()?);
        command.arg0("lf-guardian").arg(ARGUMENT).env_clear().current_dir("/");
        command.stdin(self.reader.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null());
        let deaf = SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]);
        let set_up = move || Ok(setsid().and_then(|_| deaf.thread_block())?);
        // SAFETY: between fork and exec this makes two async-signal-safe system calls.
        #[expect(unsafe_code)]
        unsafe {
            command.pre_exec(set_up)
        };
        Ok(Pid::from_raw(command.spawn()?.id().cast_signed()))
    }

    /// Async-signal-safe, and atomic because an entry is smaller than `PIPE_BUF`.
    pub fn register(&self, ticket: Ticket, group: Pid) -> io::Result<()> {
        let entry = u64::from(ticket) << 32 | u64::from(group.as_raw().cast_unsigned());
        nix::unistd::write(&self.writer, &entry.to_ne_bytes())?;
        Ok(())
    }

    pub fn forget(&self, ticket: Ticket) {
        // The pipe is full only if someone has paused the guardian, which then kills nothing.
        let _ = self.register(ticket, Pid::from_raw(0));
    }
}

/// The guardian's whole life.
pub fn run() {
    sys::set_process_name(c"lf-guardian");
    let mut groups = HashMap::new();
    let mut entry = [0; 8];
    while io::stdin().read_exact(&mut entry).is_ok() {
        let entry = u64::from_ne_bytes(entry);
        match ((entry >> 32) as Ticket, entry as i32) {
            (ticket, group @ 2..) => groups.insert(ticket, Pid::from_raw(group)),
            (ticket, _) => groups.remove(&ticket),
        };
    }
    for group in groups.into_values() {
        let _ = killpg(group, Signal::SIGKILL);
    }
}
