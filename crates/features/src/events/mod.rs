//! Builds the parts that handle events, and starts and stops their background work.

mod clock_changes;
mod dispatcher;
mod editor;
mod lazy;
mod pass;
mod reconciler;
mod recorded_listens;
mod retries;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use dispatcher::{Dispatcher, Handlers};
pub use editor::ListenEditor;
use futures_util::FutureExt;
use futures_util::future::join_all;
use lf_api::awaits::{Await, AwaitRequest};
use lf_api::status::ScheduleStatus;
use lf_base::clock;
use lf_call::credentials::Credentials;
use lf_call::modules::{Module, Supervisor};
use lf_call::path::{CallPath, PublicUrl};
use lf_config::Project;
use lf_protocol::slots::queue::{Commit, MAX_SWEPT};
use lf_protocol::slots::{Store, Waker};
use pass::Parts;
use reconciler::Reconciler;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::awaits::kept::Expirer;
use crate::awaits::{Awaits, Hold};
use crate::connectors::Connectors;
use crate::edges::Edges;
pub use crate::error::EventError;
use crate::inbox::{EchoFilter, EventTypes, Inbox};
use crate::listens::{Connections, Listens, Plan};
pub use crate::queues::stored::VERSION as STORED_VERSION;
pub use crate::queues::{Backlog, Backlogs};
use crate::queues::{CLOCK_MARKER_PREFIX, Checkpoint, Queues, marker, retention, stored};
use crate::receipts::{Deliverer, Pauses, Receipts, SigningKeys};
use crate::records::Records;
use crate::schedules::{EdgePolls, Schedules};
use crate::shared::Shared;
use crate::wake::WakingStore;
use crate::webhooks::{Reader, Subscriptions, WebhookHistory, WebhookSender, Webhooks};

/// How long a shutdown waits for running work. Work that is cut short is done again later.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// Sweeps are this far apart, or less if `retain` is, so that steady traffic is swept in batches.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// A store that hangs must not hold up a start or a reload.
const STORE_TIMEOUT: Duration = Duration::from_secs(5);

/// The parts of the host that events are built from.
pub struct Dependencies<'a> {
    pub store: &'a Arc<dyn Store>,
    pub calls: &'a Arc<CallPath>,
    pub credentials: &'a Arc<Credentials>,
    pub public_url: &'a Arc<OnceLock<PublicUrl>>,
    pub connectors: &'a Arc<Connectors>,
    pub records: &'a Records,
    pub supervisor: &'a Arc<Supervisor>,
    pub wake: Option<Arc<dyn Waker>>,
}

pub struct Events {
    pub listens: Arc<Listens>,
    pub editor: ListenEditor,
    pub inbox: Arc<Inbox>,
    pub receipts: Arc<Receipts>,
    pub signing_keys: Arc<SigningKeys>,
    pub awaits: Arc<Awaits>,
    pub webhooks: Arc<Webhooks>,
    pub webhook_history: Arc<WebhookHistory>,
    pub webhook_sender: WebhookSender,
    pub subscriptions: Arc<Subscriptions>,
    edges: Arc<Edges>,
    schedules: Arc<Schedules>,
    edge_polls: Arc<EdgePolls>,
    dispatcher: Arc<Dispatcher>,
    reconciler: Arc<Reconciler>,
    pauses: Arc<Pauses>,
    queues: Arc<Queues>,
    waking: Option<Arc<WakingStore>>,
    /// Set by [`start`](Self::start). Until then, events are accepted and nothing else is done.
    background: OnceLock<[AbortOnDropHandle<()>; 2]>,
}

impl Events {
    pub fn new(project: &Project, dependencies: Dependencies<'_>) -> Arc<Self> {
        let Dependencies {
            store,
            calls,
            credentials,
            public_url,
            connectors,
            records,
            supervisor,
            wake,
        } = dependencies;
        let listens =
            Arc::new(Listens::new(project, store, supervisor.clone(), connectors.clone()));
        let waking = wake.map(|slot| WakingStore::new(store.clone(), listens.clone(), slot));
        let queued: Arc<dyn Store> = waking.clone().map_or(store.clone(), |waking| waking);
        let queues = Arc::new(Queues::new(&queued));
        let (calls, supervisor) = (calls.clone(), supervisor.clone());
        let shared = Shared { queues: queues.clone(), listens: listens.clone(), calls, supervisor };
        let event_types = Arc::new(EventTypes::new(shared.calls.clone()));
        let echoes = Arc::new(EchoFilter::new(shared.clone(), records.own_writes.clone()));
        let edges = Arc::new(Edges::new(shared.clone(), credentials.clone()));
        let inbox = Arc::new(Inbox::new(
            shared.clone(),
            event_types.clone(),
            echoes.clone(),
            edges.clone(),
        ));
        let signing_keys = Arc::new(SigningKeys::new(credentials.clone(), listens.clone()));
        let pauses = Arc::new(Pauses::new(store, listens.clone()));
        let deliverer = Arc::new(Deliverer::new(
            shared.clone(),
            echoes.clone(),
            signing_keys.clone(),
            pauses.clone(),
            inbox.recorded.clone(),
        ));
        let awaits = Arc::new(Awaits::new(shared.clone(), connectors.clone()));
        let schedules = Arc::new(Schedules::new(shared.clone(), inbox.clone()));
        let edge_polls =
            Arc::new(EdgePolls::new(shared.clone(), inbox.clone(), credentials.clone()));
        let subscriptions =
            Arc::new(Subscriptions::new(shared.clone(), credentials.clone(), public_url.clone()));
        let reader = Arc::new(Reader::new(
            shared.clone(),
            inbox.clone(),
            subscriptions.clone(),
            credentials.clone(),
        ));
        let reconciler = Arc::new(Reconciler::new(Parts {
            shared: shared.clone(),
            event_types,
            edges: edges.clone(),
            schedules: schedules.clone(),
            edge_polls: edge_polls.clone(),
            subscriptions: subscriptions.clone(),
            reader: reader.clone(),
            recorded: inbox.recorded.clone(),
        }));
        let receipts = Arc::new(Receipts::new(
            queues.clone(),
            listens.clone(),
            echoes,
            signing_keys.clone(),
            pauses.clone(),
            inbox.recorded.clone(),
        ));
        let dispatcher = Dispatcher::new(
            queues.clone(),
            listens.clone(),
            Handlers {
                deliverer,
                schedules: schedules.clone(),
                edge_polls: edge_polls.clone(),
                awaits: awaits.clone(),
                expirer: Arc::new(Expirer(queues.clone())),
                reader: reader.clone(),
            },
        );
        let webhook_history = Arc::new(WebhookHistory::new(shared.clone(), credentials.clone()));
        let webhooks = Arc::new(Webhooks::new(
            shared.clone(),
            inbox.clone(),
            reader,
            subscriptions.clone(),
            credentials.clone(),
        ));
        let webhook_sender = WebhookSender {
            shared,
            webhooks: webhooks.clone(),
            history: webhook_history.clone(),
            subscriptions: subscriptions.clone(),
        };
        Arc::new(Self {
            editor: ListenEditor { reconciler: reconciler.clone(), receipts: receipts.clone() },
            receipts,
            webhook_history,
            webhooks,
            webhook_sender,
            dispatcher: Arc::new(dispatcher),
            reconciler,
            listens,
            inbox,
            signing_keys,
            awaits,
            edges,
            schedules,
            edge_polls,
            subscriptions,
            pauses,
            queues,
            waking,
            background: OnceLock::new(),
        })
    }

    /// Sets the steady clock by the store's, so that the hosts which share it agree on deadlines.
    pub async fn adopt_store_clock(&self) -> Result<(), EventError> {
        let id = format!("{CLOCK_MARKER_PREFIX}{}", stored::fresh_name());
        let commit = Commit { pushes: vec![marker(id.clone())], ..Commit::default() };
        self.queues.store.commit(commit).await?;
        if let Some(item) = self.queues.item(&id).await? {
            clock::set(item.pushed_at);
        }
        Ok(())
    }

    /// Begins to subscribe, poll, deliver and sweep.
    pub async fn start(&self) {
        // If the store fails now, the listens are read when they are first needed.
        let _ = timeout(STORE_TIMEOUT, self.listens.created.load()).await;
        self.load_pauses().await;
        self.follow_replays();
        self.background.get_or_init(|| {
            let dispatching = tokio::spawn(self.dispatcher.clone().run());
            let sweeping = tokio::spawn(sweep(self.queues.clone(), self.listens.clone()));
            [dispatching, sweeping].map(AbortOnDropHandle::new)
        });
        if let Some(waking) = &self.waking {
            waking.resume().await;
        }
        self.listens.load_manifests().await;
        for listen in self.listens.plan().listens.values() {
            self.listens.problems(listen).iter().for_each(|problem| tracing::error!("{problem}"));
        }
        self.reconcile_all().await;
    }

    /// Has each replayed call bring about the receipts and landings that followed it.
    fn follow_replays(&self) {
        let recorded = Arc::downgrade(&self.inbox.recorded);
        let catch_up = move || {
            let recorded = recorded.upgrade();
            async move {
                if let Some(recorded) = recorded {
                    recorded.catch_up().await;
                }
            }
            .boxed()
        };
        self.reconciler
            .parts
            .shared
            .calls
            .pipeline
            .after_replayed
            .get_or_init(|| Box::new(catch_up));
    }

    /// Puts the project's listens in force, and returns the problems of those that their modules
    /// refuse. A refused listen stays as it is in `previous`.
    pub async fn adopt(&self, project: &Project, previous: &Plan) -> Vec<String> {
        let mut checks = Vec::new();
        for listen in project.listens.values().filter(|listen| listen.edge.is_some()) {
            checks.push(async { Some((listen.name.clone(), self.edges.refusal(listen).await?)) });
        }
        let refused = join_all(checks).await.into_iter().flatten().collect();
        self.listens.adopt(project, previous, &refused)
    }

    /// Renews every subscription and schedule, as a reload needs.
    pub async fn reconcile_all(&self) {
        if self.background.get().is_some() && !self.queues.stopping.is_cancelled() {
            self.load_pauses().await;
            self.reconciler.reconcile_all().await;
        }
    }

    async fn load_pauses(&self) {
        let fires = self.listens.plan().listens.values().any(|listen| listen.fire.is_some());
        if fires || self.listens.created_count() > 0 {
            let _ = timeout(STORE_TIMEOUT, self.pauses.load()).await;
        }
    }

    pub fn schedule_statuses(&self) -> Vec<ScheduleStatus> {
        [self.schedules.statuses(), self.edge_polls.statuses()].concat()
    }

    /// What waits in the store, unless the store does not answer promptly.
    pub async fn backlogs(&self) -> Option<Backlogs> {
        let sizes = self.queues.count_for_status().await?;
        Some(Backlogs::new(sizes, self.listens.plan().deliveries.max_waiting))
    }

    /// Begins an await. If it needs a webhook or a poll, that is started before this returns.
    pub async fn create_await(
        &self,
        module: &Arc<Module>,
        request: AwaitRequest,
    ) -> Result<Await, EventError> {
        let (created, hold) = self.awaits.create(module, request).await?;
        let (using, is_lacking) = match hold {
            Some(Hold::Webhook(need)) => {
                (need.using.clone(), self.subscriptions.lacks(module, need).await)
            }
            Some(Hold::Poll(feed)) => {
                (feed.using.clone(), self.edge_polls.lacks(module, &feed).await)
            }
            None => (None, false),
        };
        if is_lacking {
            self.reconciler.review(module.name(), Connections::of(using)).await;
        }
        Ok(created)
    }

    /// Tries at once whatever may have been failing for want of this connection.
    pub(crate) fn connection_changed(&self, module: &Module, connection: &str) {
        self.reconciler.connection_changed(module, connection);
    }

    /// Withdraws what nothing needs any more. Fails if `connection` has created listens, which a
    /// later connection of its name would inherit, or if it is still subscribed.
    pub(crate) async fn release(&self, module: &str, connection: &str) -> anyhow::Result<()> {
        self.listens.created.catch_up().await?;
        let is_own = |own: &str, using: Option<&str>| own == module && using == Some(connection);
        let first = (self.listens.created.read().after(""))
            .find_map(|(name, entry)| entry.is_of(is_own).then(|| name.clone()));
        if let Some(first) = first {
            anyhow::bail!(
                "`{connection}` has listens, such as `{first}`; delete them first. `lf listens list \
                 --using {connection}` lists them"
            );
        }
        let own = self
            .reconciler
            .parts
            .shared
            .supervisor
            .module(module)
            .map_or(Connections::All, |module| {
                self.listens.with_declared(&module, Connections::of([connection]))
            });
        if self.subscriptions.has_any(module, &own).await {
            self.reconciler.review(module, own.clone()).await;
        }
        self.subscriptions.check_unused(module, connection, &own).await
    }

    /// Withdraws the subscriptions of a module that is leaving the project, while it still answers.
    pub async fn remove_module(&self, module: &Arc<Module>) {
        self.reconciler.remove(module).await;
    }

    /// Makes a poll or a webhook start again with no checkpoint.
    pub async fn delete_checkpoint(&self, name: &str) -> Result<(), EventError> {
        let unknown = "there is no such checkpoint; `lf status` names each that is damaged";
        let deleted = Checkpoint::delete(&self.queues.store, name).await?;
        deleted.then_some(()).ok_or_else(|| EventError::NotFound(unknown.into()))
    }

    /// Takes no more items from the queues, and returns when those that were taken are settled.
    pub async fn finish_claimed(&self) {
        self.queues.stopping.cancel();
        self.queues.claimed.close();
        self.queues.claimed.wait().await;
    }

    /// Starts no new work, and answers every long poll. Events are still accepted.
    pub fn stop(&self) {
        self.queues.stopping.cancel();
        self.queues.ending_polls.cancel();
        self.reconciler.stop();
        self.background.get().into_iter().flatten().for_each(AbortOnDropHandle::abort);
    }

    /// Returns when the work that was running at [`stop`](Self::stop) is in the store.
    pub async fn drain(&self) {
        self.queues.tasks.close();
        let _ = timeout(DRAIN_TIMEOUT, self.queues.tasks.wait()).await;
        if let Some(waking) = &self.waking {
            waking.drain().await;
        }
    }
}

/// Deletes old items as they become due.
async fn sweep(queues: Arc<Queues>, listens: Arc<Listens>) {
    let mut plan = listens.subscribe();
    loop {
        let retain = plan.borrow_and_update().deliveries.retain;
        let delay = match retention::sweep(&queues, retain).await {
            Ok(swept) if swept.deleted >= MAX_SWEPT => continue,
            Ok(swept) => swept.next_ms.map_or(retain, Duration::from_millis),
            Err(_) => Duration::ZERO,
        };
        let interval = retain.clamp(Duration::from_secs(1), SWEEP_INTERVAL);
        let _ = timeout(delay.max(interval), plan.changed()).await;
    }
}
