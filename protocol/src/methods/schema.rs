//! Methods that describe a system's data model.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::arrivals::EdgeDelivery;
use super::reads::{Direction, Position};
use crate::wire::{Fields, null_as_yes, objects, yes};

objects! {
    /// `manifest`: what the module is and declares.
    pub struct GetManifest {}

    /// `listEntryPoints`: every type that the system has.
    pub struct ListEntryPoints {}

    /// A type, in brief.
    pub struct EntryPoint {
        /// The module's own id for it.
        required type_id: String,
        /// The name that other calls know it by.
        required display_name: String,
        /// Whether a record of this type may be created.
        defaulted writable: bool,
        /// Whether its records may be listed from the root.
        defaulted readable: bool,
        /// Whether events are delivered as this type.
        optional fires: bool,
        /// With `fires`, the types of those events.
        optional fires_on: Vec<String>,
        /// The name of the root's edge to its records, if that is not the display name.
        optional collection_name: Option<String>,
        /// Whether the module reports arrivals on that edge.
        optional listenable: bool,
        /// How those arrivals reach the host.
        optional delivery: Option<EdgeDelivery>,
        /// The time between polls, if `delivery` is `polled`.
        optional poll_every_seconds: Option<Number>,
        /// Any other keys.
        #[serde(flatten)]
        required extra: Fields,
        /// What a record of this type is.
        optional description: Option<String>,
    }

    /// `describe`: one type in full, or nothing if it is unknown.
    pub struct Describe {
        /// The type's id or its display name.
        required type_id: String,
    }

    /// A type, in full.
    pub struct TypeDescriptor {
        /// The module's own id for it.
        required type_id: String,
        /// The name that other calls know it by.
        required display_name: String,
        /// Its values.
        required fields: Vec<FieldDescriptor>,
        /// Its edges.
        required references: Vec<Reference>,
        /// Whether `deleteRecord` removes a record of this type.
        optional deletable: bool,
        /// What a record of this type is.
        optional description: Option<String>,
    }

    /// One value of a type.
    pub struct FieldDescriptor {
        /// The module's own id for it.
        required field_id: String,
        /// The name that other calls know it by.
        required display_name: String,
        /// What it holds.
        required kind: FieldKind,
        /// Any other keys.
        #[serde(flatten)]
        required extra: Fields,
        /// Whether a write may set it.
        defaulted writable: bool,
        /// Whether a new record must have it.
        defaulted required: bool,
        /// The values of an enum.
        optional enum_values: Vec<Value>,
        /// Whether it holds a list.
        optional cardinality: Cardinality,
        /// Whether a record may lack it.
        optional may_be_absent: bool,
        /// A description for people.
        optional description: Option<String>,
    }

    /// One edge of a type.
    pub struct Reference {
        /// The module's own id for it.
        required field_id: String,
        /// The id of the type that it leads to.
        required target_type_id: String,
        /// Whether it may be walked. True unless it says otherwise.
        #[serde(default = "yes", deserialize_with = "null_as_yes")]
        required readable: bool = true,
        /// Any other keys.
        #[serde(flatten)]
        required extra: Fields,
        /// How many records it leads to.
        defaulted cardinality: Cardinality,
        /// Which way it points.
        defaulted direction: Direction,
        /// Whether a record may be created along it.
        defaulted writable: bool,
        /// The name that other calls know it by.
        optional name: String,
        /// Whether `resolveAwait` answers for it.
        optional awaitable: bool,
        /// Whether the module wakes those who wait on it.
        optional watchable: bool,
        /// Whether a wait on it can end with nothing.
        optional resolves_empty: bool,
        /// Whether the module reports arrivals on it.
        optional listenable: bool,
        /// How those arrivals reach the host.
        optional delivery: Option<EdgeDelivery>,
        /// The time between polls, if `delivery` is `polled`.
        optional poll_every_seconds: Option<Number>,
        /// If `delivery` is `scope`, the earlier edge whose record a subscription is made for.
        optional scoped_by: Option<String>,
        /// `false` if listing it never ends, unless a filter pins some fields.
        optional bounded: Option<bool>,
        /// A description for people.
        optional description: Option<String>,
    }

    /// `edgesFrom`: describes a nested system from one position in it.
    pub struct EdgesFrom {
        /// Where to look from.
        required position: Position,
        /// The last answer's `next_cursor`.
        optional cursor: Option<Value>,
    }

    /// The result of `edgesFrom`.
    pub struct Edges {
        /// The position's type.
        required descriptor: TypeDescriptor,
        /// Where its edges lead.
        optional target_positions: Option<Value>,
        /// Present while more remain.
        optional next_cursor: Option<Value>,
    }
}

/// What a field holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FieldKind {
    /// Text.
    #[default]
    String,
    /// A number.
    Number,
    /// True or false.
    Boolean,
    /// A date or an instant.
    Date,
    /// A file ref.
    File,
    /// Any JSON value.
    Json,
    /// One of the field's `enum_values`.
    Enum,
    /// An edge, not a value.
    Reference,
    /// Text that the module parses, as the field's `owned` says.
    Owned,
    /// A nested record, of the type that the field's `record` names.
    Record,
    /// A kind that the protocol does not know. Readers skip such a field.
    #[serde(untagged)]
    Other(String),
}

/// How many values a field holds, or how many records an edge leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cardinality {
    /// At most one.
    #[default]
    One,
    /// A list.
    Many,
}
