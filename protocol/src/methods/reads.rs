//! Methods that read records and files.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::wire::{Fields, objects};

objects! {
    /// A record as a read returns it, and as a caller hands it back to read its fields and edges.
    ///
    /// The *root* is the position from which a type's records are listed. Its `recordType` is
    /// `meta`, and its `identity` is `{"kind": "unstable"}`.
    pub struct Position {
        /// Which record it is.
        required identity: Identity,
        /// A caller may add some, such as `originRef`, which the module may ignore.
        #[serde(flatten)]
        required extra: Fields,
        /// The `adapterType` of the module that it belongs to. Required in a result.
        optional adapter_type: String,
        /// The `displayName` of its type. Required in a result.
        optional record_type: String,
    }

    /// `getFieldValue`: gives the value of one field of a record, or `null`.
    ///
    /// `lf` calls it when the `where` of a listen or an await names a field that a landing lacks.
    /// Read the field from the position's `data` if it is there, to spare the provider a request.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "fieldId": "Title",
    ///   "position": { "adapterType": "forge", "recordType": "Issue",
    ///                 "identity": { "kind": "stable", "recordId": "7" } } }
    /// ```
    ///
    /// ```json
    /// "Fix the build"
    /// ```
    pub struct GetFieldValue {
        /// The record.
        required position: Position,
        /// The field's `displayName`.
        required field_id: String,
    }

    /// `getRelated`: lists every record along an edge, or from the root.
    ///
    /// `lf` calls it to list an edge for an application or an await, if the module has no method
    /// that pages.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "fieldId": "Issues", "direction": "outgoing",
    ///   "position": { "adapterType": "forge", "recordType": "meta",
    ///                 "identity": { "kind": "unstable" } } }
    /// ```
    ///
    /// ```json
    /// [{ "position": { "adapterType": "forge", "recordType": "Issue",
    ///      "identity": { "kind": "stable", "recordId": "7",
    ///                    "data": { "Title": "Fix the build" } } } }]
    /// ```
    pub struct GetRelated {
        /// The record to start from, or the root.
        required position: Position,
        /// The edge's `name`. From the root, it is an entry point's `collectionName`, or else its
        /// `displayName`.
        required field_id: String,
        /// Which way to walk the edge. The default is `outgoing`.
        defaulted direction: Direction,
        /// The caller's filter. The module may ignore it, and `lf` does not apply it.
        optional r#where: Option<Value>,
        /// The order that the caller wants, which is also only a hint.
        optional order_by: Option<Value>,
        /// The most records that the caller wants, which is also only a hint.
        optional limit: Option<u32>,
    }

    /// `iterateRelatedPage`: lists the records along an edge, a page at a time.
    ///
    /// `lf` calls it in place of `getRelated`, again and again until a page has no `nextCursor`.
    /// The module chooses the size of a page. A listing fails if a cursor repeats, or after 10,000
    /// pages.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "fieldId": "Issues", "direction": "outgoing", "cursor": 2,
    ///   "position": { "adapterType": "forge", "recordType": "meta",
    ///                 "identity": { "kind": "unstable" } } }
    /// ```
    ///
    /// ```json
    /// { "nextCursor": 3,
    ///   "items": [{ "position": { "adapterType": "forge", "recordType": "Issue",
    ///                             "identity": { "kind": "stable", "recordId": "51" } } }] }
    /// ```
    pub struct IterateRelatedPage {
        /// The record to start from, or the root.
        required position: Position,
        /// The edge's `name`. From the root, it is an entry point's `collectionName`, or else its
        /// `displayName`.
        required field_id: String,
        /// Which way to walk the edge. The default is `outgoing`.
        defaulted direction: Direction,
        /// The previous page's `nextCursor`. The first call has none.
        optional cursor: Option<Value>,
        /// The caller's filter. The module may ignore it, and `lf` does not apply it.
        optional r#where: Option<Value>,
        /// The order that the caller wants, which is also only a hint.
        optional order_by: Option<Value>,
        /// The most records that the caller wants, which is also only a hint.
        optional limit: Option<u32>,
    }

    /// One record along an edge.
    pub struct Related {
        /// The record.
        required position: Position,
        /// They reach the caller as they are, and may hold the edge's own properties.
        #[serde(flatten)]
        required extra: Fields,
    }

    /// Some of the records along an edge.
    pub struct Page {
        /// The records.
        required items: Vec<Related>,
        /// The `cursor` of the next page. Leave it out of the last page.
        optional next_cursor: Option<Value>,
    }

    /// `readRecord`: gives a record's current fields by `displayName`, or `null` if the record is
    /// gone.
    ///
    /// `lf` calls it for a client's `read`, and to tell whether an event is the echo of an
    /// application's own write.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "recordType": "Issue", "externalId": "7" }
    /// ```
    ///
    /// ```json
    /// { "Title": "Fix the build" }
    /// ```
    pub struct ReadRecord {
        /// The `displayName` of the record's type.
        required record_type: String,
        /// The record's id.
        required external_id: String,
        /// The fields that are wanted. The default is all of them.
        optional field_ids: Option<Vec<String>>,
    }

    /// `resolveFileRef`: says where to fetch a file that the module has handed out.
    ///
    /// `lf` calls it to open a ref whose `source.ownerAdapterType` names the module, and then
    /// fetches the URL.
    pub struct ResolveFileRef {
        /// The file.
        required r#ref: FileRef,
    }

    /// A file, by reference. It also has `"__brand": "FileRef"`.
    #[serde(tag = "__brand")]
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct FileRef {
        /// Its name.
        optional name: Option<String>,
        /// Its media type.
        optional content_type: Option<String>,
        /// Its length in bytes.
        optional size: Option<Number>,
        /// Who keeps the file. A module's own is `{"ownerAdapterType": "forge", "handle": "f_42"}`,
        /// with a `handle` of its choice.
        optional source: Fields,
        /// Where the bytes are, for a short while. `lf` adds it to a ref that it passes in a field
        /// or an argument that is declared `file`.
        optional url: Option<String> => Masked,
    }

    /// Where a file's bytes are.
    pub struct FileUrl {
        /// A URL, which may be signed and short-lived.
        required url: String => Masked,
        /// The file's media type.
        optional content_type: Option<String>,
    }
}

/// `iterateRelated`: is the older name of [`IterateRelatedPage`].
///
/// `lf` calls it only if the manifest does not list the newer name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IterateRelated(pub IterateRelatedPage);

/// Which record a [`Position`] is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Identity {
    /// A record with an id.
    Stable {
        /// The record's id, which writes call `externalId`.
        record_id: String,
        /// Whatever the module attached when it returned the record: usually its fields, by
        /// `displayName`. A caller may leave it out.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        data: Value,
    },
    /// A record that has no id and is nothing but its data, or the root.
    Unstable {
        /// The data.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        data: Value,
    },
}

impl Default for Identity {
    fn default() -> Self {
        Self::Unstable { data: Value::Null }
    }
}

impl Position {
    /// The root, from which a type's records are listed.
    pub fn root(adapter_type: impl Into<String>) -> Self {
        Self { adapter_type: adapter_type.into(), record_type: "meta".into(), ..Self::default() }
    }

    /// The position of a record with an id.
    pub fn stable(
        adapter_type: impl Into<String>,
        record_type: impl Into<String>,
        record_id: impl Into<String>,
        data: impl Into<Value>,
    ) -> Self {
        Self {
            adapter_type: adapter_type.into(),
            record_type: record_type.into(),
            identity: Identity::Stable { record_id: record_id.into(), data: data.into() },
            extra: Fields::new(),
        }
    }

    /// The record's id, if it has one.
    pub fn record_id(&self) -> Option<&str> {
        match &self.identity {
            Identity::Stable { record_id, .. } => Some(record_id),
            Identity::Unstable { .. } => None,
        }
    }

    /// What the module attached to the record; `null` if nothing.
    pub fn data(&self) -> &Value {
        let (Identity::Stable { data, .. } | Identity::Unstable { data }) = &self.identity;
        data
    }
}

impl From<Position> for Related {
    fn from(position: Position) -> Self {
        Self { position, extra: Fields::new() }
    }
}

/// Which way an edge points or is walked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// Away from the record.
    #[default]
    Outgoing,
    /// Towards it.
    Incoming,
}
