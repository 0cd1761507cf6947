//! Waits for something to arrive in a module's system: on a record's `edge`, or from a trigger.
//!
//! An await is a queue item that a key wakes. A wake reaches the item only once that key is in the
//! store, so the await is checked again after every change of key. The store remembers a wake that
//! comes during a check. Together, these two rules mean that no wake is lost.

mod correlation;
mod edge;
pub(crate) mod kept;
mod landing;
mod listenable;
mod listing;
mod needs;
mod record;
mod recorded;

use std::sync::Arc;
use std::time::Duration;

use correlation::Correlation;
use edge::Resolution;
pub(crate) use edge::wakes;
pub(crate) use landing::landings;
use landing::read_landing;
use lf_api::awaits::{Await, AwaitPage, AwaitRequest, AwaitState, AwaitsQuery};
use lf_api::catalog::TriggerKind;
use lf_base::{Backoff, clock, json, readable};
use lf_call::dispatch::unavailable;
use lf_call::modules::Module;
use lf_call::path::{Caller, MAX_OVERRUN};
use lf_config::ListenTrigger;
use lf_protocol::slots::queue::{Commit, Disposition, Item, ItemState, Push};
use lf_protocol::{CallError, code};
use needs::need_of;
pub(crate) use needs::{check_again, ends_topic, needs, polled_feeds};
pub(crate) use record::convert_deadline;
use record::{Idempotency, Progress, StoredAwait, Subject, key_conflict};
use recorded::RecordedAwaits;

use crate::connectors::{BAD_CONNECTION, Connectors};
use crate::edges::Catalog;
use crate::error::{EventError, Result};
use crate::listens::{Feed, Need, Transport};
use crate::queues::{Handler, Outcome, QueueName, stored};
use crate::shared::Shared;

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
/// An await without a timeout is checked this often if nothing wakes it.
const IDLE_INTERVAL: Duration = Duration::from_secs(365 * 86_400);
const MIN_CHECK_TIMEOUT: Duration = Duration::from_secs(1);
/// For each module.
const MAX_CONCURRENT_CHECKS: usize = 32;
const MAX_KEY_LENGTH: usize = 255;

/// What a new await holds while it waits.
pub(crate) enum Hold {
    Webhook(Need),
    Poll(Feed),
}

pub struct Awaits {
    shared: Shared,
    connectors: Arc<Connectors>,
    recorded: RecordedAwaits,
}

impl Awaits {
    pub(crate) fn new(shared: Shared, connectors: Arc<Connectors>) -> Self {
        Self { recorded: RecordedAwaits::new(shared.clone()), shared, connectors }
    }

    /// Stores a new await, unless its idempotency key has made one. Also returns what it holds.
    pub(crate) async fn create(
        &self,
        module: &Arc<Module>,
        request: AwaitRequest,
    ) -> Result<(Await, Option<Hold>)> {
        if module.spec().is_replay() {
            return Ok((self.recorded.create(module, request).await?, None));
        }
        let created = self.store(module, request.clone()).await;
        self.recorded.note_answer(module, &request, created.as_ref().map(|(created, _)| created));
        created
    }

    async fn store(
        &self,
        module: &Arc<Module>,
        mut request: AwaitRequest,
    ) -> Result<(Await, Option<Hold>)> {
        let (id, idempotency) = identify(&mut request)?;
        if let Some(given) = &idempotency
            && let Some(item) = self.shared.queues.item(&id).await?
        {
            return repeat(module, item, given);
        }
        let deadline = request.timeout.map(|timeout| clock::after(clock::now(), timeout));
        let subject = self.subject(module, &mut request).await?;
        let mut body = StoredAwait {
            request,
            subject,
            deadline,
            first_check: Progress::default(),
            idempotency,
        };
        let (progress, key) = self.check(&id, &body, &Progress::default(), Duration::ZERO).await;
        body.first_check = progress;
        let key = match &body.subject {
            // The key keeps its arrivals, even if the check has failed.
            Subject::Arrival(edge) => edge.key.clone(),
            Subject::Edge(_) | Subject::Trigger(_) => key,
        };
        let item = Push {
            id: id.clone(),
            queue: QueueName::Awaits(module.name().into()).to_string(),
            body: body.write()?,
            // Other hosts are told of an item's end only if the item has a key.
            key: key.or_else(|| Some(id.clone())),
            state: if body.first_check.is_pending() { ItemState::Pending } else { ItemState::Done },
        };
        let commit = Commit { pushes: vec![item], ..Commit::default() };
        let limit = self.shared.listens.plan().deliveries.max_waiting;
        let added = self.shared.queues.commit(commit, limit, |_| ()).await?;
        if let Some(given) = body.idempotency.as_ref().filter(|_| added == Some(vec![false])) {
            return repeat(module, self.item(&id).await?, given);
        }
        let hold = hold_of(module, &body, &body.first_check);
        Ok((body.first_check.into_await(id), hold))
    }

    pub async fn list(&self, query: AwaitsQuery) -> Result<AwaitPage> {
        listing::list(&self.shared.queues, query, self.recorded.all()).await
    }

    /// What an await waits for, with the connection that it acts as.
    pub async fn request(&self, id: &str) -> Result<AwaitRequest> {
        match self.recorded.request(id) {
            Some(request) => Ok(request),
            None => listing::request_of(&self.item(id).await?),
        }
    }

    /// Returns the await once it has ended, or after `wait`.
    pub async fn watch(&self, id: &str, wait: Duration) -> Result<Await> {
        if let Some(replayed) = self.recorded.watch(id, wait).await {
            return Ok(replayed);
        }
        let mut poll = self.shared.queues.long_poll(id.into(), wait);
        loop {
            let progress = Progress::of(&self.item(id).await?);
            if !progress.is_pending() || !poll.wait(None).await {
                return Ok(progress.into_await(id.into()));
            }
        }
    }

    /// Cancels an await, unless it has ended already.
    pub async fn cancel(&self, id: &str) -> Result<Await> {
        if let Some(replayed) = self.recorded.cancel(id) {
            return Ok(replayed);
        }
        let (cancelled, item) = (Progress::ended(AwaitState::Cancelled), self.item(id).await?);
        let queue = item.queue.clone();
        if self.shared.queues.finish(queue.clone(), id, stored::write(&cancelled)?).await? > 0
            && let Ok(request) = listing::request_of(&item)
        {
            self.recorded.note_end(&request, &cancelled.into_await(id.into()));
        }
        if let Some(QueueName::Awaits(module)) = QueueName::parse(&queue) {
            self.shared.queues.notifier.notify(&ends_topic(&module));
        }
        self.shared.queues.notifier.notify(id);
        self.watch(id, Duration::ZERO).await
    }

    async fn subject(&self, module: &Arc<Module>, request: &mut AwaitRequest) -> Result<Subject> {
        let AwaitRequest { record_id, edge, record_type, head_data, filter, scope, .. } = &*request;
        for (key, value) in [("headData", head_data), ("where", filter)] {
            let checked = value.as_deref().map_or(Ok(()), readable::check_depth);
            checked.map_err(|why| EventError::BadRequest(format!("`{key}` {why}")))?;
        }
        let has_edge_options =
            record_type.is_some() || head_data.is_some() || filter.is_some() || scope.is_some();
        match &request.trigger {
            Some(name) if record_id.is_empty() && edge.is_empty() && !has_edge_options => {
                self.trigger(module, name, request).await
            }
            None if !record_id.is_empty() && !edge.is_empty() && request.matching.is_none() => {
                let caller = self.shared.calls.caller(module, request.using.as_deref());
                // The record belongs to this connection, whichever is the default later.
                let caller = caller.pinned().await.map_err(EventError::Module)?;
                request.using.clone_from(&caller.options.using);
                Box::pin(edge_subject(&caller, request)).await
            }
            _ => Err(EventError::BadRequest(
                "give either `recordId` and `edge`, or `trigger` and `match`".into(),
            )),
        }
    }

    /// The subject of an await on a trigger. Fails if no event could land the await.
    async fn trigger(&self, module: &Module, name: &str, asked: &AwaitRequest) -> Result<Subject> {
        let trigger = ListenTrigger::find(module.name(), module.spec().connector.as_ref(), name)
            .map_err(|error| EventError::NotAwaitable(error.to_string()))?;
        let wanted = Correlation::parse(&trigger, asked.matching.as_deref())?;
        let ListenTrigger { name, declared, connector, .. } = &trigger;
        self.shared.listens.created.load().await?;
        let has_listen = self.shared.listens.any_on(module, |listen| {
            listen.trigger.as_ref().is_some_and(|trigger| trigger.name == *name)
        });
        if declared.kind != TriggerKind::External && !has_listen {
            return Err(EventError::NotAwaitable(format!(
                "the trigger `{name}` has events only while a listen names it; add one to lf.yaml"
            )));
        }
        let using = asked.using.as_deref();
        match self.connectors.connect(module, connector, using, &declared.scopes).await {
            Ok(_) => Ok(Subject::Trigger(wanted)),
            Err(error) if error.code == BAD_CONNECTION => {
                Err(EventError::NotAwaitable(format!("{BAD_CONNECTION}: {}", error.message)))
            }
            Err(error) => Err(EventError::Module(error)),
        }
    }

    /// Checks whether anything has landed. If nothing has, also returns the key to wait on.
    async fn check(
        &self,
        id: &str,
        body: &StoredAwait,
        last: &Progress,
        overrun: Duration,
    ) -> (Progress, Option<String>) {
        let mut seen = last.seen;
        let progress = match self.resolve(id, body, &mut seen, overrun).await {
            Ok(Resolution::Pending(key)) => {
                return (Progress { seen, ..Progress::default() }, Some(key));
            }
            Ok(Resolution::Landed(landing)) => {
                Progress { landing: Some(landing), ..Progress::ended(AwaitState::Landed) }
            }
            Ok(Resolution::Empty) => Progress::ended(AwaitState::Empty),
            Err(error) => Progress {
                status: if is_transient(&error) { AwaitState::Pending } else { AwaitState::Failed },
                landing: None,
                error: Some(error.to_string()),
                failures: last.failures.saturating_add(1),
                seen,
            },
        };
        (progress, None)
    }

    async fn resolve(
        &self,
        id: &str,
        body: &StoredAwait,
        seen: &mut u64,
        overrun: Duration,
    ) -> Result<Resolution, CallError> {
        let StoredAwait { request, subject, deadline, .. } = body;
        let caller = || {
            let gone = || unavailable(format_args!("there is no module `{}`", request.module));
            let caller = self.shared.caller(&request.module, request.using.as_deref());
            // A stored await is the real module's, and waits for that to come back.
            let mut caller =
                caller.filter(|own| !own.module.spec().is_replay()).ok_or_else(gone)?;
            caller.options.timeout = deadline
                .map(|deadline| clock::until(deadline, clock::now()).max(MIN_CHECK_TIMEOUT));
            caller.options.overrun = overrun;
            Ok::<_, CallError>(caller)
        };
        match subject {
            Subject::Trigger(wanted) => {
                let landing =
                    read_landing(&self.shared.queues, id).await.map_err(|error| match error {
                        EventError::Damaged { .. } => {
                            CallError::new(code::MODULE_ERROR, error.to_string())
                        }
                        _ => unavailable(error),
                    })?;
                let pending = || Resolution::Pending(wanted.keys().next().unwrap_or_default());
                Ok(landing.map_or_else(pending, Resolution::Landed))
            }
            Subject::Edge(edge) => edge::resolve(&caller()?, request, edge).await,
            Subject::Arrival(edge) => {
                Box::pin(listenable::resolve(&self.shared.queues, &caller()?, request, edge, seen))
                    .await
            }
        }
    }

    async fn item(&self, id: &str) -> Result<Item> {
        let is_await =
            |item: &Item| matches!(QueueName::parse(&item.queue), Some(QueueName::Awaits(_)));
        self.shared.queues.item(id).await?.filter(is_await).ok_or_else(|| {
            EventError::NotFound("there is no such await, or it ended long ago".into())
        })
    }
}

impl Handler for Awaits {
    fn capacity(&self, _: &QueueName) -> usize {
        MAX_CONCURRENT_CHECKS
    }

    /// Checks an await that has a new key, has been woken, or has reached its deadline.
    async fn handle(&self, _: &QueueName, item: &Item) -> Result<Outcome> {
        let body: StoredAwait = stored::read(&item.id, &item.body)?;
        let time_left =
            || body.deadline.map_or(IDLE_INTERVAL, |deadline| clock::until(deadline, clock::now()));
        // An await times out only after a check that began past the deadline, since a wake that
        // came in time may not have been handled yet.
        let is_last = time_left().is_zero();
        // A slow check is not repeated while it runs, but it must not put off the timeout.
        let call_timeout = (self.shared.supervisor.module(&body.request.module))
            .map_or(Duration::ZERO, |module| module.spec().timeouts.call);
        let overrun = time_left().saturating_sub(call_timeout).min(MAX_OVERRUN);
        let (mut progress, key) = self.check(&item.id, &body, &Progress::of(item), overrun).await;
        if is_last && progress.is_pending() {
            progress = Progress::ended(AwaitState::TimedOut);
        }
        let delay = match &key {
            None => BACKOFF.delay(progress.failures).min(time_left()),
            Some(_) if key == item.key => time_left(),
            Some(_) => Duration::ZERO,
        };
        let fate = match progress.status {
            AwaitState::Pending => Disposition::Wait { ms: clock::millis(delay), key },
            _ => {
                self.recorded
                    .note_end(&body.request, &progress.clone().into_await(item.id.clone()));
                self.shared.queues.notifier.notify(&ends_topic(&body.request.module));
                Disposition::Done
            }
        };
        Ok(Outcome { fate, note: Some(stored::write(&progress)?) })
    }
}

/// Takes the idempotency key out of a request, and gives the await's id. A key holds for one module
/// and `using`, so that customers' keys cannot meet.
fn identify(request: &mut AwaitRequest) -> Result<(String, Option<Idempotency>)> {
    let Some(key) = request.idempotency_key.take() else {
        return Ok((format!("awt_{}", stored::fresh_name()), None));
    };
    if !(1..=MAX_KEY_LENGTH).contains(&key.len()) {
        let why = format!("`idempotencyKey` must have 1 to {MAX_KEY_LENGTH} bytes");
        return Err(EventError::BadRequest(why));
    }
    let name =
        stored::name_for([&*request.module, request.using.as_deref().unwrap_or_default(), &key]);
    // A client may space or order the same JSON in another way when it tries again.
    let asked = json::raw(request);
    let asked = serde_json::from_str(asked.get()).map_or(asked, |mut value: serde_json::Value| {
        value.sort_all_objects();
        json::raw(&value)
    });
    Ok((format!("awt_{name}"), Some(Idempotency { key, digest: stored::name_for([asked.get()]) })))
}

/// The answer to a request whose key has made the await `item`.
fn repeat(module: &Module, item: Item, given: &Idempotency) -> Result<(Await, Option<Hold>)> {
    let body: StoredAwait = stored::read(&item.id, &item.body)?;
    if body.idempotency.as_ref() != Some(given) {
        return Err(key_conflict(&item.id));
    }
    let progress = Progress::of(&item);
    let hold = hold_of(module, &body, &progress);
    Ok((progress.into_await(item.id), hold))
}

fn hold_of(module: &Module, body: &StoredAwait, progress: &Progress) -> Option<Hold> {
    let manifest = module.manifest().filter(|_| progress.is_pending())?;
    match body.feed(Transport::Poll) {
        Some(feed) => Some(Hold::Poll(feed.clone())),
        None => need_of(body, module, &manifest).map(Hold::Webhook),
    }
}

/// An edge that is listenable is served from arrivals, even if `resolveAwait` answers for it too.
async fn edge_subject(caller: &Caller, request: &AwaitRequest) -> Result<Subject> {
    edge::wanted(request).map_err(|_| {
        EventError::BadRequest("`where` must be an object of field names and values".into())
    })?;
    let catalog = Catalog::search(caller, &request.edge).await.map_err(EventError::Module)?;
    let manifest = caller.module.manifest().unwrap_or_default();
    match listenable::find(caller, &manifest, &catalog, request).await? {
        Some(edge) => Ok(Subject::Arrival(edge)),
        None => edge::find(&catalog, request).map(Subject::Edge),
    }
}

/// Whether asking again may help. A check only reads, so it is always safe to repeat.
fn is_transient(error: &CallError) -> bool {
    let unreachable = [code::MODULE_UNAVAILABLE, code::TRANSPORT, code::TIMEOUT];
    let busy = [code::RATE_LIMITED, code::OVERLOADED];
    let signed_out = [code::CREDENTIAL_MISSING, code::CREDENTIAL_REFUSED];
    error.retryable || [&unreachable[..], &busy, &signed_out].concat().contains(&&*error.code)
}
