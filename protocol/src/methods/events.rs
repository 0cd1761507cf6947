//! Methods by which a host learns that something happened.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::arrivals::{Arrival, Landing};
use crate::wire::{Fields, null_as_default, objects};

objects! {
    /// Something that happened in a system.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct Event {
        /// The delivered record's data.
        required payload: Value,
        /// The id of the record that it happened to.
        optional external_id: Option<String>,
        /// The tag of its [`EventType`].
        optional tag: Option<String>,
        /// The name that listens select it by.
        optional event_type: Option<String>,
        /// What became of the record, such as `create`.
        optional change_type: Option<String>,
        /// The record's type.
        optional record_type: Option<String>,
        /// Who did it.
        optional actor: Option<Value>,
        /// When, in ISO 8601.
        optional occurred_at: Option<String>,
        /// The fields that changed.
        optional changed_fields: Option<Vec<String>>,
        /// The provider's id for the occurrence. A host delivers each key once.
        optional idempotency_key: Option<String>,
    }

    /// What a poll or a delivery brought.
    pub struct Events {
        /// The new events.
        defaulted events: Vec<Event>,
        /// The new arrivals.
        optional arrivals: Vec<Arrival>,
        /// Handed back on the next call.
        optional checkpoint: Option<Value>,
    }

    /// `listEventTypes`: the events that the system announces.
    pub struct ListEventTypes {}

    /// One kind of event.
    pub struct EventType {
        /// Its name.
        required tag: String,
        /// The record type that it is delivered as.
        required position_type: String,
        /// How to recognise such an event by its payload.
        optional r#match: Option<EventMatch>,
    }

    /// A test of an event's payload.
    pub struct EventMatch {
        /// Where to look.
        required path: String,
        /// What must be there.
        required equals: Value,
    }

    /// `ensureEventSubscription`: makes or updates the webhook. The host calls it repeatedly.
    pub struct EnsureEventSubscription {
        /// The events wanted, unless there is an `edge`. None means all.
        defaulted events: Vec<String>,
        /// The edge whose arrivals are wanted.
        optional edge: Option<String>,
        /// With an edge, the listen's `filter`.
        optional filter: Option<Value>,
        /// Where to deliver them.
        required callback_url: String,
        /// The subscription that exists already.
        optional current: Option<CurrentSubscription>,
        /// The part of the system to watch.
        optional scope: Option<Value>,
    }

    /// A subscription as the host remembers it.
    pub struct CurrentSubscription {
        /// The events that it selects.
        defaulted events: Vec<String>,
        /// The provider's id for it.
        optional external_id: Option<String>,
    }

    /// A subscription as the provider registered it.
    pub struct Subscription {
        /// The provider's id for it.
        optional external_id: Option<String>,
        /// The key that its deliveries are signed with.
        optional secret: Option<String> => Masked,
        /// When the provider ends it unless it is refreshed, in ISO 8601.
        optional expires_at: Option<String>,
    }

    /// `refreshEventSubscription`: extends a subscription that is about to expire.
    pub struct RefreshEventSubscription {
        /// The provider's id for it.
        required external_id: String,
        /// Its edge, unless it is for events.
        optional edge: Option<String>,
        /// Its filter.
        optional filter: Option<Value>,
        /// The part of the system that it watches.
        optional scope: Option<Value>,
    }

    /// A subscription that has been refreshed.
    pub struct RefreshedSubscription {
        /// When it now expires, in ISO 8601.
        optional expires_at: Option<String>,
    }

    /// `removeEventSubscription`: nobody listens any more.
    pub struct RemoveEventSubscription {
        /// Its edge, unless it is for events.
        optional edge: Option<String>,
        /// Its filter.
        optional filter: Option<Value>,
        /// Where it delivered to.
        required callback_url: String,
        /// The provider's id for it.
        optional external_id: Option<String>,
        /// The part of the system that it watched.
        optional scope: Option<Value>,
    }

    /// `preprocessInbound`: the events and arrivals in a verified delivery.
    pub struct PreprocessInbound {
        /// The delivery's body.
        required raw: Value,
        /// What the last answer returned.
        optional checkpoint: Option<Value>,
    }

    /// `checkInbound`: the module verifies and reads a request itself.
    pub struct CheckInbound {
        /// The request as it arrived.
        required request: InboundRequest,
        /// The subscription's key, if it has a usable one.
        optional secret: Option<String> => Masked,
        /// What the last accepted answer returned.
        optional checkpoint: Option<Value>,
        /// Set when `lf` passes on again a request that the module has accepted. Its timestamp may
        /// since have expired, and its key may have been replaced.
        optional replayed: Option<bool>,
    }

    /// A provider's request.
    pub struct InboundRequest {
        /// `POST` or `GET`.
        required method: String,
        /// The URL's path.
        required path: String,
        /// Each header's first value, by its name in lower case.
        required headers: BTreeMap<String, String> => Masked,
        /// The exact bytes, in base64.
        required body: String => Masked,
        /// The URL's query.
        defaulted query: String => Masked,
    }

    /// `poll`: what is new since the checkpoint.
    pub struct Poll {
        /// The listen's options.
        defaulted config: Fields,
        /// What the last poll returned.
        optional checkpoint: Option<Value>,
        /// The connector's trigger that the listen names, if it names one.
        optional trigger: Option<String>,
        /// With a trigger, the connection's fields.
        optional connection: Fields => Masked,
    }

    /// `resolveAwait`: whether something has arrived along an edge. It is asked any number of
    /// times.
    pub struct ResolveAwait {
        /// The record whose edge it is.
        required record_id: String,
        /// The edge's name.
        required edge: String,
        /// The data that the record was returned with.
        optional head_data: Value,
    }

    /// An answer of the module's own to a provider's request. It has at most one body.
    pub struct InboundReply {
        /// The status to send.
        required status: u16 = 200,
        /// A body of plain text.
        optional text: Option<String>,
        /// A body of HTML.
        optional html: Option<String>,
        /// A body of JSON.
        optional json: Option<Value>,
    }

    /// `wakeKeys`: the correlation keys that a delivery wakes.
    pub struct WakeKeys {
        /// The delivery's body.
        required raw: Value,
    }
}

/// A module's decision about a request that it checked itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Verdict {
    /// The request is a real delivery.
    Accepted {
        /// The events in it.
        #[serde(default, deserialize_with = "null_as_default")]
        events: Vec<Event>,
        /// The arrivals in it.
        #[serde(default, deserialize_with = "null_as_default")]
        #[serde(skip_serializing_if = "Vec::is_empty")]
        arrivals: Vec<Arrival>,
        /// What to answer, in place of the host's own answer.
        #[serde(skip_serializing_if = "Option::is_none")]
        reply: Option<InboundReply>,
        /// The correlation keys that it wakes.
        #[serde(default, deserialize_with = "null_as_default")]
        #[serde(skip_serializing_if = "Vec::is_empty")]
        wake_keys: Vec<String>,
        /// Handed back with the next request.
        #[serde(skip_serializing_if = "Option::is_none")]
        checkpoint: Option<Value>,
        /// The provider's id for the delivery, by which a repeat is known.
        #[serde(skip_serializing_if = "Option::is_none")]
        delivery_id: Option<String>,
    },
    /// The request is not from the provider.
    Refused {
        /// The 4xx status to send; by default 401.
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
    },
    /// The request needs an answer of its own, as a handshake does.
    Reply {
        /// The status to send.
        status: u16,
        /// A body of plain text.
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<String>,
        /// A body of HTML.
        #[serde(skip_serializing_if = "Option::is_none")]
        html: Option<String>,
        /// A body of JSON.
        #[serde(skip_serializing_if = "Option::is_none")]
        json: Option<Value>,
    },
}

/// The result of `resolveAwait`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum AwaitStatus {
    /// Nothing has arrived yet.
    Pending {
        /// The key that the module will wake the wait with.
        correlation_key: String,
    },
    /// Records have arrived.
    Landed {
        /// The key to go on waiting with, if no landing suits.
        correlation_key: String,
        /// What arrived.
        landings: Vec<Landing>,
    },
    /// Nothing will ever arrive. Only for an edge that says `resolvesEmpty`.
    Empty,
}
