//! A receipt as the store keeps it.

use lf_api::receipts::{Receipt, ReceiptState};
use lf_base::json;
use lf_protocol::slots::queue::{Item, ItemState};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::Result;
use crate::queues::{RECEIPTS_PREFIX, stored};

/// The body of a receipt's item. The item's note is the last delivery error, as plain text.
#[derive(Deserialize, Serialize)]
pub struct StoredReceipt<'a> {
    pub module: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub record_type: Option<String>,
    /// How the payload differs from what its trigger declares. Such a receipt starts out dead.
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
