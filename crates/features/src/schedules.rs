//! Polls, periodic tasks, and the ticks of connectors' schedule triggers.
//!
//! A schedule is a queue with one item that is never done. Only the host that holds the item runs
//! the schedule, so runs cannot overlap. The item falls due once, however many ticks were missed.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lf_api::catalog::TriggerKind;
use lf_api::status::ScheduleStatus;
use lf_base::{Backoff, json};
use lf_call::modules::Module;
use lf_config::{CronSchedule, Listen};
use lf_protocol::Manifest;
use lf_protocol::methods::RunPeriodic;
use lf_protocol::slots::queue::{Commit, Item, Push, Wake};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{EventError, Result};
use crate::inbox::{Inbox, read_events};
use crate::listens::{Batch, Channel, check_listen};
use crate::queues::{Checkpoint, Handler, Outcome, QueueName, clock, stored};
use crate::shared::{Shared, params};

/// Waking a schedule's item makes its worker compute the next run again.
const WAKE_KEY: &str = "schedule";
/// A failed run is retried after this delay, unless the next regular run comes sooner.
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(600));

struct Schedule {
    module: Arc<Module>,
    cadence: Cadence,
    work: Work,
}

enum Cadence {
    /// The first run is at once. The interval is measured from the start of each run.
    Every(Duration),
    At(Box<CronSchedule>),
}

enum Work {
    Poll(Arc<Listen>),
    Tick(Arc<Listen>),
    Periodic(String),
}

/// The note on a schedule's item.
#[derive(Clone, Default, Deserialize, Serialize)]
struct LastRun {
    started: Option<Timestamp>,
    ended: Option<Timestamp>,
    error: Option<String>,
    failures: u32,
}

impl LastRun {
    /// The time until the next run.
    fn wait(&self, cadence: &Cadence, created: Timestamp, now: Timestamp) -> Duration {
        let mut next = match cadence {
            Cadence::Every(every) => self.started.map_or(now, |start| clock::after(start, *every)),
            Cadence::At(cron) => {
                cron.after(self.started.unwrap_or(created)).unwrap_or(Timestamp::MAX)
            }
        };
        if let Some(ended) = self.ended.filter(|_| self.failures > 0) {
            next = next.min(clock::after(ended, BACKOFF.delay(self.failures)));
        }
        clock::until(next, now)
    }
}

pub struct Schedules {
    shared: Shared,
    inbox: Arc<Inbox>,
    /// What this host last read of each schedule, for the status.
    last_runs: Mutex<BTreeMap<QueueName, LastRun>>,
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
        let last = item.note.as_deref().and_then(|note| {
            let forget = |error: &_| tracing::warn!("{queue} forgets its last run: {error}");
            stored::read(&item.id, note).inspect_err(forget).ok()
        });
        let mut last: LastRun = last.unwrap_or_default();
        let started = clock::now();
        if last.wait(&schedule.cadence, item.pushed_at, started).is_zero() {
            let error = self.run(&schedule, started).await.err().map(|error| error.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != last.error) {
                tracing::warn!("{queue} failed, and will be tried again: {error}");
            }
            let failures = if error.is_some() { last.failures.saturating_add(1) } else { 0 };
            last = LastRun { started: Some(started), ended: Some(clock::now()), error, failures };
        }
        self.last_runs.lock().insert(queue.clone(), last.clone());
        let wait = last.wait(&schedule.cadence, item.pushed_at, clock::now());
        Ok(Outcome::wait(wait, Some(stored::write(&last)?)))
    }
}

impl Schedules {
    pub(crate) fn new(shared: Shared, inbox: Arc<Inbox>) -> Self {
        Self { shared, inbox, last_runs: Mutex::default() }
    }

    pub fn statuses(&self) -> Vec<ScheduleStatus> {
        let last_runs = self.last_runs.lock().clone();
        let statuses = last_runs.into_iter().filter_map(|(queue, last)| {
            let Schedule { module, work, .. } = self.schedule(&queue)?;
            let (kind, name) = match work {
                Work::Poll(listen) => ("poll", listen.name.clone()),
                Work::Tick(listen) => ("schedule", listen.name.clone()),
                Work::Periodic(task) => ("periodic", task),
            };
            let (module, kind) = (module.name().into(), kind.into());
            Some(ScheduleStatus { module, kind, name, last_run: last.started, error: last.error })
        });
        statuses.collect()
    }

    /// Gives each of a module's schedules its item, and wakes it in case its interval has changed.
    pub(crate) async fn register(&self, module: &Module, manifest: &Manifest) -> Result<()> {
        let listens = self.shared.listens.active_on(module, manifest);
        let polls = listens.iter().map(|listen| QueueName::Poll(listen.name.clone()));
        let periodic = |task| QueueName::Periodic { module: module.name().into(), task };
        let tasks = manifest.periodic.iter().map(|task| task.name.clone()).map(periodic);
        let queues = Vec::from_iter(polls.chain(tasks));
        for queue in queues.iter().filter(|queue| self.schedule(queue).is_some()) {
            let (id, key, body) = (queue.to_string(), Some(WAKE_KEY.into()), stored::write(&())?);
            let wakes = vec![Wake { queue: id.clone(), key: WAKE_KEY.into() }];
            let item = Push { queue: id.clone(), id, body, key, ..Push::default() };
            let commit = Commit { pushes: vec![item], wakes, ..Commit::default() };
            self.shared.queues.store.commit(commit).await?;
            self.last_runs.lock().entry(queue.clone()).or_default();
            self.shared.queues.notify(queue);
        }
        Ok(())
    }

    /// The lazy module that must be started to learn the interval of this periodic task, if any.
    pub(crate) fn needs_manifest(&self, queue: &QueueName) -> Option<Arc<Module>> {
        let QueueName::Periodic { module, .. } = queue else { return None };
        self.shared.supervisor.module(module).filter(|module| module.manifest().is_none())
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
            QueueName::Receipts(_) | QueueName::Awaits(_) => None,
        }
    }

    fn listen_schedule(&self, listen: Arc<Listen>) -> Option<Schedule> {
        let module = self.shared.supervisor.module(&listen.module)?;
        let manifest =
            module.manifest().filter(|manifest| check_listen(&listen, manifest).is_empty())?;
        let cron = listen.trigger.as_ref().and_then(|trigger| trigger.schedule.clone());
        let (cadence, work) = match cron {
            Some(cron) => (Cadence::At(cron.into()), Work::Tick(listen)),
            None if listen.comes_by(TriggerKind::Poll) => {
                let every = listen.every.unwrap_or(manifest.poll.as_ref()?.interval);
                (Cadence::Every(every), Work::Poll(listen))
            }
            None => return None,
        };
        Some(Schedule { module, cadence, work })
    }

    async fn run(&self, Schedule { module, work, .. }: &Schedule, now: Timestamp) -> Result<()> {
        match work {
            Work::Poll(listen) => self.poll(module, listen).await,
            Work::Tick(listen) => self.tick(module, listen, now).await,
            Work::Periodic(name) => {
                let task = RunPeriodic { name: name.clone() };
                let ran = self.shared.calls.caller(module, None).ask("runPeriodic", &task).await;
                ran.map(|serde::de::IgnoredAny| ()).map_err(EventError::Module)
            }
        }
    }

    /// Emits the latest tick of a schedule trigger. The tick's time is its key, so it comes once.
    async fn tick(&self, module: &Arc<Module>, listen: &Arc<Listen>, now: Timestamp) -> Result<()> {
        let Some(trigger) = &listen.trigger else { return Ok(()) };
        let Some(cron) = &trigger.schedule else { return Ok(()) };
        self.shared.listens.activations.activate(module, listen).await?;
        let at = cron.latest(now).unwrap_or(now);
        let tick = [json::raw(&serde_json::json!({
            "payload": trigger.tick(&listen.config, at),
            "eventType": trigger.name,
            "occurredAt": at,
            "idempotencyKey": format!("{}@{at}", listen.name),
        }))];
        let (listens, events) = (slice::from_ref(listen), &read_events(&tick));
        let batch = Batch { module, listens, events, channel: Channel::Schedule };
        self.inbox.commit(self.inbox.prepare(&batch).await?).await.map(drop)
    }

    async fn poll(&self, module: &Arc<Module>, listen: &Arc<Listen>) -> Result<()> {
        #[derive(Deserialize)]
        struct Polled {
            events: Vec<Box<RawValue>>,
            checkpoint: Option<Box<RawValue>>,
        }

        // The key names the module and the account, since a checkpoint means nothing to others.
        let using = listen.using.as_deref();
        let key = format!("poll/{}/{}/{}", listen.name, listen.module, using.unwrap_or_default());
        let checkpoint = Checkpoint::read(&self.shared.queues.store, key).await?;
        let connected = self.shared.listens.activations.activate(module, listen).await?;
        let trigger = listen.trigger.as_ref().map(|trigger| json::raw(&trigger.name));
        let connection = connected.as_ref().map(|connected| json::raw(&connected.values));
        let params = params([
            ("config", Some(&json::raw(&listen.config))),
            ("checkpoint", checkpoint.progress.checkpoint.as_deref()),
            ("trigger", trigger.as_deref()),
            ("connection", connection.as_deref()),
        ]);
        let using = connected.as_ref().map_or(using, |connected| connected.using.as_deref());
        let polled = self.shared.calls.caller(module, using).ask("poll", &params).await;
        let polled: Polled = polled.map_err(EventError::Module)?;
        let (listens, events) = (slice::from_ref(listen), &read_events(&polled.events));
        let batch = Batch { module, listens, events, channel: Channel::Poll };
        let mut commit = self.inbox.prepare(&batch).await?;
        // If the checkpoint has moved, the host that moved it has committed these events.
        commit.swaps.extend(checkpoint.advance(polled.checkpoint)?);
        self.inbox.commit(commit).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_run_follows_the_last_start_or_a_short_pause_after_a_failure() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let wait = |failures, now| {
            let last =
                LastRun { started: Some(at(100)), ended: Some(at(110)), error: None, failures };
            last.wait(&Cadence::Every(Duration::from_secs(60)), at(0), at(now)).as_secs()
        };
        assert_eq!(
            LastRun::default().wait(&Cadence::Every(Duration::MAX), at(0), at(0)),
            Duration::ZERO
        );
        assert_eq!([wait(0, 110), wait(0, 160), wait(0, 9000)], [50, 0, 0]);
        assert_eq!([wait(1, 110), wait(3, 110), wait(30, 110)], [1, 4, 50]);
    }
}
