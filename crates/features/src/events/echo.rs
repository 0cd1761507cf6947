//! Drops the events that only tell a listen of its own writes. Any failure lets an event through.
//!
//! An echo often arrives while its write is still open, from a module that waits for the door's
//! answer before it gives its own. That one cannot be judged yet, and cannot be held. So it becomes
//! a *suspect* receipt, which is judged when the write has been reported, and before any delivery.
//! It is judged only once: by a later try, the listen may have answered a real change with a write.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use lf_api::push::Event;
use lf_api::receipts::Receipt;
use lf_base::suggest::hint;
use lf_config::Listen;
use lf_protocol::slots::queue::{Commit, Item, ItemState, Move};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::duty::Duty;
use super::{EventError, Events};

/// The key of a suspect's item.
const SUSPECT: &str = "suspect";
/// For the verdicts on one batch of events.
const PATIENCE: Duration = Duration::from_secs(5);
/// For the writes that a suspect may come from.
const WRITE_PATIENCE: Duration = Duration::from_secs(20);
const AT_ONCE: usize = 16;

/// The suspects that have no verdict yet, by the batch that they came in.
#[derive(Default)]
pub struct Trials(Mutex<Vec<(HashSet<String>, watch::Receiver<()>)>>);

/// Holds a batch's suspects back from delivery until it is dropped.
pub struct Trial {
    /// Where each suspect is among the commit's pushes, and its id.
    suspects: Vec<(usize, String)>,
    _open: watch::Sender<()>,
}

impl Trials {
    /// Opened before the commit, so that no claim can come first.
    pub fn open(&self, commit: &Commit) -> Option<Trial> {
        let pushes = commit.pushes.iter().enumerate();
        let suspects = pushes.filter(|(_, it)| it.key.as_deref() == Some(SUSPECT));
        let suspects = Vec::from_iter(suspects.map(|(index, it)| (index, it.id.clone())));
        if suspects.is_empty() {
            return None;
        }
        let ids = suspects.iter().map(|(_, id)| id.clone()).collect();
        let ((_open, end), mut trials) = (watch::channel(()), self.0.lock());
        trials.retain(|(_, end)| end.has_changed().is_ok());
        trials.push((ids, end));
        Some(Trial { suspects, _open })
    }

    async fn ended(&self, id: &str) {
        let end = self.0.lock().iter().find(|(ids, _)| ids.contains(id)).map(|it| it.1.clone());
        if let Some(mut end) = end {
            let _ = end.changed().await;
        }
    }
}

impl Events {
    /// Refuses a write on behalf of a listen that is not in force.
    pub fn check_writer(&self, listen: &str) -> Result<(), EventError> {
        let plan = self.plan();
        let names: Vec<_> = plan.listens.keys().map(String::as_str).collect();
        let listen = &listen[..listen.floor_char_boundary(200)];
        let unknown = || format!("listen: there is no listen `{listen}`; {}", hint(listen, &names));
        names.contains(&listen).then_some(()).ok_or_else(|| EventError::BadRequest(unknown()))
    }

    /// Those of `events` that are not known to be echoes, each with the key for its receipt.
    ///
    /// The module is asked nothing while the listen has a write open, since it may be busy with that.
    pub(super) async fn sift<'a, 'e>(
        &self,
        listen: &Listen,
        events: Vec<(usize, &'a Event<'e>)>,
    ) -> Vec<(usize, &'a Event<'e>, Option<String>)> {
        let guard = &self.records.guard;
        if guard.is_filled() && guard.is_writing(&listen.name) {
            let key = |event: &Event<'_>| event.head.external_id.as_ref().map(|_| SUSPECT.into());
            return events.into_iter().map(|(index, event)| (index, event, key(event))).collect();
        }
        let echoes = self.echoes(listen, &Vec::from_iter(events.iter().map(|it| it.1))).await;
        let real = events.into_iter().zip(echoes).filter(|(_, is_echo)| !is_echo);
        real.map(|((index, event), _)| (index, event, None)).collect()
    }

    /// Whether each of `events` is known to be an echo.
    async fn echoes(&self, listen: &Listen, events: &[&Event<'_>]) -> Vec<bool> {
        if !self.records.guard.is_filled() {
            return vec![false; events.len()];
        }
        let until = Instant::now() + PATIENCE;
        let ids: Vec<_> = events.iter().map(|event| event.head.external_id.clone()).collect();
        let verdicts = stream::iter(ids).map(|id| async move {
            let Some(id) = id else { return false };
            timeout_at(until, self.is_echo(listen, &id)).await.unwrap_or(false)
        });
        verdicts.buffered(AT_ONCE).collect().await
    }

    /// Settles the echoes among the suspects that a commit has added, while their records are still
    /// as they were written.
    pub(super) async fn judge_suspects(self: Arc<Self>, trial: Trial, added: Vec<bool>) {
        let mut receipts = Vec::new();
        for (_, id) in trial.suspects.iter().filter(|(index, _)| added.get(*index) == Some(&true)) {
            let item = self.item(id).await.ok().flatten();
            receipts.extend(item.and_then(|item| super::receipt::delivered(&item).ok()));
        }
        join_all(receipts.chunk_by(|a, b| a.listen == b.listen).map(|it| self.judge(it))).await;
    }

    /// Waits for the verdict on a receipt that is a suspect, and says whether it proved an echo.
    pub(super) async fn proves_echo(&self, item: &Item) -> bool {
        if item.key.as_deref() != Some(SUSPECT) {
            return false;
        }
        self.trials.ended(&item.id).await;
        matches!(self.item(&item.id).await, Ok(Some(now)) if now.state == ItemState::Done)
    }

    /// `suspects` are of one listen.
    async fn judge(&self, suspects: &[Receipt]) {
        let listen = suspects.first().and_then(|it| self.plan().listens.get(&it.listen).cloned());
        let events: Result<Vec<_>, _> = suspects.iter().map(|it| Event::read(&it.event)).collect();
        let Some((listen, events)) = listen.zip(events.ok()) else { return };
        let _ = timeout(WRITE_PATIENCE, self.records.guard.reported(&listen.name)).await;
        let verdicts = self.echoes(&listen, &Vec::from_iter(&events)).await;
        for (echo, _) in suspects.iter().zip(verdicts).filter(|(_, is_echo)| *is_echo) {
            let (queue, id) = (Duty::Deliver(listen.name.clone()).queue(), Some(echo.id.clone()));
            let note = Some("not delivered: it is the echo of this listen's own write".into());
            let settle = Move { queue, id, from: ItemState::Pending, to: ItemState::Done, note };
            let _ = self.store.move_items(settle).await;
        }
    }

    async fn is_echo(&self, listen: &Listen, external_id: &str) -> bool {
        let Some(module) = self.supervisor.module(&listen.module) else { return false };
        let caller = self.calls.caller(&module, listen.using.as_deref());
        let verdict = self.records.guard.is_echo(&caller, &listen.name, external_id).await;
        verdict.unwrap_or_else(|error| {
            tracing::warn!(
                "listen `{}`: cannot tell whether an event is an echo: {error:#}",
                listen.name
            );
            false
        })
    }
}
