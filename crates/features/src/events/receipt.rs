//! One event for one listen: as the application sees it, and as the store keeps it.

use lf_api::receipts::{Receipt, ReceiptState};
use lf_protocol::slots::queue::{Item, ItemState};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::duty::LISTENS;
use super::{EventError, stored};

/// What a receipt's item holds. The item's note is the last error, as plain text.
#[derive(Deserialize, Serialize)]
pub struct Body<'a> {
    pub module: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub record_type: Option<String>,
    /// Why it was dead from the start: its payload is not what its trigger declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flaw: Option<String>,
    #[serde(borrow)]
    pub event: &'a RawValue,
}

/// As it is delivered.
pub fn delivered(item: &Item) -> Result<Receipt, EventError> {
    let Body { module, record_type, event, .. } = stored::read(&item.id, &item.body)?;
    Ok(Receipt {
        id: item.id.clone(),
        listen: item.queue.strip_prefix(LISTENS).unwrap_or_default().to_owned(),
        module,
        record_type,
        received_at: item.pushed_at,
        attempts: item.attempts,
        event: event.to_owned(),
        claim: None,
        state: None,
        error: None,
    })
}

/// As it is looked up.
pub fn with_state(item: &Item) -> Result<Receipt, EventError> {
    let state = match item.state {
        ItemState::Pending => ReceiptState::Pending,
        ItemState::Done => ReceiptState::Done,
        ItemState::Dead => ReceiptState::Dead,
    };
    let Body { flaw, .. } = stored::read(&item.id, &item.body)?;
    let error = item.note.clone().or(flaw).filter(|note| !note.is_empty());
    Ok(Receipt { state: Some(state), error, ..delivered(item)? })
}
