//! Events as a listen receives them.

use jiff::Timestamp;
use lf_protocol::slots::queue::ItemState;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// An event, as one listen receives it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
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
#[cfg_attr(not(feature = "host"), non_exhaustive)]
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
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ReceiptPage {
    /// The receipts.
    pub receipts: Vec<Receipt>,
    /// The `after` that goes on from here.
    pub next: u64,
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
