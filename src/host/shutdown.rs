//! Ends a host: no new work, then each module once nothing needs it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use lf_call::credentials::Refresher;
use lf_call::limits::Limits;
use lf_call::modules::{Module, Supervisor};
use lf_call::runs::Runs;
use lf_features::events::Events;
use lf_protocol::{Kind, Slot};
use tokio::sync::SetOnce;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::addresses::Addresses;
use super::commands::ModuleCommands;
use super::services::Services;

/// How long a shutdown waits for permits to be released, which would otherwise have to expire.
const PERMIT_RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Shutdown {
    signal: CancellationToken,
    /// When the shutdown was first asked for.
    begun: OnceLock<Instant>,
    supervisor: Arc<Supervisor>,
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
            begun: OnceLock::new(),
            supervisor: Arc::clone(&services.supervisor),
            refresher: Arc::clone(&services.refresher),
            limits: Arc::clone(&services.limits),
            runs: Arc::clone(&services.runs),
            events: Arc::clone(events),
            modules: Arc::clone(modules),
            addresses: Arc::clone(addresses),
        })
    }

    /// Refuses new calls and starts from now on, and tells whoever runs the host to shut it down.
    pub fn begin(&self) -> Instant {
        let begun = *self.begun.get_or_init(Instant::now);
        self.signal.cancel();
        self.events.stop();
        begun
    }

    pub fn has_begun(&self) -> bool {
        self.begun.get().is_some()
    }

    /// A token that is cancelled when the shutdown begins.
    pub fn signal(&self) -> CancellationToken {
        self.signal.clone()
    }

    /// Drains every module at once, and stops each when all that come after it have stopped.
    pub async fn run(&self) {
        let since = self.begin();
        // A refresh may need its module, and a token that it has rotated exists nowhere else.
        self.refresher.settled().await;
        let modules = self.supervisor.modules();
        let stopped: Vec<_> =
            modules.iter().map(|module| (module.spec(), SetOnce::new())).collect();
        let stop = async |(module, (_, done)): (&Arc<Module>, &(_, SetOnce<()>))| {
            let name = module.name().to_owned();
            // No module waits for the `wake` slot to start, but one that is stopping may make work.
            let is_wake = module.spec().slot == Some(Slot::Wake);
            let dependants = stopped.iter().filter(|(spec, _)| {
                spec.after.contains(&name) || (is_wake && spec.kind != Some(Kind::Core))
            });
            join_all(dependants.map(|(_, done)| done.wait())).await;
            if self.modules.fills_a_slot(&name) {
                self.events.drain().await;
                self.refresher.settled().await;
                let _ = tokio::time::timeout(PERMIT_RELEASE_TIMEOUT, self.limits.settled()).await;
            }
            let _ = module.stop(since).await;
            let _ = done.set(());
        };
        join_all(modules.iter().zip(&stopped).map(stop)).await;
        self.events.drain().await;
        self.refresher.settled().await;
        self.limits.close();
        self.runs.close().await;
        self.addresses.sockets.remove();
    }

    /// Ends every module now.
    pub async fn kill(&self) {
        self.begin();
        self.supervisor.kill_all().await;
        self.runs.close().await;
        self.addresses.sockets.remove();
    }
}
