//! For a module that verifies its provider's requests itself: reads a request, and answers it.
//!
//! ```
//! use lf_kit::inbound::{self, Request};
//! use lf_kit::methods::{CheckInbound, Event, Verdict};
//!
//! # fn is_signed(_: &[u8], _: Option<&str>, _: Option<&str>) -> bool { false }
//! fn check(p: CheckInbound) -> lf_kit::Result<Verdict> {
//!     let request = Request::read(p.request)?;
//!     if !is_signed(request.bytes(), request.header("x-signature"), p.secret.as_deref()) {
//!         return Ok(inbound::refused(None));
//!     }
//!     let Some(payload) = request.json() else { return Ok(inbound::refused(Some(400))) };
//!     Ok(inbound::accepted([Event { payload, ..Default::default() }]).into())
//! }
//! ```

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lf_base::json::without_bom;
use lf_protocol::methods::{Arrival, Event, InboundReply, InboundRequest, Verdict};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::decode::from_json;
use crate::{Error, Result};

/// A provider's request, as it reached the host.
pub struct Request {
    given: InboundRequest,
    bytes: Vec<u8>,
}

impl Request {
    /// Decodes the `request` of a `checkInbound` call.
    pub fn read(given: InboundRequest) -> Result<Self> {
        let bytes = (STANDARD.decode(&given.body))
            .map_err(|_| Error::bad_request("request.body", "expected base64"))?;
        Ok(Self { given, bytes })
    }

    /// `POST` or `GET`.
    pub fn method(&self) -> &str {
        &self.given.method
    }

    /// The URL's path.
    pub fn path(&self) -> &str {
        &self.given.path
    }

    /// A header's first value, whatever the case of `name`.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.given.headers.get(&name.to_ascii_lowercase()).map(String::as_str)
    }

    /// The exact body, which is what a signature covers.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The body as UTF-8, with U+FFFD for what is not.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    /// The body, unless it is not the JSON of a `T`.
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(without_bom(&self.bytes)).and_then(from_json).ok()
    }

    /// The first value of each field of a URL-encoded body.
    pub fn form(&self) -> BTreeMap<String, String> {
        first_values(&self.bytes)
    }

    /// The first value of each parameter of the URL.
    pub fn query(&self) -> BTreeMap<String, String> {
        first_values(self.given.query.as_bytes())
    }
}

fn first_values(encoded: &[u8]) -> BTreeMap<String, String> {
    let mut values = BTreeMap::new();
    for (name, value) in form_urlencoded::parse(encoded).into_owned() {
        values.entry(name).or_insert(value);
    }
    values
}

/// A real delivery, from [`accepted`]. `.into()` makes it a [`Verdict`].
#[derive(Default)]
#[must_use]
pub struct Accepted {
    /// The events in it.
    pub events: Vec<Event>,
    /// The arrivals in it.
    pub arrivals: Vec<Arrival>,
    /// What to answer the provider, in place of the host's own answer.
    pub reply: Option<InboundReply>,
    /// The correlation keys that it wakes.
    pub wake_keys: Vec<String>,
    /// Handed back with the next request.
    pub checkpoint: Option<Value>,
    /// The provider's id for the delivery, by which a repeat is known.
    pub delivery_id: Option<String>,
}

impl From<Accepted> for Verdict {
    fn from(accepted: Accepted) -> Self {
        let Accepted { events, arrivals, reply, wake_keys, checkpoint, delivery_id } = accepted;
        Self::Accepted { events, arrivals, reply, wake_keys, checkpoint, delivery_id }
    }
}

/// Accepts a real delivery. Set other fields with `Accepted { arrivals, ..accepted([]) }`.
pub fn accepted(events: impl Into<Vec<Event>>) -> Accepted {
    Accepted { events: events.into(), ..Default::default() }
}

/// Refuses a request that is not from the provider. `status` is a 4xx, by default 401.
pub fn refused(status: Option<u16>) -> Verdict {
    Verdict::Refused { status }
}

/// An answer of your own, as for a handshake: a string is plain text, `()` is no body, and any
/// other value is JSON.
pub fn reply(status: u16, body: impl Into<Value>) -> Verdict {
    let (text, json) = match body.into() {
        Value::Null => (None, None),
        Value::String(text) => (Some(text), None),
        json => (None, Some(json)),
    };
    Verdict::Reply { status, text, html: None, json }
}

/// A page of your own, as for a link that a person has followed.
pub fn reply_html(status: u16, html: impl Into<String>) -> Verdict {
    Verdict::Reply { status, text: None, html: Some(html.into()), json: None }
}
