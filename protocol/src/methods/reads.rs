//! Methods that read records and files.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::wire::{Fields, objects};

objects! {
    /// A record as a read hands it out and takes it back.
    pub struct Position {
        required {
            /// Which record it is.
            identity: Identity,
            /// Any other keys, such as `originRef`.
            #[serde(flatten)]
            extra: Fields,
        }
        optional {
            /// The adapter that it belongs to. A returned position must name it.
            adapter_type: String,
            /// Its type's display name. A returned position must name it; the root's is empty.
            record_type: String,
        }
    }

    /// `getFieldValue`: one field of a record.
    pub struct GetFieldValue {
        required {
            /// The record.
            position: Position,
            /// The field's display name.
            field_id: String,
        }
    }

    /// `getRelated`: every record along an edge.
    pub struct GetRelated {
        required {
            /// The record to start from.
            position: Position,
            /// The edge's name.
            field_id: String,
        }
        defaulted {
            /// Which way to walk it.
            direction: Direction,
        }
        optional {
            /// A filter; a hint, which the caller applies again.
            r#where: Option<Value>,
            /// An order; a hint too.
            order_by: Option<Value>,
            /// The most records wanted; a hint too.
            limit: Option<u32>,
        }
    }

    /// `iterateRelatedPage`: the records along an edge, a page at a time.
    pub struct IterateRelatedPage {
        required {
            /// The record to start from.
            position: Position,
            /// The edge's name.
            field_id: String,
        }
        defaulted {
            /// Which way to walk it.
            direction: Direction,
        }
        optional {
            /// The last page's `next_cursor`.
            cursor: Option<Value>,
            /// A filter; a hint, which the caller applies again.
            r#where: Option<Value>,
            /// An order; a hint too.
            order_by: Option<Value>,
            /// The most records wanted; a hint too.
            limit: Option<u32>,
        }
    }

    /// One record along an edge.
    pub struct Related {
        required {
            /// The record.
            position: Position,
            /// Any other keys, such as the edge's own properties.
            #[serde(flatten)]
            extra: Fields,
        }
    }

    /// Some of the records along an edge.
    pub struct Page {
        required {
            /// The records.
            items: Vec<Related>,
        }
        optional {
            /// Present while more remain.
            next_cursor: Option<Value>,
        }
    }

    /// `readRecord`: a record's current fields, or nothing if it is gone.
    pub struct ReadRecord {
        required {
            /// Its type.
            record_type: String,
            /// Its id.
            external_id: String,
        }
        optional {
            /// The fields wanted; absent means all.
            field_ids: Option<Vec<String>>,
        }
    }

    /// `resolveFileRef`: where to fetch a file that the module handed out.
    pub struct ResolveFileRef {
        required {
            /// The file.
            r#ref: FileRef,
        }
    }

    /// A file, by reference.
    #[serde(tag = "__brand")]
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    pub struct FileRef {
        optional {
            /// Its name.
            name: Option<String>,
            /// Its media type.
            content_type: Option<String>,
            /// Its length in bytes.
            size: Option<Number>,
            /// Who keeps it, as in `{"ownerAdapterType": "acme_crm", "handle": "f_42"}`.
            source: Fields,
            /// Where its bytes are, for a short while.
            url: Option<String>,
        }
    }

    /// Where a file's bytes are.
    pub struct FileUrl {
        required {
            /// A URL, which may be signed and short-lived.
            url: String,
        }
        optional {
            /// The file's media type.
            content_type: Option<String>,
        }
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
