//! Running under a service manager: socket activation, the journal, and notifications.

mod notify;
mod report;

use std::env;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use sd_notify::NotifyState;
use socket2::{SockRef, Socket, Type};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::SetOnce;
use tokio_util::task::AbortOnDropHandle;

use self::notify::{Notifier, feed_watchdog};
use super::addresses::Addresses;
use super::reload::Reloader;
use super::services::Services;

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
/// The watchdog's limit during an upgrade, when the host answers nobody.
const WATCHDOG_WHILE_UPGRADING: Duration = Duration::from_secs(15 * 60);

/// The manager that started this process. Both fields are `None` if there is no manager.
pub struct Manager {
    notifier: Option<Notifier>,
    watchdog: Option<Duration>,
}

/// Keeps the manager informed of one host, until it is dropped.
#[derive(Default)]
pub struct Service {
    started: Arc<SetOnce<()>>,
    /// Ends once the manager knows that the host is stopping or upgrading.
    reporter: Option<AbortOnDropHandle<()>>,
    watchdog: Option<AbortOnDropHandle<()>>,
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
    let sockets = take_sockets();
    for name in VARIABLES {
        // SAFETY: the caller vouches that no other thread can be reading the environment.
        unsafe { env::remove_var(name) };
    }
    Ok((Manager { notifier, watchdog }, sockets?))
}

impl Manager {
    /// The control socket must be served already, or be kept until an upgrade has ended.
    pub fn report(
        self,
        services: &Services,
        reloader: &Reloader,
        addresses: Arc<Addresses>,
    ) -> Service {
        let mut service = Service::default();
        let Some(notifier) = self.notifier.map(Arc::new) else { return service };
        let feed = self.watchdog.map(|limit| {
            let (notifier, addresses) = (Arc::clone(&notifier), Arc::clone(&addresses));
            let started = Arc::clone(&service.started);
            let is_taking_over = addresses.sockets.is_kept();
            async move {
                if is_taking_over {
                    started.wait().await;
                    notifier.set_watchdog(limit).await;
                }
                feed_watchdog(notifier, addresses, limit).await;
            }
        });
        service.watchdog = feed.map(|feed| AbortOnDropHandle::new(tokio::spawn(feed)));
        let feeding = service.watchdog.as_ref().map(AbortOnDropHandle::abort_handle);
        let (supervisor, closing) = (Arc::clone(&services.supervisor), services.closing.clone());
        let (reloads, started) = (reloader.subscribe(), Arc::clone(&service.started));
        service.reporter = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::select! {
                biased;
                () = closing.cancelled() => {}
                () = report::follow(&notifier, &supervisor, reloads, &started) => {}
            }
            if !addresses.sockets.is_kept() {
                return notifier
                    .send(&[NotifyState::Stopping, NotifyState::Status("Shutting down")])
                    .await;
            }
            if let Some(feeding) = feeding {
                feeding.abort();
                notifier.set_watchdog(WATCHDOG_WHILE_UPGRADING).await;
            }
            let mut states = vec![NotifyState::Reloading, NotifyState::Status("Upgrading")];
            states.extend(NotifyState::monotonic_usec_now());
            notifier.send(&states).await;
        })));
        service
    }
}

impl Service {
    /// Reports that every eager module is ready or has failed its first start.
    pub fn started(&self) {
        let _ = self.started.set(());
    }

    /// Waits for the last message to be sent, since a host can shut down faster than that.
    pub async fn finish(self) {
        if let Some(reporter) = self.reporter {
            let _ = tokio::time::timeout(FINAL_NOTIFY_TIMEOUT, reporter).await;
        }
    }
}

/// Listeners that were opened for the host. Any that are TCP take the place of `listen`.
#[derive(Default)]
pub struct Inherited {
    pub tcp: Vec<TcpListener>,
    pub unix: Vec<UnixListener>,
}

/// The listeners that `LISTEN_FDS` passes to this process, made close-on-exec. Call it once.
fn take_sockets() -> anyhow::Result<Inherited> {
    let mut inherited = Inherited::default();
    for fd in sd_notify::listen_fds().context("cannot take the sockets in LISTEN_FDS")? {
        let advice = "the socket unit needs ListenStream= and Accept=no";
        adopt(fd, &mut inherited)
            .with_context(|| format!("cannot listen on descriptor {fd} of LISTEN_FDS; {advice}"))?;
    }
    Ok(inherited)
}

#[expect(unsafe_code)]
fn adopt(fd: RawFd, inherited: &mut Inherited) -> anyhow::Result<()> {
    // SAFETY: `listen_fds` has found it open, and nothing is closed meanwhile.
    let borrowed = unsafe { BorrowedFd::borrow_raw(fd) };
    let socket = SockRef::from(&borrowed);
    let is_listener = socket.r#type()? == Type::STREAM && socket.peer_addr().is_err();
    ensure!(is_listener, "it is not a listening stream socket");
    // SAFETY: this process has opened no listener yet, so nothing in it owns this one.
    let socket = Socket::from(unsafe { OwnedFd::from_raw_fd(fd) });
    socket.set_nonblocking(true)?;
    match socket.local_addr()?.is_unix() {
        true => inherited.unix.push(UnixListener::from_std(socket.into())?),
        false => inherited.tcp.push(TcpListener::from_std(socket.into())?),
    }
    Ok(())
}
