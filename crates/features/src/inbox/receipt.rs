//! A receipt as the store keeps it, and the bounds on storing it.

use jiff::Timestamp;
use lf_api::push::{check_event, describe_fault};
use lf_api::receipts::{Receipt, ReceiptState};
use lf_base::json;
use lf_config::Listen;
use lf_protocol::slots::queue::{Item, ItemState, Push};
use lf_trace::Span;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::error::{EventError, Result};
use crate::queues::retention::MIN_RETENTION;
use crate::queues::{RECEIPTS_PREFIX, marker, stored};
use crate::shared::Shared;

/// The deepest payload with which a claim or a list still parses in serde_json. The store may hold
/// payloads that are deeper than the inbox takes.
const MAX_BATCHED_DEPTH: usize = 123;
const MAX_BATCH_MIB: usize = 256;
/// The bytes that a receipt is counted as, beside its event or arrival.
const RECEIPT_OVERHEAD: usize = 512;

/// The body of a receipt's item. The item's note is the last delivery error, as plain text.
#[derive(Default, Deserialize, Serialize)]
pub struct StoredReceipt<'a> {
    pub module: String,
    /// Given only if the queue is a group's, and so does not name the listen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listen: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub record_type: Option<String>,
    /// What is wrong with the event, such as how it differs from its trigger. Such
    /// a receipt starts out dead.
    #[serde(rename = "flaw", skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// A bad event may be `null`.
    #[serde(borrow, default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub arrival: Option<&'a RawValue>,
    /// The fields of the listen's `where` that could not be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown: Vec<String>,
    /// The span of the webhook or the push that caused it, if the host was tracing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// Given only by a replay, whose receipts keep the time that they were recorded with.
    #[serde(rename = "receivedAt", skip_serializing_if = "Option::is_none")]
    pub received_at: Option<Timestamp>,
}

fn present<'de, D: Deserializer<'de>>(value: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

impl<'a> StoredReceipt<'a> {
    /// A receipt that holds nothing yet.
    pub fn new(listen: &Listen, connection: Option<&str>) -> Self {
        Self {
            module: listen.module.clone(),
            listen: listen.group.as_ref().map(|_| listen.name.clone()),
            connection: connection.map(Into::into),
            traceparent: Span::current().traceparent(),
            ..Self::default()
        }
    }

    fn of(item: &'a Item) -> Result<Self> {
        match stored::read(&item.id, &item.body)? {
            Self { event: None, arrival: None, .. } => {
                let cause = serde::de::Error::missing_field("event");
                Err(EventError::Damaged { name: item.id.clone(), cause })
            }
            whole => Ok(whole),
        }
    }
}

/// Bounds the copies that several listens get of one batch.
#[derive(Default)]
pub struct BatchSize {
    listens: usize,
    bytes: usize,
}

impl BatchSize {
    pub fn add_listen<'a>(&mut self, taken: impl Iterator<Item = &'a RawValue>) -> Result<()> {
        let bytes: usize = taken.map(|raw| raw.get().len() + RECEIPT_OVERHEAD).sum();
        self.listens += usize::from(bytes > 0);
        self.bytes += bytes;
        if self.listens > 1 && self.bytes > MAX_BATCH_MIB << 20 {
            return Err(EventError::TooLarge(format!(
                "with a receipt for each listen, this batch comes to over {MAX_BATCH_MIB} MiB; \
                 send less at once"
            )));
        }
        Ok(())
    }
}

/// A receipt's own id refuses a repeat only until the receipt is deleted. If that is soon, a
/// marker does so for longer. `keys` has the marker's id for each receipt that can be repeated.
pub async fn without_repeats(
    shared: &Shared,
    receipts: Vec<Push>,
    keys: Vec<Option<String>>,
) -> Result<Vec<Push>> {
    if shared.listens.plan().deliveries.retain >= MIN_RETENTION {
        return Ok(receipts);
    }
    let mut pushes = Vec::new();
    for (receipt, key) in receipts.into_iter().zip(keys) {
        if !shared.queues.contains(key.as_deref()).await? {
            pushes.push(receipt);
            pushes.extend(key.map(marker));
        }
    }
    Ok(pushes)
}

/// Reads a receipt with its state and last error, as a look-up shows it, even if it is damaged.
pub fn read_receipt_with_state(item: &Item) -> Receipt {
    let receipt = match StoredReceipt::of(item) {
        Ok(body) => {
            let error = item.note.clone().or(body.problem.clone()).filter(|note| !note.is_empty());
            Receipt { error, ..receipt(item, body) }
        }
        Err(error) => {
            let event = &json::object([("payload", RawValue::NULL)]);
            let body = StoredReceipt { event: Some(event), ..StoredReceipt::default() };
            Receipt { error: Some(error.to_string()), damaged: true, ..receipt(item, body) }
        }
    };
    let state = match item.state {
        ItemState::Pending => ReceiptState::Pending,
        ItemState::Done => ReceiptState::Done,
        ItemState::Dead => ReceiptState::Dead,
    };
    Receipt { state: Some(state), ..receipt }
}

/// Reads a receipt as it is delivered.
pub fn read_receipt(item: &Item) -> Result<Receipt> {
    Ok(receipt(item, StoredReceipt::of(item)?))
}

fn receipt(item: &Item, body: StoredReceipt<'_>) -> Receipt {
    let of_queue = || item.queue.strip_prefix(RECEIPTS_PREFIX).unwrap_or_default().to_owned();
    Receipt {
        id: item.id.clone(),
        listen: body.listen.unwrap_or_else(of_queue),
        module: body.module,
        connection: body.connection,
        record_type: body.record_type,
        received_at: body.received_at.unwrap_or(item.pushed_at),
        attempts: item.attempts,
        event: body.event.unwrap_or(RawValue::NULL).to_owned(),
        arrival: body.arrival.map(ToOwned::to_owned),
        unknown: body.unknown,
        traceparent: body.traceparent,
        claim: None,
        state: None,
        error: None,
        damaged: false,
    }
}

/// Why an ordinary reader would fail on any batch that held this receipt, if it would.
pub fn batch_problem(receipt: &Receipt) -> Option<String> {
    // An arrival that could be such a one is refused when it comes.
    if receipt.arrival.is_some() {
        return None;
    }
    let fault = check_event(&receipt.event, MAX_BATCHED_DEPTH).err()?;
    Some(describe_fault(&fault))
}

/// Reads a receipt for a list. An event that would spoil the list is given as text.
pub fn read_listed_receipt(item: &Item) -> Receipt {
    let mut receipt = read_receipt_with_state(item);
    if let Some(problem) = batch_problem(&receipt) {
        let text = json::raw(receipt.event.get());
        receipt.event = json::object([("payload", RawValue::NULL), ("unreadable", &text)]);
        receipt.error.get_or_insert(problem);
    }
    receipt
}
