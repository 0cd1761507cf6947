//! What is kept of a request, by its manifest's `captureHeaders` and `redactFields`.

use std::sync::Arc;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header;
use indexmap::IndexMap;
use lf_protocol::methods::InboundRequest;
use parking_lot::Mutex;

use super::body;
use super::delivery::Content;
use super::redact::Redaction;
use super::webhook::{Webhook, WebhookRequest};

/// The most bytes of [`Originals`], which is room for the largest delivery.
const MAX_HELD: usize = 64 << 20;

/// The unpacked body without its redacted members, or `None` if it has none. Fails for a body that
/// cannot be searched for them.
pub async fn redacted_body(hook: &Webhook, request: &WebhookRequest) -> Result<Option<Vec<u8>>> {
    let fields = hook.manifest.inbound.as_ref().map(|inbound| inbound.redact_fields.clone());
    let Some(fields) = fields.filter(|fields| !fields.is_empty()) else { return Ok(None) };
    let [encoding, content_type] = [header::CONTENT_ENCODING, header::CONTENT_TYPE]
        .map(|name| request.header(name).map(str::to_owned));
    let packed = request.body.clone();
    let redact = move || {
        let body = body::unpack(packed, encoding.as_deref());
        let body = body.context("the body cannot be searched for the module's `redactFields`")?;
        Ok(Redaction(&fields).body(&body, content_type.as_deref()))
    };
    tokio::task::spawn_blocking(redact).await?
}

/// What is kept of a request that its module has verified.
pub async fn request(hook: &Webhook, request: &WebhookRequest) -> Result<InboundRequest> {
    let mut kept = request.to_wire();
    let Some(inbound) = &hook.manifest.inbound else { return Ok(kept) };
    let query = Redaction(&inbound.redact_fields).form(kept.query.as_bytes());
    kept.query = String::from_utf8_lossy(&query).into_owned();
    if let Some(body) = redacted_body(hook, request).await? {
        kept.body = BASE64_STANDARD.encode(&body);
        kept.headers.remove(header::CONTENT_ENCODING.as_str());
        let length = kept.headers.entry(header::CONTENT_LENGTH.to_string());
        length.and_modify(|length| *length = body.len().to_string());
    }
    if let Some(captured) = &inbound.capture_headers {
        // A body that is still packed cannot be read without its encoding.
        let names = captured.iter().chain(inbound.delivery_id.iter().map(|id| &id.header));
        let names = names.map(String::as_str).chain(["content-type", "content-encoding"]);
        kept.headers
            .retain(|header, _| names.clone().any(|name| name.eq_ignore_ascii_case(header)));
    }
    Ok(kept)
}

/// The deliveries that were stored with something left out, whole, until they have been read.
///
/// A module may need a credential in a delivery to read it, as with a URL to answer at. They are
/// only in memory, so a reading after a restart gets what was stored, as a replay does.
#[derive(Default)]
pub struct Originals(Mutex<Held>);

#[derive(Default)]
struct Held {
    by_id: IndexMap<String, Arc<Content>>,
    size: usize,
}

impl Originals {
    /// Makes room by forgetting the oldest. Returns false if the delivery is held already.
    pub fn hold(&self, id: &str, content: Content) -> bool {
        let held = &mut *self.0.lock();
        if held.by_id.contains_key(id) {
            return false;
        }
        held.size += size(&content);
        held.by_id.insert(id.into(), Arc::new(content));
        while held.size > MAX_HELD
            && let Some((_, oldest)) = held.by_id.shift_remove_index(0)
        {
            held.size -= size(&oldest);
        }
        true
    }

    pub fn get(&self, id: &str) -> Option<Content> {
        let content = self.0.lock().by_id.get(id).cloned();
        content.map(Arc::unwrap_or_clone)
    }

    pub fn forget(&self, id: &str) {
        let held = &mut *self.0.lock();
        held.size -= held.by_id.shift_remove(id).map_or(0, |content| size(&content));
    }
}

/// Each counts as at least a few kilobytes, which bounds their number too.
fn size(content: &Content) -> usize {
    let (Content::Body { bytes: text, .. } | Content::Sealed(text) | Content::Lost(text)) = content;
    text.len().max(4 << 10)
}
