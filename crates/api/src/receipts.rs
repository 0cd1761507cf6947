//! Receipts, which are events as a listen receives them, and the requests that handle them.

use std::time::Duration;

use jiff::Timestamp;
use lf_protocol::slots::queue::ItemState;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// An event or an arrival, as one listen receives it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Receipt {
    /// The same in every delivery of this receipt, so that a repeat can be recognised.
    pub id: String,
    /// The listen that selected the event.
    pub listen: String,
    /// The module that the event came from.
    pub module: String,
    /// The connection that the event belongs to, unless the module takes none or did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// The record type that the module delivers the event as.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub record_type: Option<String>,
    /// When `lf` received the event.
    #[serde(serialize_with = "crate::time_formats::instant")]
    #[cfg_attr(feature = "host", schemars(with = "String", extend("format" = "date-time")))]
    pub received_at: Timestamp,
    /// How many times the receipt has been delivered, this time included.
    pub attempts: u32,
    /// The event as it was emitted. The receipt of an arrival has none, which Rust shows as `null`.
    #[serde(default, skip_serializing_if = "is_null")]
    #[cfg_attr(feature = "host", schemars(with = "Option<lf_protocol::methods::Event>"))]
    pub event: Box<RawValue>,
    /// The arrival as it was reported, for a listen on an edge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<lf_protocol::methods::Arrival>"))]
    pub arrival: Option<Box<RawValue>>,
    /// The fields of the listen's `where` that could not be read, so that the arrival may not match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown: Vec<String>,
    /// With tracing on, the span of this delivery, in the form of the W3C header. A receipt that was
    /// listed or looked up has the span that caused it instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// The token to ack or nack with. Only a claimed receipt has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// The receipt's state. Only a receipt that was listed or looked up has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<ReceiptState>,
    /// Why the last delivery failed, for a receipt that was listed or looked up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// True if the stored receipt cannot be read. Then `error` says why, `module` is empty, and the
    /// event's payload is null. Such a receipt is listed, and never delivered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
}

impl Receipt {
    /// The arrival, or else the event.
    pub fn content(&self) -> &RawValue {
        self.arrival.as_ref().unwrap_or(&self.event)
    }
}

fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// Whether a receipt has been delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum ReceiptState {
    /// The receipt is still to be delivered.
    Pending,
    /// The receipt has been delivered or discarded.
    Done,
    /// Every delivery failed. The receipt is kept until it is replayed or discarded.
    Dead,
}

/// Some receipts, oldest first.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ReceiptPage {
    /// The receipts.
    pub receipts: Vec<Receipt>,
    /// Pass this as `after` to get the receipts that follow.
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

/// Which receipts to list.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ReceiptQuery {
    /// Only this listen's receipts.
    pub listen: Option<String>,
    /// Only the receipts in this state.
    pub state: Option<ReceiptState>,
    /// At most this many, up to 1,000. The default is 50.
    pub limit: Option<usize>,
    /// Only the receipts that follow the page whose `next` this is. By default, the newest.
    pub after: Option<u64>,
    /// How long to wait if there are no receipts yet, up to a minute.
    #[serde(with = "crate::time_formats::query_duration")]
    #[cfg_attr(feature = "host", schemars(with = "String"))]
    pub wait: Duration,
}

#[derive(Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct ClaimRequest {
    /// The most receipts to take, up to 1,000. The default is 100.
    pub max: Option<u32>,
    /// How long to wait for the first receipt, up to a minute.
    pub wait_ms: Option<u64>,
    /// How long the claims hold before their receipts are offered again. The default is 30 s.
    pub lease_ms: Option<u64>,
}

/// The receipts that were claimed, oldest first.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema), schemars(rename = "Receipts"))]
pub struct Claimed {
    pub receipts: Vec<Receipt>,
}

/// The body of an `ack` or a `nack`.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct Claims {
    /// The `claim` of each receipt to settle.
    pub claims: Vec<String>,
    /// For a `nack`: why the receipts failed.
    pub error: Option<String>,
}

/// The body of a `renew`.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct Renewal {
    /// The `claim` of each receipt that is still being handled.
    pub claims: Vec<String>,
    /// How long the claims hold from now. The default is 30 s.
    pub lease_ms: Option<u64>,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct Settled {
    /// How many of the claims still held.
    pub settled: u64,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct DiscardQuery {
    /// The state of the receipts to discard.
    pub state: ReceiptState,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct Moved {
    /// How many receipts changed state.
    pub moved: u64,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct SigningKey {
    /// `whsec_` and 32 bytes in base64, as Standard Webhooks libraries take it.
    pub key: String,
}
