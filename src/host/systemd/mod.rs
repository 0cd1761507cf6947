//! Running under a service manager: socket activation, the journal, and notifications.

mod notify;
mod report;
mod sockets;
mod watchdog;

use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use notify::Notifier;
pub use report::Reporter;
pub use sockets::Inherited;
use tokio::sync::SetOnce;
use tokio_util::task::AbortOnDropHandle;

/// These are meant for this process alone. With them a module could impersonate the host.
const VARIABLES: [&str; 7] = [
    "JOURNAL_STREAM",
    "LISTEN_FDNAMES",
    "LISTEN_FDS",
    "LISTEN_PID",
    "NOTIFY_SOCKET",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
];
/// How long an exit waits for a manager that is not reading.
const FINAL_NOTIFY_TIMEOUT: Duration = Duration::from_secs(1);

/// The manager that started this process. Both fields are `None` if there is no manager.
pub struct Manager {
    notifier: Option<Notifier>,
    watchdog: Option<Duration>,
}

/// Keeps the manager informed of one host, until it is dropped.
#[derive(Default)]
pub struct Service {
    started: Arc<SetOnce<()>>,
    sent_stopping: Arc<SetOnce<()>>,
    tasks: Vec<AbortOnDropHandle<()>>,
}

/// Whether stderr is the journal's stream. The variable alone may have outlived a redirection.
pub fn stderr_is_journal() -> bool {
    nix::sys::stat::fstat(std::io::stderr()).is_ok_and(|stderr| {
        env::var("JOURNAL_STREAM") == Ok(format!("{}:{}", stderr.st_dev, stderr.st_ino))
    })
}

/// Takes what the manager has passed, so that no child inherits any of it.
///
/// # Safety
///
/// It changes the environment, so the process must not have a second thread yet.
#[expect(unsafe_code)]
pub unsafe fn inherit() -> anyhow::Result<(Manager, Inherited)> {
    let notifier = env::var_os("NOTIFY_SOCKET").filter(|name| !name.is_empty()).map(Notifier::new);
    let watchdog = sd_notify::watchdog_enabled().filter(|limit| !limit.is_zero());
    let sockets = sockets::take();
    for name in VARIABLES {
        // SAFETY: the caller vouches that no other thread can be reading the environment.
        unsafe { env::remove_var(name) };
    }
    Ok((Manager { notifier, watchdog }, sockets?))
}

impl Manager {
    pub fn start_reporting(self, reporter: Reporter, control_socket: PathBuf) -> Service {
        let mut service = Service::default();
        let Some(notifier) = self.notifier.map(Arc::new) else { return service };
        if let Some(limit) = self.watchdog {
            let feed = watchdog::feed(Arc::clone(&notifier), control_socket, limit);
            service.tasks.push(AbortOnDropHandle::new(tokio::spawn(feed)));
        }
        let started = Arc::clone(&service.started);
        let sent_stopping = Arc::clone(&service.sent_stopping);
        service.tasks.push(AbortOnDropHandle::new(tokio::spawn(async move {
            reporter.run(&notifier, &started).await;
            let _ = sent_stopping.set(());
        })));
        service
    }
}

impl Service {
    /// Reports that every eager module is ready or has failed its first start.
    pub fn started(&self) {
        let _ = self.started.set(());
    }

    /// Waits for `STOPPING=1` to be sent, since a host can shut down faster than that.
    pub async fn finish(self) {
        if !self.tasks.is_empty() {
            let _ = tokio::time::timeout(FINAL_NOTIFY_TIMEOUT, self.sent_stopping.wait()).await;
        }
    }
}
