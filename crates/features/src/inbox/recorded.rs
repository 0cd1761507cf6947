//! Records each receipt, and in a replay stores it again once the calls before it have been made.
//!
//! A receipt is recorded whole, however it came. So a replay needs no poll, webhook or signature,
//! and leaves out the repeats and echoes that the recorded host did.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use lf_api::receipts::Receipt;
use lf_base::json::{self, Object};
use lf_call::modules::Module;
use lf_call::recording::{Note, NoteKind, Playback};
use lf_config::Listen;
use lf_protocol::slots::queue::{Commit, Item, ItemState, ListItems, MAX_ITEMS, Move, Push};
use lf_protocol::slots::same_json;
use lf_supervisor::logs::LimitedLog;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::Mutex;

use super::receipt::{StoredReceipt, batch_problem, read_receipt};
use crate::error::{EventError, Result};
use crate::queues::{QueueName, RECEIPTS_PREFIX, is_id, stored};
use crate::recorded::{PROGRESS_TOPIC, next_call, playback, redacted_payload};
use crate::shared::Shared;

const HELD_RECEIPTS: LimitedLog =
    LimitedLog { topic: "receipts that a replay holds", max_alike: 1 };

/// What a receipt's note is found by.
#[derive(Deserialize, Serialize)]
struct Address {
    listen: String,
    id: String,
}

pub struct RecordedReceipts {
    shared: Shared,
    /// Held from a commit until its receipts are noted, so that the notes have the store's order.
    pub(super) order: Mutex<()>,
    /// The replay that each module's receipts were last stored for. It is held while storing.
    begun: Mutex<HashMap<String, Weak<Playback>>>,
}

impl RecordedReceipts {
    pub fn new(shared: Shared) -> Self {
        Self { shared, order: Mutex::default(), begun: Mutex::default() }
    }

    /// Call this before an application is shown a pending receipt, which may be older than the
    /// recording or be another host's. Each receipt is noted once.
    pub fn note(&self, item: &Item) {
        let Some(recorder) = self.shared.recorder() else { return };
        let readable = read_receipt(item).ok().filter(|own| batch_problem(own).is_none());
        let Some(mut receipt) = readable else { return };
        let Some(module) = self.shared.supervisor.module(&receipt.module) else { return };
        receipt.event = self.redacted_event(&module, &receipt).unwrap_or(receipt.event.clone());
        (receipt.attempts, receipt.traceparent) = (0, None);
        let address = Address { listen: receipt.listen.clone(), id: receipt.id.clone() };
        recorder.note_once(&module, NoteKind::Receipt, &json::raw(&address), &receipt);
    }

    fn redacted_event(&self, module: &Module, receipt: &Receipt) -> Option<Box<RawValue>> {
        let (listens, mut event) =
            (&self.shared.listens, Object::deserialize(&*receipt.event).ok()?);
        let listen = listens.get(&receipt.listen);
        let trigger =
            listen.as_ref().and_then(|listen| Some(listen.trigger.as_ref()?.name.clone()));
        let trigger = trigger.or_else(|| event.text("eventType"))?;
        let overlay = listen.and_then(|listen| listens.activations.overlay(&listen));
        let payload = redacted_payload(module, &trigger, overlay.as_deref(), event.get("payload")?);
        event.set("payload", payload);
        Some(json::raw(&event))
    }

    /// Stores every recorded receipt that has become due, and has replayed awaits looked at again.
    pub async fn catch_up(&self) {
        let mut begun = self.begun.lock().await;
        for module in self.shared.supervisor.modules() {
            let Some(playback) = playback(&module) else { continue };
            let current = Arc::downgrade(&playback);
            let stored = async {
                if begun.get(module.name()).is_none_or(|last| !last.ptr_eq(&current)) {
                    self.rewind(&playback).await?;
                    begun.insert(module.name().into(), current);
                }
                self.store_due(&playback).await
            };
            if let Err(error) = stored.await {
                tracing::error!(module = module.name(), "cannot replay its receipts: {error}");
            }
        }
        self.shared.queues.notifier.notify(PROGRESS_TOPIC);
    }

    /// Says in the log which call the next receipt of a listen or a group is waiting for.
    pub fn explain_wait(&self, name: &str) {
        for playback in self.shared.supervisor.modules().iter().filter_map(|own| playback(own)) {
            let is_held = playback.unused(NoteKind::Receipt).into_iter().any(|(_, note)| {
                self.listen_of(note).is_some_and(|listen| listen.receipts_name() == name)
            });
            if is_held && let Some(call) = next_call(&self.shared.supervisor, &playback) {
                let line = || {
                    format!("listen `{name}`: its next recorded receipt waits for {}", call.name)
                };
                HELD_RECEIPTS.warn(None, &call.name, line);
            }
        }
    }

    /// Takes back the receipts that the recording itself, or an earlier replay, has left pending.
    async fn rewind(&self, playback: &Playback) -> Result<()> {
        let notes = playback.notes(NoteKind::Receipt);
        let ids = HashSet::<_>::from_iter(notes.filter_map(|(_, note)| Some(address(note)?.id)));
        if ids.is_empty() {
            return Ok(());
        }
        let (queues, ids) = (&self.shared.queues, &ids);
        let (prefix, state) = (Some(RECEIPTS_PREFIX.into()), Some(ItemState::Pending));
        let take_back = |item: Item| async move {
            if ids.contains(&item.id) {
                queues.finish(item.queue, &item.id, "the replay was rewound".into()).await?;
            }
            Ok(())
        };
        queues
            .for_each_item(ListItems { prefix, state, ..ListItems::default() }, take_back)
            .await
            .map(drop)
    }

    async fn store_due(&self, playback: &Playback) -> Result<()> {
        self.shared.listens.created.load().await?;
        let end =
            next_call(&self.shared.supervisor, playback).map_or(usize::MAX, |call| call.place);
        // A listen whose name the host made up is not in use until it has been asked for again.
        let unnamed = playback.unused(NoteKind::Listen).into_iter().map(|(_, note)| note);
        let unnamed = unnamed.filter(|note| json::at(&note.args, ["name"]).is_none());
        let unborn = HashSet::<_>::from_iter(
            unnamed.filter_map(|note| String::deserialize(json::at(&note.value, ["name"])?).ok()),
        );
        let mut due = Vec::new();
        for (place, note) in playback.unused(NoteKind::Receipt) {
            if *place >= end {
                break;
            }
            if let Some(listen) = self.listen_of(note).filter(|own| !unborn.contains(&own.name)) {
                due.push((*place, push(&listen, note)?));
            }
        }
        for batch in due.chunks(MAX_ITEMS as usize) {
            let pushes = batch.iter().map(|(_, push)| push.clone()).collect();
            let commit = Commit { pushes, ..Commit::default() };
            let added = self.shared.queues.commit(commit, u64::MAX, |_| ()).await?;
            for ((place, push), is_new) in batch.iter().zip(added.unwrap_or_default()) {
                if !is_new {
                    self.revive(push).await?;
                }
                playback.mark_used(*place);
            }
        }
        Ok(())
    }

    /// The store accepts an id only once, so a receipt that it has from before is made pending.
    async fn revive(&self, push: &Push) -> Result<()> {
        let Some(item) = self.shared.queues.item(&push.id).await? else { return Ok(()) };
        let recorded: StoredReceipt = stored::read(&push.id, &push.body)?;
        let content = recorded.arrival.or(recorded.event).unwrap_or(RawValue::NULL);
        if !content.get().contains("[secret]")
            && !same_json(read_receipt(&item)?.content(), content)
        {
            tracing::warn!(
                "the store has another {} than the recording, and delivers its own; replay with a \
                 new `stateDir`",
                item.id
            );
        }
        let (id, to, note) = (Some(item.id), ItemState::Pending, Some(String::new()));
        let revival = Move { queue: item.queue, id, from: item.state, to, note };
        self.shared.queues.move_items(revival).await.map(drop)
    }

    fn listen_of(&self, note: &Note) -> Option<Arc<Listen>> {
        self.shared.listens.get(&address(note)?.listen).filter(|own| own.module == note.module)
    }
}

fn address(note: &Note) -> Option<Address> {
    Address::deserialize(&*note.args).ok().filter(|address| is_id(&address.id))
}

fn push(listen: &Listen, note: &Note) -> Result<Push> {
    let id = address(note).map(|address| address.id).unwrap_or_default();
    let receipt = Receipt::deserialize(&*note.value)
        .map_err(|cause| EventError::Damaged { name: id.clone(), cause })?;
    let body = stored::write_by_edge(&StoredReceipt {
        record_type: receipt.record_type,
        event: receipt.arrival.is_none().then_some(&*receipt.event),
        arrival: receipt.arrival.as_deref(),
        unknown: receipt.unknown,
        received_at: Some(receipt.received_at),
        ..StoredReceipt::new(listen, receipt.connection.as_deref())
    })?;
    Ok(Push { id, queue: QueueName::receipts_of(listen).to_string(), body, ..Push::default() })
}
