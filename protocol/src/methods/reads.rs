//! Methods that read records and files.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::wire::{Fields, objects};

objects! {
    /// A record as a read hands it out and takes it back.
    pub struct Position {
        /// Which record it is.
        required identity: Identity,
        /// Any other keys, such as `originRef`.
        #[serde(flatten)]
        required extra: Fields,
        /// The adapter that it belongs to. A returned position must name it.
        optional adapter_type: String,
        /// Its type's display name. A returned position must name it; the root's is `meta`.
        optional record_type: String,
    }

    /// `getFieldValue`: one field of a record.
    pub struct GetFieldValue {
        /// The record.
        required position: Position,
        /// The field's display name.
        required field_id: String,
    }

    /// `getRelated`: every record along an edge.
    pub struct GetRelated {
        /// The record to start from.
        required position: Position,
        /// The edge's name.
        required field_id: String,
        /// Which way to walk it.
        defaulted direction: Direction,
        /// A filter; a hint, which the caller applies again.
        optional r#where: Option<Value>,
        /// An order; a hint too.
        optional order_by: Option<Value>,
        /// The most records wanted; a hint too.
        optional limit: Option<u32>,
    }

    /// `iterateRelatedPage`: the records along an edge, a page at a time.
    pub struct IterateRelatedPage {
        /// The record to start from.
        required position: Position,
        /// The edge's name.
        required field_id: String,
        /// Which way to walk it.
        defaulted direction: Direction,
        /// The last page's `next_cursor`.
        optional cursor: Option<Value>,
        /// A filter; a hint, which the caller applies again.
        optional r#where: Option<Value>,
        /// An order; a hint too.
        optional order_by: Option<Value>,
        /// The most records wanted; a hint too.
        optional limit: Option<u32>,
    }

    /// One record along an edge.
    pub struct Related {
        /// The record.
        required position: Position,
        /// Any other keys, such as the edge's own properties.
        #[serde(flatten)]
        required extra: Fields,
    }

    /// Some of the records along an edge.
    pub struct Page {
        /// The records.
        required items: Vec<Related>,
        /// Present while more remain.
        optional next_cursor: Option<Value>,
    }

    /// `readRecord`: a record's current fields, or nothing if it is gone.
    pub struct ReadRecord {
        /// Its type.
        required record_type: String,
        /// Its id.
        required external_id: String,
        /// The fields wanted; absent means all.
        optional field_ids: Option<Vec<String>>,
    }

    /// `resolveFileRef`: where to fetch a file that the module handed out.
    pub struct ResolveFileRef {
        /// The file.
        required r#ref: FileRef,
    }

    /// A file, by reference.
    #[serde(tag = "__brand")]
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct FileRef {
        /// Its name.
        optional name: Option<String>,
        /// Its media type.
        optional content_type: Option<String>,
        /// Its length in bytes.
        optional size: Option<Number>,
        /// Who keeps it, as in `{"ownerAdapterType": "acme_crm", "handle": "f_42"}`.
        optional source: Fields,
        /// Where its bytes are, for a short while.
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

/// `iterateRelated`: the older name of [`IterateRelatedPage`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IterateRelated(pub IterateRelatedPage);

/// Which record a [`Position`] is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Identity {
    /// A record with an id.
    Stable {
        /// The id.
        record_id: String,
        /// What the module attached when it returned the record.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        data: Value,
    },
    /// A record that is nothing but its data.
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
