//! Tells the SIGHUP of a terminal that closes from the SIGHUP that asks for a reload.
//!
//! The terminal has hung up on the host if it closes at about the time of a SIGHUP; terminal
//! programs do the two in either order. A host that outlives its terminal with no SIGHUP, as after
//! `disown`, has been detached.

use std::fs::File;
use std::future::pending;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::Duration;

use lf_supervisor::signals::Signals;
use nix::libc;
use signal_hook::consts::SIGHUP;
use tokio::io::Interest;
use tokio::net::unix::pipe::Receiver;
use tokio::time::{sleep, timeout};

/// How far apart the signal and the closing may be.
const HANGUP_TIMEOUT: Duration = Duration::from_secs(5);
/// The kernel sends the signal of a session that ends just before it takes the terminal away.
const SESSION_END_DELAY: Duration = Duration::from_millis(100);

pub struct Terminal {
    device: Receiver,
    /// Whether it was the process's controlling terminal at the start.
    was_controlling: bool,
    hangups: Signals,
}

impl Terminal {
    pub fn find() -> Option<Self> {
        let controlling = open_controlling().ok();
        let was_controlling = controlling.is_some();
        let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
        let stream = [stderr.as_fd(), stdout.as_fd(), stdin.as_fd()].into_iter();
        let stream =
            stream.filter(IsTerminal::is_terminal).find_map(|fd| fd.try_clone_to_owned().ok());
        let device = stream.or(controlling.map(Into::into))?;
        let device = Receiver::from_owned_fd_unchecked(device).ok()?;
        Some(Self { device, was_controlling, hangups: Signals::new(&[SIGHUP]).ok()? })
    }

    /// Returns when the terminal has hung up on the host, which may be never.
    pub async fn hung_up(self) {
        let Self { device, was_controlling, mut hangups } = self;
        loop {
            tokio::select! {
                biased;
                () = closed(&device) => break,
                () = hangups.next() => {}
            }
            let session_ended = async {
                sleep(SESSION_END_DELAY).await;
                let is_gone = |error: io::Error| error.raw_os_error() == Some(libc::ENXIO);
                if !(was_controlling && open_controlling().is_err_and(is_gone)) {
                    pending().await
                }
            };
            tokio::select! {
                () = closed(&device) => return,
                () = session_ended => return,
                () = sleep(HANGUP_TIMEOUT) => {}
            }
        }
        if timeout(HANGUP_TIMEOUT, hangups.next()).await.is_err() {
            pending().await
        }
    }
}

/// Waits until the terminal's other end is closed. Nothing is read, so typed input stays queued.
async fn closed(device: &Receiver) {
    while let Ok(ready) = device.ready(Interest::READABLE).await {
        if ready.is_read_closed() {
            return;
        }
        // This only clears the readiness.
        let _ = device.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
    }
    pending().await
}

fn open_controlling() -> io::Result<File> {
    File::open("/dev/tty")
}

/// True under `nohup`, until SIGHUP is given a handler.
#[expect(unsafe_code)]
pub fn is_hangup_ignored() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
