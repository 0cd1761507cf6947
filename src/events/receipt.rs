//! One event for one listen: as the application sees it, and as the store keeps it.

use jiff::Timestamp;
use lf_protocol::slots::queue::{Item, ItemState};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::EventError;
use super::duty::LISTENS;
use super::stored;

/// An event, as one listen receives it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Receipt {
    /// The same in every delivery of it, so that a repeat can be told.
    pub id: String,
    /// The listen that selected the event.
    pub listen: String,
    /// The module that it came from.
    pub module: String,
    /// The record type that the module says it is delivered as.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub record_type: Option<String>,
    /// When `lf` took it in.
    #[serde(serialize_with = "crate::wire::instant")]
    pub received_at: Timestamp,
    /// How often it has been handed out, this time included.
    pub attempts: u32,
    /// The event as it was emitted.
    pub event: Box<RawValue>,
    /// What settles it, if it has been claimed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// How it stands, if it has been looked up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<ReceiptState>,
    /// Why its last delivery failed, if it has been looked up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// How a receipt stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReceiptState {
    /// It is still to be delivered.
    Pending,
    /// It has been delivered or discarded.
    Done,
    /// Every delivery failed. It is kept until it is replayed or discarded.
    Dead,
}

/// Some receipts, oldest first.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct ReceiptPage {
    /// The receipts.
    pub receipts: Vec<Receipt>,
    /// The `after` that goes on from here.
    pub next: u64,
}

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

impl Receipt {
    /// As it is delivered.
    pub(super) fn of(item: &Item) -> Result<Self, EventError> {
        let Body { module, record_type, event, .. } = stored::read(&item.id, &item.body)?;
        Ok(Self {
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
    pub(super) fn with_state(item: &Item) -> Result<Self, EventError> {
        let state = match item.state {
            ItemState::Pending => ReceiptState::Pending,
            ItemState::Done => ReceiptState::Done,
            ItemState::Dead => ReceiptState::Dead,
        };
        let Body { flaw, .. } = stored::read(&item.id, &item.body)?;
        let error = item.note.clone().or(flaw).filter(|note| !note.is_empty());
        Ok(Self { state: Some(state), error, ..Self::of(item)? })
    }
}

impl From<ReceiptState> for ItemState {
    fn from(state: ReceiptState) -> Self {
        match state {
            ReceiptState::Pending => Self::Pending,
            ReceiptState::Done => Self::Done,
            ReceiptState::Dead => Self::Dead,
        }
    }
}
