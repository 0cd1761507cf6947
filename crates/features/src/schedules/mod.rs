//! Polls, periodic tasks, and the ticks of connectors' schedule triggers.
//!
//! A schedule is a queue with one item that is never done. Only the host that holds the item runs
//! the schedule, so runs cannot overlap. The item falls due once, however many ticks were missed.

mod edge_polls;
mod timing;

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

pub use edge_polls::EdgePolls;
use jiff::Timestamp;
use lf_api::arrivals::read_arrivals;
use lf_api::catalog::TriggerKind;
use lf_api::status::ScheduleStatus;
use lf_base::{display_duration, json};
use lf_call::modules::Module;
use lf_config::Listen;
use lf_protocol::methods::RunPeriodic;
use lf_protocol::slots::queue::{Commit, Item, ListItems, MAX_ITEMS, Push, Wake};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use timing::{Cadence, LastRun, Now};

use crate::error::{EventError, Result};
use crate::inbox::{Arrivals, Inbox, Origin, read_events};
use crate::listens::{Batch, Channel, check_listen};
use crate::queues::{Checkpoint, Handler, Outcome, QueueName, stored};
use crate::shared::{Shared, params};

/// Waking a schedule's item makes its worker compute the next run again.
const WAKE_KEY: &str = "schedule";
const SET_ASIDE: Duration = Duration::from_secs(3600);

struct Schedule {
    module: Arc<Module>,
    cadence: Cadence,
    work: Work,
}

enum Work {
    Poll(Arc<Listen>),
    Tick(Arc<Listen>),
    Periodic(String),
}

pub struct Schedules {
    shared: Shared,
    inbox: Arc<Inbox>,
    /// What this host last read of each schedule, for the status.
    last_runs: Mutex<BTreeMap<QueueName, LastRun>>,
    /// The schedules that do not wait out their back-off when they are next woken.
    hastened: Mutex<HashSet<QueueName>>,
}

impl Handler for Schedules {
    fn capacity(&self, queue: &QueueName) -> usize {
        self.schedule(queue).is_some().into()
    }

    /// Runs the schedule if its time has come, and waits for its next time.
    async fn handle(&self, queue: &QueueName, item: &Item) -> Result<Outcome> {
        let Some(schedule) = self.schedule(queue) else {
            return Ok(Outcome::wait(Duration::ZERO, None));
        };
        // The item is that of another listen of this name, which a wake may bring back.
        if item.id != self.item_id(queue) {
            return Ok(Outcome::wait(SET_ASIDE, None));
        }
        let mut last = LastRun::of(item);
        let now = Now::read();
        let cursor = last.correct(item.pushed_at, now);
        let is_hastened = self.hastened.lock().remove(queue) && last.failures > 0;
        if is_hastened || last.wait(&schedule.cadence, now).is_zero() {
            let running = self.run(&schedule, cursor, last.rewinds, now.wall);
            let ran = tokio::select! {
                ran = running => ran,
                never = self.report_overrun(queue, &schedule.module) => match never {},
            };
            last.record(queue, now, ran.err().map(|error| error.to_string()));
        }
        let now = Now::read();
        last.correct(item.pushed_at, now);
        self.last_runs.lock().insert(queue.clone(), last.clone());
        let wait = last.wait(&schedule.cadence, now);
        Ok(Outcome::wait(wait, Some(stored::write(&last)?)))
    }
}

impl Schedules {
    pub(crate) fn new(shared: Shared, inbox: Arc<Inbox>) -> Self {
        Self { shared, inbox, last_runs: Mutex::default(), hastened: Mutex::default() }
    }

    pub fn statuses(&self) -> Vec<ScheduleStatus> {
        let last_runs = self.last_runs.lock().clone();
        let statuses = last_runs.into_iter().filter_map(|(queue, last)| {
            let Schedule { module, work, .. } = self.schedule(&queue)?;
            let (kind, name) = match work {
                Work::Poll(listen) | Work::Tick(listen)
                    if listen.is_created() && last.error.is_none() =>
                {
                    return None;
                }
                Work::Poll(listen) => ("poll", listen.name.clone()),
                Work::Tick(listen) => ("schedule", listen.name.clone()),
                Work::Periodic(task) => ("periodic", task),
            };
            let (module, kind) = (module.name().into(), kind.into());
            Some(ScheduleStatus {
                module,
                kind,
                name,
                last_run: last.started_at(),
                error: last.error,
            })
        });
        statuses.collect()
    }

    /// Why the last run of the listen's poll or schedule failed.
    pub(crate) fn error_of(&self, listen: &Listen) -> Option<String> {
        self.last_runs.lock().get(&QueueName::Poll(listen.name.clone()))?.error.clone()
    }

    /// Gives an item to the module's periodic tasks and to the schedules of `listens`, and wakes
    /// each in case its interval has changed.
    pub(crate) async fn register(&self, module: &Module, listens: &[Arc<Listen>]) -> Result<()> {
        for queues in self.queues_of(module, listens).chunks(MAX_ITEMS as usize) {
            let mut commit = Commit::default();
            for queue in queues {
                let (id, key, body) =
                    (self.item_id(queue), Some(WAKE_KEY.into()), stored::write(&())?);
                commit.wakes.push(Wake { queue: queue.to_string(), key: WAKE_KEY.into() });
                commit.pushes.push(Push {
                    queue: queue.to_string(),
                    id,
                    body,
                    key,
                    ..Push::default()
                });
            }
            self.shared.queues.store.commit(commit).await?;
            for queue in queues {
                self.last_runs.lock().entry(queue.clone()).or_default();
                self.shared.queues.notify(queue);
            }
        }
        Ok(())
    }

    /// Has the next [`register`](Self::register) retry those schedules at once, if they have failed.
    pub(crate) fn hasten(&self, module: &Module, listens: &[Arc<Listen>]) {
        let queues = self.queues_of(module, listens);
        self.hastened.lock().extend(queues);
    }

    /// Deletes the checkpoint of a created listen that is gone, and ends its schedule.
    pub(crate) async fn forget(
        &self,
        listen: &str,
        module: &str,
        using: Option<&str>,
    ) -> Result<()> {
        let (queues, queue) = (&self.shared.queues, QueueName::Poll(listen.into()));
        self.last_runs.lock().remove(&queue);
        for item in queues.pending(&queue, ListItems::default()).await? {
            if item.id != item.queue {
                queues.finish(item.queue, &item.id, String::new()).await?;
            }
        }
        Checkpoint::delete(&queues.store, &checkpoint_key(listen, module, using)).await.map(drop)
    }

    /// The id of a schedule's item. That of a created listen is its own, so that it can be ended.
    fn item_id(&self, queue: &QueueName) -> String {
        let QueueName::Poll(name) = queue else { return queue.to_string() };
        let created_at = self.shared.listens.get(name).and_then(|listen| listen.created_at);
        created_at
            .map_or_else(|| queue.to_string(), |at| format!("{queue}@{}", at.as_microsecond()))
    }

    /// The queues of the module's periodic tasks, and of those of `listens` that have a schedule.
    fn queues_of(&self, module: &Module, listens: &[Arc<Listen>]) -> Vec<QueueName> {
        let manifest = module.manifest().unwrap_or_default();
        let polls = listens.iter().map(|listen| QueueName::Poll(listen.name.clone()));
        let periodic = |task| QueueName::Periodic { module: module.name().into(), task };
        let tasks = manifest.periodic.iter().map(|task| task.name.clone()).map(periodic);
        polls.chain(tasks).filter(|queue| self.schedule(queue).is_some()).collect()
    }

    /// Has every schedule work out its next run again.
    pub(crate) async fn wake_all(&self) {
        let queues = Vec::from_iter(self.last_runs.lock().keys().cloned());
        let wake = |queue: &QueueName| Wake { queue: queue.to_string(), key: WAKE_KEY.into() };
        let commit = Commit { wakes: queues.iter().map(wake).collect(), ..Commit::default() };
        if let Err(error) = self.shared.queues.commit(commit, u64::MAX, |_| ()).await {
            tracing::warn!("a schedule may run late after the clock's change: {error}");
        }
    }

    /// Shows in the status that a run has outlasted `callTimeout`.
    async fn report_overrun(&self, queue: &QueueName, module: &Module) -> Infallible {
        let timeout = module.spec().timeouts.call;
        tokio::time::sleep(timeout).await;
        let timeout = display_duration(timeout);
        let error = format!("timeout: no answer within {timeout}; the next run waits for this one");
        self.last_runs.lock().entry(queue.clone()).or_default().error = Some(error);
        std::future::pending().await
    }

    /// The queue's schedule, if it is still in force.
    fn schedule(&self, queue: &QueueName) -> Option<Schedule> {
        match queue {
            QueueName::Poll(name) => self.listen_schedule(self.shared.listens.get(name)?),
            QueueName::Periodic { module, task: name } => {
                let module = self.shared.supervisor.module(module)?;
                let manifest = module.manifest()?;
                let task = manifest.periodic.iter().find(|task| task.name == *name)?;
                let cadence = Cadence::Every(task.interval);
                Some(Schedule { module, cadence, work: Work::Periodic(name.clone()) })
            }
            _ => None,
        }
    }

    fn listen_schedule(&self, listen: Arc<Listen>) -> Option<Schedule> {
        let module = self
            .shared
            .supervisor
            .module(&listen.module)
            .filter(|module| !module.spec().is_replay())?;
        let manifest =
            module.manifest().filter(|manifest| check_listen(&listen, manifest).is_empty())?;
        let cron = listen.trigger.as_ref().and_then(|trigger| trigger.schedule.clone());
        let (cadence, work) = match cron {
            Some(cron) => (Cadence::At(cron.into()), Work::Tick(listen)),
            None if listen.comes_by(TriggerKind::Poll) => {
                let plan = self.shared.listens.plan();
                let chosen = plan.poll_every.get(&listen.module, listen.using.as_deref());
                let every = listen.every.or(chosen).unwrap_or(manifest.poll.as_ref()?.interval);
                (Cadence::Every(every), Work::Poll(listen))
            }
            None => return None,
        };
        Some(Schedule { module, cadence, work })
    }

    /// A cron line's ticks are done up to `since`. Both times are the wall clock's.
    async fn run(
        &self,
        schedule: &Schedule,
        since: Timestamp,
        rewinds: u32,
        now: Timestamp,
    ) -> Result<()> {
        let Schedule { module, cadence, work } = schedule;
        match (work, cadence) {
            (Work::Poll(listen), _) => self.poll(module, listen).await,
            (Work::Tick(listen), Cadence::At(cron)) => {
                let Some(at) = cron.latest(since, now) else { return Ok(()) };
                // The tick's time is its key, so it comes once. A line that keeps a rhythm must go
                // on when the clock is set back, and shows the same times again.
                let key = match rewinds {
                    1.. if cron.is_hourly() => format!("{}@{at}#{rewinds}", listen.name),
                    _ => format!("{}@{at}", listen.name),
                };
                self.tick(module, listen, at, key).await
            }
            (Work::Tick(_), Cadence::Every(_)) => Ok(()),
            (Work::Periodic(name), _) => {
                let task = RunPeriodic { name: name.clone() };
                let caller = self.shared.calls.caller(module, None).patient();
                let ran = caller.ask("runPeriodic", &task).await;
                ran.map(|serde::de::IgnoredAny| ()).map_err(EventError::Module)
            }
        }
    }

    async fn tick(
        &self,
        module: &Arc<Module>,
        listen: &Arc<Listen>,
        at: Timestamp,
        key: String,
    ) -> Result<()> {
        let Some(trigger) = &listen.trigger else { return Ok(()) };
        self.shared.listens.activate(module, listen).await?;
        let tick = [json::raw(&serde_json::json!({
            "payload": trigger.tick(&listen.config, at),
            "eventType": trigger.name,
            "occurredAt": at,
            "idempotencyKey": key,
        }))];
        let (listens, events) = (slice::from_ref(listen), &read_events(&tick));
        let using = listen.using.as_deref();
        let batch =
            Batch { module, listens, using, connection: using, events, channel: Channel::Schedule };
        self.inbox.commit(self.inbox.prepare(&batch).await?).await.map(drop)
    }

    async fn poll(&self, module: &Arc<Module>, listen: &Arc<Listen>) -> Result<()> {
        #[derive(Deserialize)]
        struct Polled {
            events: Option<Vec<Box<RawValue>>>,
            arrivals: Option<Vec<Box<RawValue>>>,
            checkpoint: Option<Box<RawValue>>,
        }

        let checkpoint = Checkpoint::read(
            &self.shared.queues.store,
            checkpoint_key(&listen.name, &listen.module, listen.using.as_deref()),
        )
        .await?;
        let connection = self.shared.listens.connection_of(listen);
        let (using, named) = (connection.as_deref(), listen.using.as_deref());
        let connected = self.shared.listens.activate(module, listen).await?;
        let trigger = listen.trigger.as_ref().map(|trigger| json::raw(&trigger.name));
        let connection = connected.as_ref().map(|connected| json::raw(&connected.values));
        let params = params([
            ("config", Some(&json::raw(&listen.config))),
            ("checkpoint", checkpoint.progress.checkpoint.as_deref()),
            ("trigger", trigger.as_deref()),
            ("connection", connection.as_deref()),
        ]);
        let using = connected.as_ref().map_or(using, |connected| connected.using.as_deref());
        let caller = self.shared.calls.caller(module, using).patient().pinned().await;
        let caller = caller.map_err(EventError::Module)?;
        let polled: Polled = caller.ask("poll", &params).await.map_err(EventError::Module)?;
        let list = &read_arrivals(polled.arrivals.as_deref().unwrap_or_default())
            .map_err(|fault| EventError::Module(caller.invalid_result("poll", fault)))?;
        let events = &read_events(polled.events.as_deref().unwrap_or_default());
        let listens = slice::from_ref(listen);
        let connection = caller.options.using.as_deref();
        let batch =
            Batch { module, listens, using: named, connection, events, channel: Channel::Poll };
        let mut commit = self.inbox.prepare(&batch).await?;
        // If the checkpoint has moved, the host that moved it has committed these events.
        commit.swaps.extend(checkpoint.advance(polled.checkpoint)?);
        let origin = Origin::Unasked(connection);
        self.inbox.commit_with(commit, &Arrivals { module, list, origin }).await.map(drop)
    }
}

/// The key names the module and the account, since a checkpoint means nothing to others.
fn checkpoint_key(listen: &str, module: &str, using: Option<&str>) -> String {
    format!("poll/{listen}/{module}/{}", using.unwrap_or_default())
}
