//! Methods that describe a system's data model.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reads::{Direction, Position};
use crate::wire::{Fields, null_as_yes, objects, yes};

objects! {
    /// `manifest`: what the module is and declares.
    pub struct GetManifest {}

    /// `listEntryPoints`: every type that the system has.
    pub struct ListEntryPoints {}

    /// A type, in brief.
    pub struct EntryPoint {
        required {
            /// The module's own id for it.
            type_id: String,
            /// The name that other calls know it by.
            display_name: String,
        }
        defaulted {
            /// Whether a record of this type may be created.
            writable: bool,
            /// Whether its records may be listed from the root.
            readable: bool,
        }
        optional {
            /// Whether events are delivered as this type.
            fires: bool,
            /// What a record of this type is.
            description: Option<String>,
        }
    }

    /// `describe`: one type in full, or nothing if it is unknown.
    pub struct Describe {
        required {
            /// The type's id or its display name.
            type_id: String,
        }
    }

    /// A type, in full.
    pub struct TypeDescriptor {
        required {
            /// The module's own id for it.
            type_id: String,
            /// The name that other calls know it by.
            display_name: String,
            /// Its values.
            fields: Vec<FieldDescriptor>,
            /// Its edges.
            references: Vec<Reference>,
        }
        optional {
            /// Whether `deleteRecord` removes a record of this type.
            deletable: bool,
            /// What a record of this type is.
            description: Option<String>,
        }
    }

    /// One value of a type.
    pub struct FieldDescriptor {
        required {
            /// The module's own id for it.
            field_id: String,
            /// The name that other calls know it by.
            display_name: String,
            /// What it holds.
            kind: FieldKind,
            /// Any other keys.
            #[serde(flatten)]
            extra: Fields,
        }
        defaulted {
            /// Whether a write may set it.
            writable: bool,
            /// Whether a new record must have it.
            required: bool,
        }
        optional {
            /// The values of an enum.
            enum_values: Vec<Value>,
            /// Whether it holds a list.
            cardinality: Cardinality,
            /// A description for people.
            description: Option<String>,
        }
    }

    /// One edge of a type.
    pub struct Reference {
        required {
            /// The module's own id for it.
            field_id: String,
            /// The id of the type that it leads to.
            target_type_id: String,
            /// Whether it may be walked. True unless it says otherwise.
            #[serde(default = "yes", deserialize_with = "null_as_yes")]
            readable: bool = true,
            /// Any other keys.
            #[serde(flatten)]
            extra: Fields,
        }
        defaulted {
            /// How many records it leads to.
            cardinality: Cardinality,
            /// Which way it points.
            direction: Direction,
            /// Whether a record may be created along it.
            writable: bool,
        }
        optional {
            /// The name that other calls know it by.
            name: String,
            /// Whether `resolveAwait` answers for it.
            awaitable: bool,
            /// Whether the module wakes those who wait on it.
            watchable: bool,
            /// Whether a wait on it can end with nothing.
            resolves_empty: bool,
            /// A description for people.
            description: Option<String>,
        }
    }

    /// `edgesFrom`: describes a nested system from one position in it.
    pub struct EdgesFrom {
        required {
            /// Where to look from.
            position: Position,
        }
        optional {
            /// The last answer's `next_cursor`.
            cursor: Option<Value>,
        }
    }

    /// The result of `edgesFrom`.
    pub struct Edges {
        required {
            /// The position's type.
            descriptor: TypeDescriptor,
        }
        optional {
            /// Where its edges lead.
            target_positions: Option<Value>,
            /// Present while more remain.
            next_cursor: Option<Value>,
        }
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
