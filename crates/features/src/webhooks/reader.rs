//! Has a module read a delivery, and commits the events, arrivals and wakes that it finds there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use lf_api::arrivals::read_arrivals;
use lf_api::status::State;
use lf_base::{Backoff, Secret, clock, json};
use lf_call::credentials::Credentials;
use lf_call::modules::Module;
use lf_call::path::Caller;
use lf_protocol::methods::InboundRequest;
use lf_protocol::slots::queue::{Commit, Disposition, Item, Push, Wake};
use lf_protocol::{CallError, Manifest, code};
use lf_supervisor::logs::LimitedLog;
use lf_trace::Span;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::OwnedMutexGuard;

use super::body;
use super::delivery::{self, Content, Progress, RETRY_KEY, StoredDelivery};
use super::kept::Originals;
use super::manifests::KnownManifests;
use super::reading::Reading;
use super::registrar::start_and_mask;
use super::reply::WebhookReply;
use super::subscription::is_among;
use super::subscriptions::Subscriptions;
use super::webhook::Webhook;
use crate::awaits::wakes;
use crate::error::EventError;
use crate::inbox::{Arrivals, Inbox, Origin, read_events};
use crate::listens::{Batch, Channel, Connections};
use crate::queues::{Checkpoint, Handler, Outcome, QueueName, marker, stored};
use crate::shared::{Shared, params};

/// How many of one webhook's deliveries are read at once.
const CONCURRENCY: usize = 8;
/// A larger delivery is read alone, since reading holds several copies of it.
const MAX_SHARING_SIZE: usize = 1 << 20;
/// For a delivery that waits for the store, for room in a listen, or for its module's limits.
const WAIT_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
const FAILURES: LimitedLog = LimitedLog { topic: "webhook deliveries that failed", max_alike: 3 };

/// What a module found in a delivery: its answer to `checkInbound` or `preprocessInbound`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Contents {
    events: Option<Vec<Box<RawValue>>>,
    arrivals: Option<Vec<Box<RawValue>>>,
    wake_keys: Option<Vec<String>>,
    pub checkpoint: Option<Box<RawValue>>,
    pub delivery_id: Option<String>,
}

/// A module's answer to `checkInbound`.
pub(super) enum Verdict {
    /// With what to answer once the delivery is on disk, in place of the host's own answer.
    Accepted(Contents, Option<WebhookReply>),
    Refused(StatusCode),
    Reply(WebhookReply),
}

/// A stored delivery, as its module is given it.
enum Input {
    Raw(Box<RawValue>),
    Request(InboundRequest),
}

/// A webhook whose module is running, with what a call about its deliveries needs.
pub(super) struct Source<'a> {
    hook: &'a Webhook,
    caller: Caller,
    key: Option<Secret>,
}

/// A webhook's checkpoint, and the lock that keeps other deliveries from moving it meanwhile.
pub(super) struct Turn {
    pub checkpoint: Checkpoint,
    _guard: Option<OwnedMutexGuard<()>>,
}

pub struct Reader {
    pub(super) originals: Originals,
    shared: Shared,
    inbox: Arc<Inbox>,
    subscriptions: Arc<Subscriptions>,
    credentials: Arc<Credentials>,
    /// A lock for each webhook whose deliveries have had to take turns.
    locks: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// The queues that have been left alone because their module could take no calls, by module.
    paused: Mutex<HashMap<String, HashSet<QueueName>>>,
}

impl Handler for Reader {
    fn capacity(&self, queue: &QueueName) -> usize {
        let QueueName::Deliveries { module: name, .. } = queue else { return 0 };
        // The lock is taken first, so that a `resume` cannot come between the look and the pause.
        let (mut paused, module) = (self.paused.lock(), self.shared.supervisor.module(name));
        let module = module.filter(|module| !module.spec().is_replay());
        if module.is_some_and(|module| matches!(module.view().state, State::Ready | State::Idle)) {
            return CONCURRENCY;
        }
        paused.entry(name.clone()).or_default().insert(queue.clone());
        0
    }

    async fn handle(&self, queue: &QueueName, item: &Item) -> Result<Outcome, EventError> {
        let (delivery, mut progress) = (StoredDelivery::of(item)?, Progress::of(item)?);
        // A replay counts attempts from zero again, and so gets every retry again.
        progress.failures = progress.failures.min(item.attempts.saturating_sub(1));
        // The calls that read it are children of the webhook's span, and its receipts keep that span.
        let webhook = Span::stored(delivery.traceparent.as_deref());
        let fate = match webhook.scope(self.attempt(queue, item, delivery, &mut progress)).await {
            Ok(()) => {
                progress.error = None;
                Disposition::Done
            }
            Err(error) => self.after_failure(item, &error, &mut progress),
        };
        if matches!(fate, Disposition::Done | Disposition::Dead) {
            self.originals.forget(&item.id);
        }
        Ok(Outcome { fate, note: Some(stored::write(&progress)?) })
    }
}

impl Reader {
    pub fn new(
        shared: Shared,
        inbox: Arc<Inbox>,
        subscriptions: Arc<Subscriptions>,
        credentials: Arc<Credentials>,
    ) -> Self {
        let (locks, paused) = (Mutex::default(), Mutex::default());
        Self {
            shared,
            inbox,
            subscriptions,
            credentials,
            locks,
            paused,
            originals: Originals::default(),
        }
    }

    /// Goes on with the deliveries that were waiting for `module` to take calls.
    pub fn resume(&self, module: &Module) {
        let paused = self.paused.lock().remove(module.name());
        paused.iter().flatten().for_each(|queue| self.shared.queues.notify(queue));
    }

    /// Takes note of a module that has started: stores how its webhooks are verified, and tries these
    /// connections' failed deliveries again now, since it may have been mended.
    pub async fn adopt(
        &self,
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        connections: &Connections,
    ) -> Result<(), EventError> {
        if Webhook::all_of(module, manifest, &self.shared.listens, connections).is_empty() {
            return Ok(());
        }
        KnownManifests::new(&self.shared.queues.store).store(module, manifest).await?;
        let (prefix, sizes) =
            (QueueName::deliveries_of(module.name()), self.shared.queues.store.count());
        let waiting = sizes.await?.into_iter().filter(|size| size.pending > 0);
        let wakes = waiting
            .filter(|size| {
                size.queue.strip_prefix(&prefix).is_some_and(|entry| is_among(entry, connections))
            })
            .map(|size| Wake { queue: size.queue, key: RETRY_KEY.into() });
        self.inbox.commit(Commit { wakes: wakes.collect(), ..Commit::default() }).await.map(drop)
    }

    pub(super) async fn source<'a>(
        &self,
        hook: &'a Webhook,
        key: Option<Secret>,
    ) -> Result<Source<'a>, EventError> {
        start_and_mask(&hook.module, key.as_slice()).await.map_err(EventError::Module)?;
        let using = hook.connection(&self.shared.listens);
        Ok(Source { hook, caller: self.shared.calls.caller(&hook.module, using.as_deref()), key })
    }

    /// Each delivery starts from the previous one's checkpoint, so they take turns. If the module
    /// keeps no checkpoint they run side by side, unless this one is to be `alone`.
    pub(super) async fn take_turn(&self, hook: &Webhook, alone: bool) -> Result<Turn, EventError> {
        let mut guard = None;
        loop {
            let name = format!("webhook/{}", hook.name());
            let checkpoint = Checkpoint::read(&self.shared.queues.store, name).await;
            let failure = checkpoint.as_ref().err();
            let unreadable = failure.filter(|error| matches!(error, EventError::Checkpoint(..)));
            self.subscriptions.note_unreadable(hook, unreadable.map(EventError::to_string));
            let checkpoint = checkpoint?;
            if guard.is_some() || !(alone || checkpoint.progress.checkpoint.is_some()) {
                return Ok(Turn { checkpoint, _guard: guard });
            }
            let lock = Arc::clone(self.locks.lock().entry(hook.name()).or_default());
            guard = Some(lock.lock_owned().await);
        }
    }

    /// Builds the commit for what a module has found in the delivery `id`, and adds its events to
    /// `reading`. An event that an earlier reading found is left out unless `takes_known`.
    pub(super) async fn prepare(
        &self,
        hook: &Webhook,
        id: &str,
        contents: &Contents,
        reading: &mut Reading,
        takes_known: bool,
    ) -> Result<Commit, EventError> {
        let list =
            &read_arrivals(contents.arrivals.as_deref().unwrap_or_default()).map_err(|fault| {
                let method =
                    if hook.is_checked_by_module() { "checkInbound" } else { "preprocessInbound" };
                let caller = self.shared.calls.caller(&hook.module, None);
                EventError::Module(caller.invalid_result(method, fault))
            })?;
        let events = read_events(contents.events.as_deref().unwrap_or_default());
        let names = reading.name(id, &events);
        let (events, names): (Vec<_>, Vec<_>) =
            events.into_iter().zip(names).filter(|(_, name)| takes_known || !name.is_known).unzip();
        let (events, channel) = (&events, Channel::Webhook(&names));
        let connection = hook.connection(&self.shared.listens);
        let using = connection.as_deref();
        let batch = Batch {
            module: &hook.module,
            listens: &hook.listens,
            using,
            connection: using,
            events,
            channel,
        };
        let mut commit = self.inbox.prepare(&batch).await?;
        commit.wakes.extend(wakes(&hook.module, contents.wake_keys.as_deref().unwrap_or_default()));
        let origin = hook.feed().map_or(Origin::Unasked(using), Origin::Feed);
        let arrivals = Arrivals { module: &hook.module, list, origin };
        self.inbox.add_arrivals(&arrivals, &mut reading.arrivals, takes_known, &mut commit).await?;
        reading.arrival_count = list.len();
        Ok(commit)
    }

    async fn attempt(
        &self,
        queue: &QueueName,
        item: &Item,
        delivery: StoredDelivery,
        progress: &mut Progress,
    ) -> Result<()> {
        let gone = "no listen takes this webhook's deliveries any more; restore the listen, or \
                    discard the delivery";
        let hook = self.webhook(queue).await?.context(gone)?;
        let source = self.source(&hook, self.subscriptions.signing_key(&hook).await?).await?;
        // A delivery that crashes its module must not take the others' retries with it.
        let alone = progress.failures > 0 || delivery.size > MAX_SHARING_SIZE;
        let mut turn = self.take_turn(&hook, alone).await?;
        let input = self.input(&item.id, delivery.content, delivery.content_type).await?;
        let reading = match progress.reading.clone().or(delivery.reading) {
            Some(reading) if progress.needs_wakes => reading,
            Some(reading) => self.read_again(&source, item, &input, reading).await?,
            None => loop {
                match self.read_first(&source, &item.id, &input, turn).await? {
                    Some(reading) => break reading,
                    None => turn = self.take_turn(&hook, alone).await?,
                }
            },
        };
        progress.reading = Some(reading);
        if let (Input::Raw(raw), true) = (input, hook.manifest.offers("wakeKeys")) {
            progress.needs_wakes = true;
            let params = json::object([("raw", &*raw)]);
            let keys: Option<Vec<String>> = source.caller.ask("wakeKeys", &params).await?;
            let wakes = wakes(&hook.module, &keys.unwrap_or_default());
            self.inbox.commit(Commit { wakes, ..Commit::default() }).await?;
        }
        progress.needs_wakes = false;
        Ok(())
    }

    /// Returns `None` if another delivery moved the checkpoint first.
    async fn read_first(
        &self,
        source: &Source<'_>,
        id: &str,
        input: &Input,
        turn: Turn,
    ) -> Result<Option<Reading>> {
        // The reading is committed with its events, in case the host ends before it settles the item.
        let record_id = format!("read_{id}");
        if let Some(record) = self.shared.queues.item(&record_id).await? {
            return Ok(Some(stored::read(&record.id, &record.body)?));
        }
        let mut reading = Reading::new(turn.checkpoint.progress.checkpoint.clone());
        let contents = source.read(input, reading.checkpoint.as_deref()).await?;
        let mut commit = self.prepare(source.hook, id, &contents, &mut reading, true).await?;
        commit.pushes.push(Push { body: stored::write(&reading)?, ..marker(record_id) });
        commit.swaps.extend(turn.checkpoint.advance(contents.checkpoint)?);
        Ok(self.inbox.commit(commit).await?.map(|_| reading))
    }

    /// A replay leaves the webhook's checkpoint where later deliveries have moved it.
    async fn read_again(
        &self,
        source: &Source<'_>,
        item: &Item,
        input: &Input,
        reading: Reading,
    ) -> Result<Reading> {
        let contents = source.read(input, reading.checkpoint.as_deref()).await?;
        // A known event is refused by its receipt's id, for as long as that receipt must be there.
        let retain = self.shared.listens.plan().deliveries.retain;
        let has_receipts = clock::now() < clock::after(item.pushed_at, retain);
        loop {
            let mut again = reading.clone();
            let commit = self.prepare(source.hook, &item.id, &contents, &mut again, has_receipts);
            if self.inbox.commit(commit.await?).await?.is_some() {
                return Ok(again);
            }
        }
    }

    async fn webhook(&self, queue: &QueueName) -> Result<Option<Webhook>> {
        let QueueName::Deliveries { module, entry } = queue else { return Ok(None) };
        let Some(module) = self.shared.supervisor.module(module) else { return Ok(None) };
        let manifest = Arc::clone(&module.ready().await?.manifest);
        // The delivery may be for a listen that another host has just created.
        self.shared.listens.created.catch_up().await?;
        self.subscriptions.recall(&module, entry).await;
        Ok(Webhook::at(&module, &manifest, &self.shared.listens, entry))
    }

    async fn input(
        &self,
        id: &str,
        content: Content,
        content_type: Option<String>,
    ) -> Result<Input> {
        match self.originals.get(id).unwrap_or(content) {
            Content::Body { bytes, encoding } => {
                let decode = move || {
                    let packed = BASE64_STANDARD.decode(bytes)?;
                    let body = body::unpack(packed.into(), encoding.as_deref())?;
                    Ok(Input::Raw(body::raw(&body, content_type.as_deref())))
                };
                tokio::task::spawn_blocking(decode).await?
            }
            Content::Sealed(sealed) => {
                delivery::open(self.credentials.vault(), id, &sealed).await.map(Input::Request)
            }
            Content::Lost(reason) => bail!("its request was not kept: {reason}"),
        }
    }

    /// Only the module's failures use up retries.
    fn after_failure(
        &self,
        item: &Item,
        error: &anyhow::Error,
        progress: &mut Progress,
    ) -> Disposition {
        let delay = if is_temporary_refusal(error) {
            Some(WAIT_BACKOFF.delay(item.attempts))
        } else {
            let delays = &self.shared.listens.plan().deliveries.retry_after;
            progress.failures += 1;
            delays.get(progress.failures as usize - 1).copied()
        };
        let (Item { id, queue, .. }, error) = (item, Outcome::shorten(&format!("{error:#}")));
        let (kind, line) = match delay {
            Some(_) => ("retry", format!("{id} will be read again: {error}")),
            None => {
                ("dead", format!("gave up on {id}: {error}; `lf webhooks replay {id}` tries again"))
            }
        };
        FAILURES.warn(None, &format!("{kind} {queue}"), || format!("{queue}: {line}"));
        progress.error = Some(error);
        delay.map_or(Disposition::Dead, |delay| Outcome::wait(delay, None).fate)
    }
}

/// Whether the host could not go on for now, through no fault of the delivery or its module.
fn is_temporary_refusal(error: &anyhow::Error) -> bool {
    let is_held_back = |error: &CallError| {
        error.dispatched == Some(false)
            && matches!(&*error.code, code::RATE_LIMITED | code::OVERLOADED)
    };
    match error.downcast_ref() {
        Some(EventError::Full { .. } | EventError::Store(_) | EventError::Checkpoint(..)) => true,
        Some(EventError::Module(error)) => is_held_back(error),
        _ => error.downcast_ref().is_some_and(is_held_back),
    }
}

impl Source<'_> {
    /// Asks the module about a request that only it can verify. A request that is `replayed` has
    /// been verified before, and its timestamp may since have expired.
    pub async fn check(
        &self,
        request: &InboundRequest,
        checkpoint: Option<&RawValue>,
        replayed: bool,
    ) -> Result<Verdict, EventError> {
        #[derive(Deserialize)]
        struct Answer {
            outcome: String,
            status: Option<u16>,
            reply: Option<Box<RawValue>>,
        }

        let Self { caller, key, .. } = self;
        let params = params([
            ("request", Some(&json::raw(request))),
            ("secret", key.as_ref().map(|key| json::raw(key.expose())).as_deref()),
            ("checkpoint", checkpoint),
            ("replayed", replayed.then_some(RawValue::TRUE)),
        ]);
        let answer = caller.call("checkInbound", params).await.map_err(EventError::Module)?;
        let invalid = |error| EventError::Module(caller.invalid_result("checkInbound", error));
        let Answer { outcome, status, reply } = Answer::deserialize(&*answer).map_err(invalid)?;
        Ok(match outcome.as_str() {
            "accepted" => {
                let reply = reply.as_deref().map(WebhookReply::deserialize).transpose();
                let contents = Contents::deserialize(&*answer).map_err(invalid)?;
                Verdict::Accepted(contents, reply.map_err(invalid)?)
            }
            "reply" => {
                let holds = |key: &&str| json::at(&answer, [*key, "0"]).is_some();
                if let Some(key) = ["events", "arrivals", "wakeKeys"].into_iter().find(holds) {
                    return Err(invalid(serde::de::Error::custom(format_args!(
                        "the `{key}` of a `reply` would be lost; answer `accepted` with a `reply`"
                    ))));
                }
                Verdict::Reply(WebhookReply::deserialize(&*answer).map_err(invalid)?)
            }
            _ => {
                let status = status.and_then(|status| StatusCode::from_u16(status).ok());
                Verdict::Refused(status.unwrap_or(StatusCode::UNAUTHORIZED))
            }
        })
    }

    async fn read(&self, input: &Input, checkpoint: Option<&RawValue>) -> Result<Contents> {
        match input {
            Input::Raw(raw) => {
                let params = params([("raw", Some(raw)), ("checkpoint", checkpoint)]);
                Ok(self.caller.ask("preprocessInbound", &params).await?)
            }
            Input::Request(request) => match self.check(request, checkpoint, true).await? {
                Verdict::Accepted(contents, _) => Ok(contents),
                _ => bail!(
                    "`checkInbound` no longer accepts it; a module should not check the age or the \
                     signature of a request that comes with `replayed`"
                ),
            },
        }
    }
}
