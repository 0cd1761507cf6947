//! Polls, periodic tasks, and the ticks of connectors' schedule triggers.
//!
//! A schedule is a queue of one item that is never done. Whoever holds the item runs it, so runs
//! cannot overlap; and one item falls due once, however many ticks were missed.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lf_api::catalog::TriggerKind;
use lf_base::json;
use lf_base::json::Object;
use lf_call::modules::Module;
use lf_config::{CronSchedule, Listen, ListenTrigger};
use lf_protocol::Manifest;
use lf_protocol::methods::{Fields, RunPeriodic};
use lf_protocol::slots::queue::{Commit, Item, Push, Wake};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::checkpoint::Checkpoint;
use super::duty::Duty;
use super::intake::Way;
use super::worker::Verdict;
use super::{EventError, Events, check_listen, clock, stored};

/// What wakes a schedule's item, to look at its interval again.
const KEY: &str = "schedule";
/// A failed run is tried again by then, if its interval is longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// A schedule that is in force.
pub struct Schedule {
    pub module: Arc<Module>,
    cadence: Cadence,
    work: Work,
}

enum Cadence {
    /// At once, and then from each start.
    Every(Duration),
    At(Box<CronSchedule>),
}

enum Work {
    Poll(Arc<Listen>),
    Tick(Arc<Listen>),
    Periodic(String),
}

impl Schedule {
    pub fn kind_and_name(&self) -> (&'static str, &str) {
        match &self.work {
            Work::Poll(listen) => ("poll", &listen.name),
            Work::Tick(listen) => ("schedule", &listen.name),
            Work::Periodic(task) => ("periodic", task),
        }
    }
}

/// The note on a schedule's item.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct LastRun {
    pub started: Option<Timestamp>,
    ended: Option<Timestamp>,
    pub error: Option<String>,
    failures: u32,
}

impl LastRun {
    /// How long until the next run of a schedule that was made at `made`.
    fn wait(&self, cadence: &Cadence, made: Timestamp, now: Timestamp) -> Duration {
        let mut next = match cadence {
            Cadence::Every(every) => self.started.map_or(now, |it| clock::after(it, *every)),
            Cadence::At(schedule) => {
                schedule.after(self.started.unwrap_or(made)).unwrap_or(Timestamp::MAX)
            }
        };
        if let Some(ended) = self.ended.filter(|_| self.failures > 0) {
            next = next.min(clock::after(ended, clock::pause(self.failures, LONGEST_PAUSE)));
        }
        clock::until(next, now)
    }
}

impl Events {
    pub(super) fn schedule(&self, duty: &Duty) -> Option<Schedule> {
        match duty {
            Duty::Poll(name) => {
                let listen = self.plan.borrow().listens.get(name).cloned()?;
                let module = self.supervisor.module(&listen.module)?;
                let manifest =
                    module.manifest().filter(|it| check_listen(&listen, it).is_empty())?;
                let (cadence, work) =
                    match listen.trigger.as_ref().and_then(|it| it.schedule.clone()) {
                        Some(schedule) => (Cadence::At(schedule.into()), Work::Tick(listen)),
                        None if listen.comes_by(TriggerKind::Poll) => {
                            let every = listen.every.unwrap_or(manifest.poll.as_ref()?.interval);
                            (Cadence::Every(every), Work::Poll(listen))
                        }
                        None => return None,
                    };
                Some(Schedule { module, cadence, work })
            }
            Duty::Periodic { module, task } => {
                let module = self.supervisor.module(module)?;
                let every =
                    module.manifest()?.periodic.iter().find(|it| it.name == *task)?.interval;
                Some(Schedule {
                    module,
                    cadence: Cadence::Every(every),
                    work: Work::Periodic(task.clone()),
                })
            }
            Duty::Deliver(_) | Duty::Awaits(_) => None,
        }
    }

    /// Makes sure that each of a module's schedules has its item, and looks at its interval again.
    pub(super) async fn arm(
        self: &Arc<Self>,
        module: &Module,
        manifest: &Manifest,
    ) -> Result<(), EventError> {
        let polls =
            self.listens_on(module, manifest).into_iter().map(|it| Duty::Poll(it.name.clone()));
        let task =
            |name: &String| Duty::Periodic { module: module.name().into(), task: name.clone() };
        let duties = polls.chain(manifest.periodic.iter().map(|it| task(&it.name)));
        for duty in duties.filter(|duty| self.schedule(duty).is_some()) {
            let (queue, body) = (duty.queue(), stored::write(&())?);
            let item = Push {
                id: queue.clone(),
                queue: queue.clone(),
                body,
                key: Some(KEY.into()),
                ..Push::default()
            };
            let wakes = vec![Wake { queue, key: KEY.into() }];
            self.store.commit(Commit { pushes: vec![item], wakes, ..Commit::default() }).await?;
            self.schedules.lock().entry(duty.clone()).or_default();
            self.rouse(&duty);
        }
        Ok(())
    }

    /// Runs a schedule if its time has come, and says when it comes next.
    pub(super) async fn tick(
        self: &Arc<Self>,
        duty: &Duty,
        item: &Item,
    ) -> Result<Verdict, EventError> {
        let Some(schedule) = self.schedule(duty) else {
            return Ok(Verdict::wait(Duration::ZERO, None));
        };
        let last = item.note.as_deref().map(|note| stored::read(&item.id, note)).transpose()?;
        let (mut last, started): (LastRun, _) = (last.unwrap_or_default(), clock::now());
        if last.wait(&schedule.cadence, item.pushed_at, started).is_zero() {
            let error = self.run(&schedule, started).await.err().map(|error| error.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != last.error) {
                tracing::warn!("{duty} failed, and will be tried again: {error}");
            }
            let failures = if error.is_some() { last.failures.saturating_add(1) } else { 0 };
            last = LastRun { started: Some(started), ended: Some(clock::now()), error, failures };
        }
        self.schedules.lock().insert(duty.clone(), last.clone());
        let wait = last.wait(&schedule.cadence, item.pushed_at, clock::now());
        Ok(Verdict::wait(wait, Some(stored::write(&last)?)))
    }

    async fn run(
        self: &Arc<Self>,
        Schedule { module, work, .. }: &Schedule,
        now: Timestamp,
    ) -> Result<(), EventError> {
        match work {
            Work::Poll(listen) => self.poll(module, listen).await,
            Work::Tick(listen) => self.strike(module, listen, now).await,
            Work::Periodic(name) => {
                let task = RunPeriodic { name: name.clone() };
                let ran = self.calls.caller(module, None).ask("runPeriodic", &task).await;
                ran.map(|serde::de::IgnoredAny| ()).map_err(EventError::Module)
            }
        }
    }

    /// Makes the event of a schedule trigger's latest tick. Its time names it, so it is made once.
    async fn strike(
        self: &Arc<Self>,
        module: &Arc<Module>,
        listen: &Arc<Listen>,
        now: Timestamp,
    ) -> Result<(), EventError> {
        let Some(trigger @ ListenTrigger { schedule: Some(schedule), .. }) = &listen.trigger else {
            return Ok(());
        };
        self.activate(module, listen, trigger).await.map_err(EventError::Module)?;
        let at = schedule.latest(now).unwrap_or(now);
        let tick = [json::raw(&serde_json::json!({
            "payload": trigger.tick(&listen.config, at),
            "eventType": trigger.name,
            "occurredAt": at,
            "idempotencyKey": format!("{}@{at}", listen.name),
        }))];
        let (events, listens) =
            (crate::events::intake::read_events(&tick)?, std::slice::from_ref(listen));
        self.commit(self.intake(module, listens, &events, Way::Ticked).await?).await.map(drop)
    }

    async fn poll(
        self: &Arc<Self>,
        module: &Arc<Module>,
        listen: &Arc<Listen>,
    ) -> Result<(), EventError> {
        #[derive(Serialize)]
        struct Poll<'a> {
            config: &'a Fields,
            #[serde(skip_serializing_if = "Option::is_none")]
            checkpoint: Option<&'a RawValue>,
            #[serde(skip_serializing_if = "Option::is_none")]
            trigger: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            connection: Option<&'a Object>,
        }
        #[derive(Deserialize)]
        struct Polled {
            events: Vec<Box<RawValue>>,
            checkpoint: Option<Box<RawValue>>,
        }

        // A checkpoint means nothing to another module or account.
        let using = listen.using.as_deref();
        let key = format!("poll/{}/{}/{}", listen.name, listen.module, using.unwrap_or_default());
        let mut checkpoint = Checkpoint::read(&*self.store, key).await?;
        let connected = match &listen.trigger {
            Some(trigger) => {
                Some(self.activate(module, listen, trigger).await.map_err(EventError::Module)?)
            }
            None => None,
        };
        let params = Poll {
            config: &listen.config,
            checkpoint: checkpoint.progress.checkpoint.as_deref(),
            trigger: listen.trigger.as_ref().map(|it| &*it.name),
            connection: connected.as_ref().map(|it| &it.values),
        };
        let using = connected.as_ref().map_or(using, |it| it.using.as_deref());
        let polled = self.calls.caller(module, using).ask("poll", &params).await;
        let polled: Polled = polled.map_err(EventError::Module)?;
        let events = crate::events::intake::read_events(&polled.events)?;
        let mut commit =
            self.intake(module, std::slice::from_ref(listen), &events, Way::Polled).await?;
        checkpoint.advance(polled.checkpoint);
        // If the checkpoint has moved, whoever moved it has taken these events in.
        commit.swaps.extend(checkpoint.swap()?);
        self.commit(commit).await.map(drop)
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
