//! Life under a service manager: its sockets, its journal, and what it is told.

mod notify;
mod report;
mod sockets;
mod watchdog;

use std::env;
use std::sync::Arc;
use std::time::Duration;

use notify::Notifier;
pub use sockets::Inherited;
use tokio::sync::SetOnce;
use tokio_util::task::AbortOnDropHandle;

use crate::host::Host;

/// Meant for this process alone. With them a module could speak in the host's name.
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
const LAST_WORD: Duration = Duration::from_secs(1);

/// The manager that started this process. If there is none, it asks for nothing.
pub struct Manager {
    notifier: Option<Notifier>,
    watchdog: Option<Duration>,
}

/// Keeps the manager informed of one host, until it is dropped.
#[derive(Default)]
pub struct Service {
    started: Arc<SetOnce<()>>,
    said_stopping: Arc<SetOnce<()>>,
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
    /// Begins to report on `host`, whose control socket must be served by now.
    pub fn attend(self, host: &Arc<Host>) -> Service {
        let mut service = Service::default();
        let Some(notifier) = self.notifier.map(Arc::new) else { return service };
        if let Some(limit) = self.watchdog {
            let feed = watchdog::feed(Arc::clone(&notifier), host.control_socket(), limit);
            service.tasks.push(AbortOnDropHandle::new(tokio::spawn(feed)));
        }
        let (host, started) = (Arc::clone(host), Arc::clone(&service.started));
        let said_stopping = Arc::clone(&service.said_stopping);
        service.tasks.push(AbortOnDropHandle::new(tokio::spawn(async move {
            report::until_stopping(&notifier, &host, &started).await;
            let _ = said_stopping.set(());
        })));
        service
    }
}

impl Service {
    /// Every eager module is ready or has failed its first start.
    pub fn started(&self) {
        let _ = self.started.set(());
    }

    /// A host can shut down in less time than it takes to say so.
    pub async fn finish(self) {
        if !self.tasks.is_empty() {
            let _ = tokio::time::timeout(LAST_WORD, self.said_stopping.wait()).await;
        }
    }
}
