//! What happens in a module's system, on its way to the application, with nothing lost.
//!
//! Events come in through the `push` doors, `webhooks` and polls. `intake` turns each into a receipt
//! for every listen that selects it, and commits those to the store's queues before anything is
//! acknowledged. They leave by `pull`, or by a `worker` that does one `duty`: to `deliver` a listen's
//! receipts, run one of the `schedules`, or settle a module's `awaits`. All that lasts is in the
//! store, so a restart, or another host, takes up where this one left off.

mod awaits;
mod bells;
mod checkpoint;
mod clock;
mod deliver;
mod duty;
mod echo;
mod error;
mod history;
mod intake;
mod listens;
mod news;
mod pull;
mod push;
mod receipt;
mod schedules;
pub mod signature;
mod status;
mod stored;
mod tender;
mod triggers;
mod webhooks;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bells::Bells;
use duty::Duty;
pub use error::EventError;
use lf_call::credentials::Credentials;
use lf_call::modules::Supervisor;
use lf_call::path::{CallPath, PublicUrl};
use lf_config::Project;
use lf_protocol::methods::EventType;
use lf_protocol::slots::Store;
use lf_protocol::slots::queue::{MAX_SWEPT, Sweep};
pub use listens::{Plan, check_listen, check_plugin};
use parking_lot::Mutex;
use tender::Tender;
use tokio::sync::{SetOnce, watch};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
pub use webhooks::{Webhook, WebhookRequest, WebhookResponse};

pub use self::stored::VERSION as STORED_VERSION;
use crate::connectors::Connectors;
use crate::records::Records;

/// The longest that one request waits for news.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// How long a shutdown waits for work under way. What is cut short is done again later.
const LAST_WORK: Duration = Duration::from_secs(5);
/// Sweeps are at least this far apart, so that steady traffic is swept in batches.
const SWEEP_GAP: Duration = Duration::from_secs(60);

/// A module and the connection that it is called as.
type Source = (String, Option<String>);

pub struct Events {
    store: Arc<dyn Store>,
    calls: Arc<CallPath>,
    credentials: Arc<Credentials>,
    public_url: Arc<OnceLock<PublicUrl>>,
    connectors: Arc<Connectors>,
    records: Arc<Records>,
    supervisor: Arc<Supervisor>,
    plan: watch::Sender<Arc<Plan>>,
    /// Set by [`start`](Self::start). Until then events are taken in, and nothing else is done.
    started: SetOnce<()>,
    stopping: SetOnce<()>,
    bells: Bells,
    trials: echo::Trials,
    activations: triggers::Activations,
    tasks: TaskTracker,
    workers: Mutex<HashMap<Duty, AbortOnDropHandle<()>>>,
    tenders: Mutex<HashMap<String, Tender>>,
    chores: Mutex<Vec<AbortOnDropHandle<()>>>,
    /// The last answers to `listEventTypes`, for events that come while a module cannot be asked.
    event_types: Mutex<HashMap<Source, Arc<[EventType]>>>,
    endpoints: deliver::Endpoints,
    hooks: webhooks::Hooks,
    schedules: Mutex<BTreeMap<Duty, schedules::LastRun>>,
}

impl Events {
    pub fn new(
        project: &Project,
        store: Arc<dyn Store>,
        calls: Arc<CallPath>,
        credentials: Arc<Credentials>,
        public_url: Arc<OnceLock<PublicUrl>>,
        connectors: Arc<Connectors>,
        records: Arc<Records>,
        supervisor: Arc<Supervisor>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            calls,
            credentials,
            public_url,
            connectors,
            records,
            supervisor,
            plan: watch::Sender::new(Plan::of(project).into()),
            started: SetOnce::new(),
            stopping: SetOnce::new(),
            bells: Bells::default(),
            trials: echo::Trials::default(),
            activations: Default::default(),
            tasks: TaskTracker::new(),
            workers: Mutex::default(),
            tenders: Mutex::default(),
            chores: Mutex::default(),
            event_types: Mutex::default(),
            endpoints: Default::default(),
            hooks: Default::default(),
            schedules: Mutex::default(),
        })
    }

    /// Begins to subscribe, poll, deliver and sweep.
    pub async fn start(self: &Arc<Self>) {
        let _ = self.started.set(());
        let chores = [
            AbortOnDropHandle::new(tokio::spawn(Arc::clone(self).resume())),
            AbortOnDropHandle::new(tokio::spawn(Arc::clone(self).follow_news())),
            AbortOnDropHandle::new(tokio::spawn(Arc::clone(self).sweep())),
        ];
        self.chores.lock().extend(chores);
        self.load_manifests().await;
        for listen in self.plan().listens.values() {
            self.problems(listen).iter().for_each(|problem| tracing::error!("{problem}"));
        }
        self.reconcile_all().await;
    }

    /// Takes up no new work, and answers those who wait for news. Events are still taken in.
    pub fn stop(&self) {
        let _ = self.stopping.set(());
        self.tenders.lock().clear();
        self.chores.lock().clear();
    }

    /// Returns when the work that was under way at [`stop`](Self::stop) is in the store.
    pub async fn settled(&self) {
        self.tasks.close();
        let _ = tokio::time::timeout(LAST_WORK, self.tasks.wait()).await;
    }

    fn is_running(&self) -> bool {
        self.started.initialized() && !self.stopping.initialized()
    }

    fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.plan.borrow())
    }

    /// Waits for `news`, until a time or for the host to stop, and says whether it was the first.
    async fn hears(&self, news: impl Future<Output = ()>, until: tokio::time::Instant) -> bool {
        tokio::select! {
            biased;
            _ = self.stopping.wait() => false,
            () = tokio::time::sleep_until(until) => false,
            () = news => true,
        }
    }

    /// Deletes what has been settled for longer than it is retained.
    async fn sweep(self: Arc<Self>) {
        let mut plan = self.plan.subscribe();
        loop {
            let retain = plan.borrow_and_update().deliveries.retain;
            let pause = match self.store.sweep(Sweep { age_ms: clock::millis(retain) }).await {
                Ok(swept) if swept.deleted >= MAX_SWEPT => continue,
                Ok(swept) => swept.next_ms.map_or(retain, Duration::from_millis),
                Err(_) => Duration::ZERO,
            };
            let gap = retain.clamp(Duration::from_secs(1), SWEEP_GAP);
            let _ = tokio::time::timeout(pause.max(gap), plan.changed()).await;
        }
    }
}
