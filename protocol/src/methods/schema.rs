//! Methods that describe a system's data model.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::arrivals::EdgeDelivery;
use super::reads::{Direction, Position};
use crate::wire::{Fields, null_as_yes, objects, yes};

objects! {
    /// `manifest`: says what the module is and declares.
    ///
    /// `lf` calls it when the module starts, and as a health probe, so it should not ask the
    /// provider. A kit answers it for you.
    pub struct GetManifest {}

    /// `listEntryPoints`: lists the module's record types.
    ///
    /// `lf` calls it to build the catalog, and to check a write, a listen or an await. It keeps the
    /// answer for each connection until the module restarts or the connection is replaced. List
    /// every type, including those that are reached only along an edge.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// {}
    /// ```
    ///
    /// ```json
    /// [{ "typeId": "Issue", "displayName": "Issue", "collectionName": "Issues",
    ///    "readable": true, "writable": true },
    ///  { "typeId": "Comment", "displayName": "Comment" }]
    /// ```
    pub struct ListEntryPoints {}

    /// A record type in brief, and its root edge, which leads from the root to its records.
    pub struct EntryPoint {
        /// The module's own id for the type. Keep it stable.
        required type_id: String,
        /// The name that other calls know the type by, as their `recordType`.
        required display_name: String,
        /// Whether a record of this type may be created.
        defaulted writable: bool,
        /// Whether its records may be listed along the root edge.
        defaulted readable: bool,
        /// Whether events are delivered as this type. The catalog shows it.
        optional fires: bool,
        /// With `fires`, the `eventType` of each such event. `lf generate` gives their payloads
        /// this type's fields.
        optional fires_on: Vec<String>,
        /// The name of the root edge, if that is not `displayName`.
        optional collection_name: Option<String>,
        /// Whether the module reports arrivals on the root edge.
        optional listenable: bool,
        /// How those arrivals reach `lf`. Leave it out if the module pushes them.
        optional delivery: Option<EdgeDelivery>,
        /// The seconds between polls, if `delivery` is `polled`.
        optional poll_every_seconds: Option<Number>,
        /// The catalog passes them on.
        #[serde(flatten)]
        required extra: Fields,
        /// What a record of this type is.
        optional description: Option<String>,
    }

    /// `describe`: gives one type's fields and edges, or `null` if the type is unknown.
    ///
    /// `lf` calls it for each type of the catalog, and before a write, a deletion, a listen on an
    /// edge or an await. It keeps the answers as it keeps that of `listEntryPoints`.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "typeId": "Issue" }
    /// ```
    ///
    /// ```json
    /// { "typeId": "Issue", "displayName": "Issue", "deletable": true,
    ///   "fields": [{ "fieldId": "title", "displayName": "Title", "kind": "string",
    ///                "writable": true, "required": true }],
    ///   "references": [{ "fieldId": "comments", "name": "Comments", "targetTypeId": "Comment",
    ///                    "cardinality": "many", "writable": true }] }
    /// ```
    pub struct Describe {
        /// The type's `typeId` or its `displayName`. Accept both.
        required type_id: String,
    }

    /// A record type in full.
    pub struct TypeDescriptor {
        /// The module's own id for the type, as in its entry point.
        required type_id: String,
        /// The name that other calls know the type by, as their `recordType`.
        required display_name: String,
        /// The values that a record holds. A type with none may have any field.
        required fields: Vec<FieldDescriptor>,
        /// The edges, which lead from a record to other records.
        required references: Vec<Reference>,
        /// Whether `deleteRecord` removes a record of this type. If not, `lf` refuses that call.
        optional deletable: bool,
        /// What a record of this type is.
        optional description: Option<String>,
    }

    /// One field of a record type.
    pub struct FieldDescriptor {
        /// The module's own id for the field.
        required field_id: String,
        /// The name that other calls know the field by: its key in a record's fields, and the
        /// `fieldId` of `getFieldValue`.
        required display_name: String,
        /// What the field holds.
        required kind: FieldKind,
        /// The catalog passes them on.
        #[serde(flatten)]
        required extra: Fields,
        /// Whether a write may set it.
        defaulted writable: bool,
        /// Whether a new record must have it.
        defaulted required: bool,
        /// The values that a field of kind `enum` may hold.
        optional enum_values: Vec<Value>,
        /// `many` if the field holds a list. The default is `one`.
        optional cardinality: Cardinality,
        /// Whether a record that is read may lack the field, although it is `required`.
        optional may_be_absent: bool,
        /// A description for people.
        optional description: Option<String>,
    }

    /// One edge of a record type.
    pub struct Reference {
        /// The module's own id for the edge.
        required field_id: String,
        /// The `typeId` of the records that the edge leads to.
        required target_type_id: String,
        /// Whether `getRelated` lists it. The default is true.
        #[serde(default = "yes", deserialize_with = "null_as_yes")]
        required readable: bool = true,
        /// The catalog passes them on.
        #[serde(flatten)]
        required extra: Fields,
        /// How many records it leads to. The default is `one`.
        defaulted cardinality: Cardinality,
        /// Which way it points. The default is `outgoing`.
        defaulted direction: Direction,
        /// Whether a record may be created along it, with `parentLinks`.
        defaulted writable: bool,
        /// The name that other calls know the edge by, such as the `fieldId` of `getRelated`. The
        /// default is the edge's `fieldId`.
        optional name: String,
        /// Whether `resolveAwait` answers for it. An await needs this and `watchable`, or else
        /// `listenable`.
        optional awaitable: bool,
        /// Whether the module sends a wake when a record arrives on it.
        optional watchable: bool,
        /// Whether `resolveAwait` may answer `empty` for it.
        optional resolves_empty: bool,
        /// Whether the module reports arrivals on it, so that a listen or an await can name it.
        optional listenable: bool,
        /// How those arrivals reach `lf`. Leave it out if the module pushes them.
        optional delivery: Option<EdgeDelivery>,
        /// The seconds between polls, if `delivery` is `polled`.
        optional poll_every_seconds: Option<Number>,
        /// If `delivery` is `scope`, the earlier edge whose record a subscription is made for.
        optional scoped_by: Option<String>,
        /// `false` if a listing of it never ends, in which case an await does not list it. The
        /// default is true.
        optional bounded: Option<bool>,
        /// A description for people.
        optional description: Option<String>,
    }

    /// `edgesFrom`: describes a type as it is seen from one position, for a provider whose types
    /// are nested.
    ///
    /// `lf` calls it for a type that `describe` does not know, with a position that has the type's
    /// name and an `unstable` identity. It joins the fields and edges of all the pages. The answer
    /// `null` means that there is nothing to describe.
    pub struct EdgesFrom {
        /// Where to look from.
        required position: Position,
        /// The previous page's `nextCursor`. The first call has none.
        optional cursor: Option<Value>,
    }

    /// The result of `edgesFrom`.
    pub struct Edges {
        /// The position's type.
        required descriptor: TypeDescriptor,
        /// The positions that its edges lead to. `lf` does not use it.
        optional target_positions: Option<Value>,
        /// The `cursor` of the next page. Leave it out of the last page.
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
    /// A date or an instant, as a string.
    Date,
    /// A [`FileRef`](super::FileRef).
    File,
    /// Any JSON value.
    Json,
    /// One of the field's `enumValues`.
    Enum,
    /// An edge, not a value.
    Reference,
    /// Text that the module parses. The field's `owned` is `{name, allowPattern?, format?}`.
    Owned,
    /// A nested record. The field's `record` is `{typeId}`.
    Record,
    /// A kind that the protocol does not know. The catalog leaves the field out, and lets the
    /// type's records have any field.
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
