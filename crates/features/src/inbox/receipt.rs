//! A receipt as the store keeps it.

use lf_api::push::{check_event, describe_fault};
use lf_api::receipts::{Receipt, ReceiptState};
use lf_base::json;
use lf_protocol::slots::queue::{Item, ItemState};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::Result;
use crate::queues::{RECEIPTS_PREFIX, stored};

/// The deepest payload with which a claim or a list still parses in serde_json. The store may hold
/// payloads that are deeper than the inbox takes.
const MAX_BATCHED_DEPTH: usize = 123;

/// The body of a receipt's item. The item's note is the last delivery error, as plain text.
#[derive(Deserialize, Serialize)]
pub struct StoredReceipt<'a> {
    pub module: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub record_type: Option<String>,
    /// What is wrong with the event, such as how it differs from its trigger. Such
    /// a receipt starts out dead.
    #[serde(rename = "flaw", skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(borrow)]
    pub event: &'a RawValue,
}

/// Reads a receipt with its state and last error, as a look-up shows it, even if it is damaged.
pub fn read_receipt_with_state(item: &Item) -> Receipt {
    let receipt = match stored::read(&item.id, &item.body) {
        Ok(body @ StoredReceipt { .. }) => {
            let error = item.note.clone().or(body.problem.clone()).filter(|note| !note.is_empty());
            Receipt { error, ..receipt(item, body) }
        }
        Err(error) => {
            let event = &json::object([("payload", RawValue::NULL)]);
            let body =
                StoredReceipt { module: String::new(), record_type: None, problem: None, event };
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
    Ok(receipt(item, stored::read(&item.id, &item.body)?))
}

fn receipt(item: &Item, body: StoredReceipt<'_>) -> Receipt {
    Receipt {
        id: item.id.clone(),
        listen: item.queue.strip_prefix(RECEIPTS_PREFIX).unwrap_or_default().to_owned(),
        module: body.module,
        record_type: body.record_type,
        received_at: item.pushed_at,
        attempts: item.attempts,
        event: body.event.to_owned(),
        claim: None,
        state: None,
        error: None,
        damaged: false,
    }
}

/// Why an ordinary reader would fail on any batch that held this receipt, if it would.
pub fn batch_problem(receipt: &Receipt) -> Option<String> {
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
