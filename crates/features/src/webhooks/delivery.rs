//! A verified delivery as the store keeps it: one item in its webhook's queue.

use anyhow::Context;
use lf_call::credentials::Vault;
use lf_protocol::methods::InboundRequest;
use lf_protocol::slots::queue::{Item, ItemState, Push};
use serde::{Deserialize, Serialize};

use super::reading::Reading;
use crate::error::{EventError, Result};
use crate::queues::{QueueName, stored};

/// Every delivery has this key, so that one wake retries all that are waiting.
pub const RETRY_KEY: &str = "retry";

/// The body of a delivery's item.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredDelivery {
    pub delivery_id: Option<String>,
    pub content_type: Option<String>,
    pub size: usize,
    pub content: Content,
    /// Set if the delivery was read before it was stored, as one that its module verifies is.
    pub reading: Option<Reading>,
    /// The span of the request that brought it, if the host was tracing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    /// The body in base64, and its `content-encoding`. No header that holds a secret is kept.
    Body { bytes: String, encoding: Option<String> },
    /// The request, for a module that verifies it. Any part of such a request may hold a
    /// secret, so it is encrypted.
    Sealed(String),
    /// Why the request could not be kept. Its events were stored all the same.
    Lost(String),
}

/// The note of a delivery's item.
#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub reading: Option<Reading>,
    /// Whether the events are stored, and only `wakeKeys` is still to be asked.
    pub needs_wakes: bool,
    /// The attempts that failed by the module's fault. A host that was killed uses up no retries.
    pub failures: u32,
    pub error: Option<String>,
}

impl StoredDelivery {
    pub fn of(item: &Item) -> Result<Self> {
        stored::read(&item.id, &item.body)
    }

    pub fn to_push(&self, id: &str, queue: &QueueName, state: ItemState) -> Result<Push> {
        let (id, queue, key) = (id.into(), queue.to_string(), Some(RETRY_KEY.into()));
        Ok(Push { id, queue, key, state, body: stored::write(self)? })
    }
}

impl Progress {
    pub fn of(item: &Item) -> Result<Self> {
        let progress = item.note.as_deref().map(|note| stored::read(&item.id, note));
        Ok(progress.transpose()?.unwrap_or_default())
    }
}

/// The encrypted request in a delivery's item, if it has one. Fails if the item has a newer format.
pub fn sealed_request(item: &Item) -> Result<Option<String>> {
    match StoredDelivery::of(item) {
        Ok(StoredDelivery { content: Content::Sealed(sealed), .. }) => Ok(Some(sealed)),
        Err(newer @ EventError::Newer { .. }) => Err(newer),
        _ => Ok(None),
    }
}

pub async fn seal(vault: &Vault, id: &str, request: &InboundRequest) -> anyhow::Result<String> {
    vault.key().await?.seal(id, &serde_json::to_vec(request)?)
}

pub async fn open(vault: &Vault, id: &str, sealed: &str) -> anyhow::Result<InboundRequest> {
    let plain = vault.key().await?.open(id, sealed);
    // The parser's error is dropped, because it might quote a secret.
    let request = plain.and_then(|plain| serde_json::from_slice(&plain).ok());
    request.context("the stored request is damaged")
}
