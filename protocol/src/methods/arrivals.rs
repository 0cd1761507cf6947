//! Arrivals, which are what a module reports on a listenable edge, and the methods that go by edge.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::wire::{Fields, objects};

objects! {
    /// A record that has arrived on a listenable edge, or the news that the edge's record is gone.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct Arrival {
        /// The edge's name.
        required edge: String,
        /// Names the record whose edge it is, as `awaitKeys` does. The default is the `scope` that
        /// was polled or subscribed for. A root edge has none.
        optional key: Option<String>,
        /// Names the arrival on its edge, so that `lf` can drop a repeat. Required, and not empty,
        /// unless `gone` is true.
        optional identity: String,
        /// Text that changes when the record does. An arrival with a new version is not a repeat.
        optional version: Option<String>,
        /// The record that arrived. Required unless `gone` is true.
        optional landing: Option<Landing>,
        /// A record or `null` for each edge in the edge's `carries`, outermost first.
        optional parents: Vec<Option<Landing>>,
        /// The record concerned, when that is not the landing. It decides what is an echo.
        optional about: Option<About>,
        /// When it happened, in ISO 8601, by the provider's clock.
        optional occurred_at: Option<String>,
        /// Who did it.
        optional actor: Option<Actor>,
        /// Whether the module has applied the `filter` that it was sent.
        optional taken_applied: bool,
        /// The name of a listen that must not get it.
        optional not_for: Option<String>,
        /// Whether the record that `key` names was deleted. That makes no receipt, and ends the
        /// record's awaits on the edge as `empty`.
        optional gone: bool,
    }

    /// A record that arrived along an edge.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct Landing {
        /// The record's id. Required in a result of `resolveAwait`.
        optional record_id: String,
        /// The record's fields, by `displayName`.
        required fields: Fields,
        /// The `displayName` of the record's type.
        optional record_type: String,
        /// The names of the fields that the module could not read.
        optional unknown: Vec<String>,
    }

    /// The record that an arrival concerns.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct About {
        /// The `displayName` of the record's type.
        required record_type: String,
        /// The record's id.
        required external_id: String,
    }

    /// Who caused an arrival.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct Actor {
        /// The provider's id for them.
        required identifier: String,
        /// The kind of id, such as `email`.
        required scheme: String,
        /// Their email address.
        optional email: Option<String>,
        /// Their name.
        optional name: Option<String>,
        /// What people see in place of the id.
        optional label: Option<String>,
        /// Whether, or how, the provider has proved who they are.
        optional proven: Option<Value>,
    }

    /// `poll`: gives what has arrived on an edge since the cursor.
    ///
    /// `lf` calls it at each interval while a listen or an await needs an edge whose `delivery` is
    /// `polled`. The params of such a poll always have `edge`.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "edge": "Comments", "scope": "7", "cursor": 300 }
    /// ```
    ///
    /// ```json
    /// { "cursor": 301,
    ///   "arrivals": [{ "edge": "Comments", "identity": "301",
    ///     "landing": { "recordId": "301", "recordType": "Comment",
    ///                   "fields": { "Body": "Fixed" } } }] }
    /// ```
    pub struct PollEdge {
        /// The edge's name.
        required edge: String,
        /// The listen's `filter`, which the module applies.
        optional filter: Option<Value>,
        /// The id of the record whose edge it is.
        optional scope: Option<String>,
        /// The last `cursor` that the module returned. The first poll has none, and its arrivals
        /// make no receipts.
        optional cursor: Option<Value>,
    }

    /// What a poll of an edge brought.
    pub struct Polled {
        /// The new arrivals.
        required arrivals: Vec<Arrival>,
        /// How far the module has read, which `lf` hands back with the next poll. Leave it out to
        /// keep the last one.
        optional cursor: Option<Value>,
        /// A time for the next poll, in ISO 8601, if that should come before the interval is over.
        optional poll_again_at: Option<String>,
    }

    /// `awaitKeys`: gives the `key` that the arrivals on each record's edge will have.
    ///
    /// `lf` calls it for an await on a listenable edge, and to match arrivals with a listen's
    /// `scope`. The result has one item for each head, in order.
    pub struct AwaitKeys {
        /// The edge's name.
        required edge: String,
        /// The records.
        required heads: Vec<Head>,
    }

    /// A record whose edge is awaited.
    pub struct Head {
        /// Its id.
        required record_id: String,
        /// The record's data, if the await gave it.
        optional head_data: Option<Value>,
        /// The `displayName` of the record's type.
        optional record_type: Option<String>,
    }

    /// The answer of `awaitKeys` for one record.
    pub struct HeadKey {
        /// The `key` of the arrivals on the record's edge. Required unless `gone` is true.
        optional key: Option<String>,
        /// Whether the record has been deleted.
        optional gone: bool,
    }
}

/// How the arrivals on a listenable edge reach the host. An edge that names none is pushed to the
/// `wake` door.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EdgeDelivery {
    /// By one webhook for the connection, which `ensureEventSubscription` registers.
    Connection,
    /// By one such webhook for each parent record.
    Scope,
    /// By `poll`.
    Polled,
    /// A way that the protocol does not know. `lf` refuses to listen on such an edge.
    #[serde(untagged)]
    Other(String),
}
