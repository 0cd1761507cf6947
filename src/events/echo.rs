//! Drops the events that only tell a listen of its own writes. Any failure lets an event through.
//!
//! An echo often arrives while its write is still open, from a module that waits for the door's
//! answer before it gives its own. That one cannot be judged yet, and cannot be held. So it becomes
//! a *suspect* receipt, which is judged when the write has been reported, and before any delivery.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use lf_protocol::slots::queue::{Item, ItemState, Move};
use tokio::time::{Instant, timeout, timeout_at};

use super::intake::Event;
use super::{EventError, Events, Receipt};
use crate::config::Listen;
use crate::suggest::hint;

/// The key of a suspect's item.
pub const SUSPECT: &str = "suspect";
/// For the verdicts on one batch of events.
const PATIENCE: Duration = Duration::from_secs(5);
/// For the writes that a suspect may come from.
const WRITE_PATIENCE: Duration = Duration::from_secs(20);
const AT_ONCE: usize = 16;

impl Events {
    /// Refuses a write on behalf of a listen that is not in force.
    pub fn check_writer(&self, listen: &str) -> Result<(), EventError> {
        let plan = self.plan();
        let names: Vec<_> = plan.listens.keys().map(String::as_str).collect();
        let listen = &listen[..listen.floor_char_boundary(200)];
        let unknown = || format!("listen: there is no listen `{listen}`; {}", hint(listen, &names));
        names.contains(&listen).then_some(()).ok_or_else(|| EventError::BadRequest(unknown()))
    }

    /// Whether each of `events` is known to be an echo.
    pub(super) async fn echoes(&self, listen: &Listen, events: &[&Event<'_>]) -> Vec<bool> {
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

    /// Whether an event that comes now cannot be judged yet.
    pub(super) fn is_suspect(&self, listen: &Listen, event: &Event<'_>) -> bool {
        let guard = &self.records.guard;
        guard.is_filled() && event.head.external_id.is_some() && guard.is_writing(&listen.name)
    }

    /// Judges new suspects while their records are still as they were written.
    pub(super) async fn judge_suspects(self: Arc<Self>, ids: Vec<String>) {
        for id in ids {
            if let Ok(Some(item)) = self.item(&id).await {
                self.settle_if_echo(&item).await;
            }
        }
    }

    /// Settles a receipt that is a suspect and proves an echo, and says whether it was.
    pub(super) async fn settle_if_echo(&self, item: &Item) -> bool {
        // One that has a note has been judged or delivered already.
        if item.key.as_deref() != Some(SUSPECT) || item.note.is_some() {
            return false;
        }
        let Ok(receipt) = Receipt::of(item) else { return false };
        let listen = self.plan().listens.get(&receipt.listen).cloned();
        let Some((listen, event)) = listen.zip(Event::read(&receipt.event).ok()) else {
            return false;
        };
        let _ = timeout(WRITE_PATIENCE, self.records.guard.reported(&listen.name)).await;
        let is_echo = self.echoes(&listen, &[&event]).await == [true];
        if is_echo {
            let (queue, id) = (item.queue.clone(), Some(item.id.clone()));
            let note = Some("not delivered: it is the echo of this listen's own write".into());
            let _ = self
                .store
                .move_items(Move { queue, id, from: ItemState::Pending, to: ItemState::Done, note })
                .await;
        }
        is_echo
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
