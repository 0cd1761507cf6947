//! A receipt as the store keeps it.

use lf_api::receipts::{Receipt, ReceiptState};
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

/// Reads a receipt with its state and last error, as a look-up shows it.
pub fn read_receipt_with_state(item: &Item) -> Result<Receipt> {
    let body: StoredReceipt<'_> = stored::read(&item.id, &item.body)?;
    Ok(Receipt {
        id: item.id.clone(),
        listen: item.queue.strip_prefix(RECEIPTS_PREFIX).unwrap_or_default().to_owned(),
        module: body.module,
        record_type: body.record_type,
        received_at: item.pushed_at,
        attempts: item.attempts,
        event: body.event.to_owned(),
        claim: None,
        state: Some(match item.state {
            ItemState::Pending => ReceiptState::Pending,
            ItemState::Done => ReceiptState::Done,
            ItemState::Dead => ReceiptState::Dead,
        }),
        error: item.note.clone().or(body.problem).filter(|note| !note.is_empty()),
    })
}

/// Reads a receipt as it is delivered.
pub fn read_receipt(item: &Item) -> Result<Receipt> {
    Ok(Receipt { state: None, error: None, ..read_receipt_with_state(item)? })
}
