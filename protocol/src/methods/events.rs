//! Methods by which a host learns that something happened.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::arrivals::{Arrival, Landing};
use crate::wire::{Fields, null_as_default, objects};

objects! {
    /// Something that happened at the provider. The application gets it exactly as the module
    /// reported it.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct Event {
        /// The event's data: usually the record's fields, by `displayName`.
        required payload: Value,
        /// The id of the record that it happened to, by which `lf` finds echoes.
        optional external_id: Option<String>,
        /// The `tag` of an entry of `listEventTypes`, which gives the receipt its `type`.
        optional tag: Option<String>,
        /// The name that listens select it by, such as `issue.opened`.
        optional event_type: Option<String>,
        /// What became of the record, such as `create`.
        optional change_type: Option<String>,
        /// The `displayName` of the record's type.
        optional record_type: Option<String>,
        /// Who did it.
        optional actor: Option<Value>,
        /// When it happened, in ISO 8601.
        optional occurred_at: Option<String>,
        /// The fields that changed.
        optional changed_fields: Option<Vec<String>>,
        /// The provider's id for the occurrence. `lf` makes one receipt for each key and listen.
        optional idempotency_key: Option<String>,
    }

    /// What a poll or a delivery brought.
    pub struct Events {
        /// The new events. Required unless there are `arrivals`.
        defaulted events: Vec<Event>,
        /// The new arrivals.
        optional arrivals: Vec<Arrival>,
        /// How far the module has read, in up to 256 KiB. `lf` stores it with the events, and hands
        /// it back with the next call. Leave it out to keep the last one.
        optional checkpoint: Option<Value>,
    }

    /// `listEventTypes`: says which record type each kind of event is delivered as.
    ///
    /// `lf` calls it when events come in, to give their receipts a `type`, and keeps the answer.
    pub struct ListEventTypes {}

    /// One kind of event.
    pub struct EventType {
        /// The `tag` that such an event has.
        required tag: String,
        /// The record type that it is delivered as.
        required position_type: String,
        /// How to recognise such an event by its payload, if its `tag` names no entry.
        optional r#match: Option<EventMatch>,
    }

    /// A test of an event's payload.
    pub struct EventMatch {
        /// Where to look: keys joined by dots, such as `issue.state`.
        required path: String,
        /// What must be there.
        required equals: Value,
    }

    /// `ensureEventSubscription`: registers a webhook at the provider, or updates it.
    ///
    /// `lf` calls it for each URL that a listen or an await needs, and again at every start, reload
    /// and restart of the module. So update the `current` subscription if there is one, and add no
    /// second. The answer `null` keeps it as it is.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "events": ["issue.opened"],
    ///   "callbackUrl": "https://hooks.example.com/api/public/webhook-sync/forge/alice" }
    /// ```
    ///
    /// ```json
    /// { "externalId": "12", "secret": "9f2c41d7e0b85a36" }
    /// ```
    pub struct EnsureEventSubscription {
        /// The `eventType` of each event that is wanted, unless there is an `edge`. An empty list
        /// means all events.
        defaulted events: Vec<String>,
        /// The edge whose arrivals are wanted.
        optional edge: Option<String>,
        /// With an `edge`, the listen's `filter`, which the module applies.
        optional filter: Option<Value>,
        /// The URL that the provider should post to.
        required callback_url: String,
        /// The subscription that `lf` has for this URL, if any.
        optional current: Option<CurrentSubscription>,
        /// With an `edge`, the id of the record whose edge it is. Otherwise an object with the
        /// listens' values for the manifest's `subscriptionScopeKeys`.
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
        /// The provider's id for it, which `lf` hands back to update, refresh or remove it.
        optional external_id: Option<String>,
        /// The key that its deliveries are signed with, which `lf` stores. Leave it out to keep the
        /// key of the same `externalId`, or to use the install's. `lf` withdraws a subscription
        /// that is left with no key to verify by.
        optional secret: Option<String> => Masked,
        /// When the provider ends it unless it is refreshed, in ISO 8601.
        optional expires_at: Option<String>,
    }

    /// `refreshEventSubscription`: extends a subscription that is about to expire.
    ///
    /// `lf` calls it a day before `expiresAt`, or halfway there if under two days remain. A module
    /// without it is asked `ensureEventSubscription` again.
    pub struct RefreshEventSubscription {
        /// The provider's id for the subscription.
        required external_id: String,
        /// The subscription's `edge`, unless it is for events.
        optional edge: Option<String>,
        /// The subscription's `filter`.
        optional filter: Option<Value>,
        /// The subscription's `scope`.
        optional scope: Option<Value>,
    }

    /// A subscription that has been refreshed.
    pub struct RefreshedSubscription {
        /// When it now expires, in ISO 8601.
        optional expires_at: Option<String>,
    }

    /// `removeEventSubscription`: deletes a webhook at the provider.
    ///
    /// `lf` calls it when no listen or await needs the URL any more, and again after a failure.
    pub struct RemoveEventSubscription {
        /// The subscription's `edge`, unless it is for events.
        optional edge: Option<String>,
        /// The subscription's `filter`.
        optional filter: Option<Value>,
        /// The URL that the provider posts to.
        required callback_url: String,
        /// The provider's id for the subscription.
        optional external_id: Option<String>,
        /// The subscription's `scope`.
        optional scope: Option<Value>,
    }

    /// `preprocessInbound`: reads the events and arrivals in a webhook's delivery.
    ///
    /// `lf` calls it once it has verified and stored the delivery, and again after a failure or for
    /// a replay. It is given no headers: a module that needs them uses `checkInbound`.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "raw": { "action": "opened", "issue": { "number": 7, "title": "Fix the build" } } }
    /// ```
    ///
    /// ```json
    /// { "events": [{ "eventType": "issue.opened", "externalId": "7",
    ///                "payload": { "Title": "Fix the build" } }] }
    /// ```
    pub struct PreprocessInbound {
        /// The delivery's body: its JSON, an object of strings for a form, or else one string.
        required raw: Value,
        /// The last `checkpoint` that the module returned for this webhook.
        optional checkpoint: Option<Value>,
    }

    /// `checkInbound`: verifies and reads a request to the module's webhook.
    ///
    /// `lf` calls it for every POST and GET if the manifest's `inbound.scheme` is `module`, while
    /// the provider waits. If the call fails, the request is not kept and the provider gets status
    /// 500.
    pub struct CheckInbound {
        /// The request as it arrived.
        required request: InboundRequest,
        /// The signing key of the subscription or the install, if there is a usable one.
        optional secret: Option<String> => Masked,
        /// The last `checkpoint` that the module returned for this webhook.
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
        /// The body's exact bytes, in base64.
        required body: String => Masked,
        /// The URL's query.
        defaulted query: String => Masked,
    }

    /// `poll`: gives the events that are new since the checkpoint.
    ///
    /// `lf` calls it for each listen on the module's events, at once and then at each interval, if
    /// the manifest declares `poll`. An event without `eventType` goes to that listen. The params
    /// of such a poll have no `edge`.
    pub struct Poll {
        /// The listen's `config`.
        defaulted config: Fields,
        /// The last `checkpoint` that the module returned for this listen. The first poll has none.
        optional checkpoint: Option<Value>,
        /// The connector's trigger that the listen names, if it names one.
        optional trigger: Option<String>,
        /// With a trigger, the connection's fields.
        optional connection: Fields => Masked,
    }

    /// `resolveAwait`: says whether a record has arrived along an `awaitable` edge.
    ///
    /// `lf` calls it when an await begins, again once it has stored the `correlationKey`, on every
    /// wake of that key, and before the await times out. It must be safe to call any number of
    /// times.
    pub struct ResolveAwait {
        /// The id of the record whose edge it is.
        required record_id: String,
        /// The edge's name.
        required edge: String,
        /// That record's data, if the await gave it.
        optional head_data: Value,
    }

    /// An answer of the module's own to a provider's request. It has at most one body.
    pub struct InboundReply {
        /// The HTTP status to send, from 200 to 599.
        required status: u16 = 200,
        /// A body of plain text.
        optional text: Option<String>,
        /// A body of HTML.
        optional html: Option<String>,
        /// A body of JSON.
        optional json: Option<Value>,
    }

    /// `wakeKeys`: gives the correlation keys that a webhook's delivery wakes.
    ///
    /// `lf` calls it for each delivery that it has verified, and then calls `resolveAwait` for the
    /// awaits on those keys.
    pub struct WakeKeys {
        /// The delivery's body: its JSON, an object of strings for a form, or else one string.
        required raw: Value,
    }
}

/// A module's decision about a request that it checked itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Verdict {
    /// The request is a real delivery, which `lf` stores.
    Accepted {
        /// The events in it. Required unless there are `arrivals`.
        #[serde(default, deserialize_with = "null_as_default")]
        events: Vec<Event>,
        /// The arrivals in it.
        #[serde(default, deserialize_with = "null_as_default")]
        #[serde(skip_serializing_if = "Vec::is_empty")]
        arrivals: Vec<Arrival>,
        /// What to answer once the delivery is stored, in place of `lf`'s own answer.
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
    /// The request needs an answer of its own, as a handshake does. Nothing is stored, and there is
    /// at most one body.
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
        /// The records that have arrived, each with its `recordId`. The first that fits the await's
        /// `where` ends it.
        landings: Vec<Landing>,
    },
    /// Nothing will ever arrive. Only for an edge that says `resolvesEmpty`.
    Empty,
}
