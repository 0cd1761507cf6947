//! Ends a host: first the applications, then no new work, then each module once nothing needs it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::{join, join_all};
use lf_call::credentials::Refresher;
use lf_call::limits::Limits;
use lf_call::modules::Supervisor;
use lf_call::runs::Runs;
use lf_features::events::Events;
use lf_protocol::{Kind, Slot};
use lf_supervisor::KILL_TIMEOUT;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::addresses::Addresses;
use super::commands::ModuleCommands;
use super::processes::Processes;
use super::services::Services;
use super::units::{self, Unit};

/// How long a shutdown waits for permits to be released, which would otherwise have to expire.
const PERMIT_RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long requests get to finish if no module has a longer `drainTimeout`.
const MIN_REQUESTS_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Shutdown {
    signal: CancellationToken,
    /// Whether the host refuses calls.
    has_begun: AtomicBool,
    supervisor: Arc<Supervisor>,
    processes: Arc<Processes>,
    refresher: Arc<Refresher>,
    limits: Arc<Limits>,
    runs: Arc<Runs>,
    events: Arc<Events>,
    modules: Arc<ModuleCommands>,
    addresses: Arc<Addresses>,
}

impl Shutdown {
    pub fn new(
        services: &Services,
        events: &Arc<Events>,
        modules: &Arc<ModuleCommands>,
        addresses: &Arc<Addresses>,
    ) -> Arc<Self> {
        Arc::new(Self {
            signal: services.closing.clone(),
            has_begun: AtomicBool::new(false),
            supervisor: Arc::clone(&services.supervisor),
            processes: Arc::clone(&services.processes),
            refresher: Arc::clone(&services.refresher),
            limits: Arc::clone(&services.limits),
            runs: Arc::clone(&services.runs),
            events: Arc::clone(events),
            modules: Arc::clone(modules),
            addresses: Arc::clone(addresses),
        })
    }

    /// Refuses starts from now on, and tells whoever runs the host to shut it down. It overrides an
    /// upgrade.
    pub fn request(&self) {
        self.addresses.sockets.keep(false);
        self.signal.cancel();
    }

    /// Refuses new calls too.
    fn begin(&self) {
        self.has_begun.store(true, Ordering::Relaxed);
        self.signal.cancel();
        self.events.stop();
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    /// A token that is cancelled when the shutdown is asked for.
    pub fn signal(&self) -> CancellationToken {
        self.signal.clone()
    }

    /// Lets the deliveries that are under way finish while the API still serves, since an application
    /// may call it before it answers a post. Run this before new requests are made to wait.
    pub async fn finish_deliveries(&self) {
        self.signal.cancel();
        let _ = timeout(self.drain_timeout(), self.events.finish_claimed()).await;
    }

    fn drain_timeout(&self) -> Duration {
        let modules = self.supervisor.modules().into_iter();
        modules.map(|module| module.spec().timeouts.drain).fold(MIN_REQUESTS_TIMEOUT, Duration::max)
    }

    /// Stops the processes that no module needs, while the API still serves them. Then drains every
    /// module at once, and stops each when all that come after it have stopped.
    pub async fn run(&self) {
        self.run_after(async {}).await;
    }

    /// As [`run`](Self::run), but refuses no call until `requests` has ended. That is run once the
    /// applications have stopped, for as long as any module may drain.
    pub async fn run_after(&self, requests: impl Future<Output = ()>) {
        self.signal.cancel();
        let core = self.processes.core();
        let modules = units::without(self.modules.modules_with_dependencies(), &core);
        let applications = units::without(units::without(self.processes.units(), &core), &modules);
        Processes::stop(&applications).await;

        let since = Instant::now();
        // This answers the long polls.
        self.events.stop();
        let _ = timeout(self.drain_timeout(), requests).await;
        self.begin();
        // A refresh may need its module, and a token that it has rotated exists nowhere else.
        self.refresher.settled().await;
        let stop = async |unit: &Unit| {
            if self.modules.fills_a_slot(unit.name()) {
                self.events.drain().await;
                self.refresher.settled().await;
                let _ = timeout(PERMIT_RELEASE_TIMEOUT, self.limits.settled()).await;
            }
            let _ = unit.stop(since).await;
        };
        // A reload that was under way may have added a module meanwhile.
        let modules = units::without(self.modules.modules_with_dependencies(), &core);
        units::stop_in_reverse(&modules, needs, stop).await;
        self.events.drain().await;
        self.refresher.settled().await;
        self.limits.close();
        self.runs.close().await;
        self.processes.stop_all().await;
        self.addresses.sockets.remove();
    }

    /// Ends every module and process now.
    pub async fn kill(&self) {
        self.begin();
        let processes = self.processes.all();
        // The stops are sent first, so that the kills are not taken for crashes.
        let stops = join_all(processes.iter().map(|process| process.stop_permanently()));
        let _ = join(timeout(KILL_TIMEOUT, stops), self.supervisor.kill_all()).await;
        self.runs.close().await;
        self.addresses.sockets.remove();
    }
}

/// No module waits for the `wake` slot to start, but one that is stopping may make work for it.
fn needs(unit: &Unit, other: &Unit) -> bool {
    let needs_wake = match (unit, other) {
        (Unit::Module(module), Unit::Module(other)) => {
            other.spec().slot == Some(Slot::Wake) && module.spec().kind != Some(Kind::Core)
        }
        _ => false,
    };
    needs_wake || unit.comes_after(other)
}
