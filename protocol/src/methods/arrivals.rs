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
        /// The record whose edge it is, as `awaitKeys` names it. A root edge has none.
        optional key: Option<String>,
        /// Names the arrival on its edge.
        optional identity: String,
        /// Changes when the record does.
        optional version: Option<String>,
        /// What arrived.
        optional landing: Option<Landing>,
        /// A record or `null` for each edge in the edge's `carries`, outermost first.
        optional parents: Vec<Option<Landing>>,
        /// The record concerned, when that is not the landing.
        optional about: Option<About>,
        /// When it happened, in ISO 8601, by the provider's clock.
        optional occurred_at: Option<String>,
        /// Who did it.
        optional actor: Option<Actor>,
        /// Whether the module has applied the `filter` that it was sent.
        optional taken_applied: bool,
        /// The name of a listen that must not get it.
        optional not_for: Option<String>,
        /// Whether the record that `key` names was deleted. Then there is no identity or landing.
        optional gone: bool,
    }

    /// A record that arrived along an edge.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct Landing {
        /// Its id, which an answer to `resolveAwait` must give.
        optional record_id: String,
        /// Its fields.
        required fields: Fields,
        /// Its type.
        optional record_type: String,
        /// The names of the fields that the module could not read.
        optional unknown: Vec<String>,
    }

    /// The record that an arrival concerns.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct About {
        /// Its type.
        required record_type: String,
        /// Its id.
        required external_id: String,
    }

    /// Who caused an arrival.
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct Actor {
        /// The provider's id for them.
        required identifier: String,
        /// The kind of id, such as `email`.
        required scheme: String,
        /// Their address.
        optional email: Option<String>,
        /// Their name.
        optional name: Option<String>,
        /// What people see in place of the id.
        optional label: Option<String>,
        /// Whether, or how, the provider has proved who they are.
        optional proven: Option<Value>,
    }

    /// `poll`, for an edge whose `delivery` is `polled`: what has arrived since the cursor.
    pub struct PollEdge {
        /// The edge's name.
        required edge: String,
        /// The listen's `filter`.
        optional filter: Option<Value>,
        /// The record whose edge it is.
        optional scope: Option<String>,
        /// What the last poll returned. The first poll has none, and its arrivals make no receipts.
        optional cursor: Option<Value>,
    }

    /// What a poll of an edge brought.
    pub struct Polled {
        /// The new arrivals.
        required arrivals: Vec<Arrival>,
        /// Handed back with the next poll.
        optional cursor: Option<Value>,
        /// Asks for the next poll before the interval is over, in ISO 8601.
        optional poll_again_at: Option<String>,
    }

    /// `awaitKeys`: the `key` that the arrivals on each record's edge will have.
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
        /// The data that it was returned with.
        optional head_data: Option<Value>,
        /// Its type.
        optional record_type: Option<String>,
    }

    /// The answer of `awaitKeys` for one record.
    pub struct HeadKey {
        /// The key, unless the record is gone.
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
    /// By one webhook for the connection.
    Connection,
    /// By one webhook for each parent record.
    Scope,
    /// By `poll`.
    Polled,
    /// A way that the protocol does not know. A host refuses to listen on such an edge.
    #[serde(untagged)]
    Other(String),
}
