//! Methods that match, write and link records.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use crate::wire::{Fields, objects};

objects! {
    /// A record as a write or a match returns it.
    pub struct Record {
        required {
            /// The adapter that it belongs to.
            adapter_type: String,
            /// Its id.
            external_id: String,
        }
        defaulted {
            /// Its fields.
            data: Fields,
        }
        optional {
            /// Its type.
            record_type: String,
            /// Where a person can see it.
            url: Option<String>,
            /// What the write caused.
            events: Vec<Value>,
            /// What an update did with its parent links; absent means unsupported.
            association: Option<Association>,
        }
    }

    /// `resolveEntity`: whether a record that is about to be written exists already.
    pub struct ResolveEntity {
        required {
            /// Its type.
            record_type: String,
            /// Its fields.
            record: Fields,
        }
        defaulted {
            /// Matches that the caller knows of.
            candidates: Vec<Value>,
        }
        optional {
            /// The fields that must agree, as in `{"any": [{"all": [{"field": "Name"}]}]}`.
            constraints: Fields,
        }
    }

    /// `createRecord`.
    pub struct CreateRecord {
        required {
            /// The new record's type.
            record_type: String,
            /// Its fields.
            fields: Fields,
            /// Any other keys, such as `evidence` and `resources`.
            #[serde(flatten)]
            extra: Fields,
        }
        optional {
            /// What caused the write, and when.
            mutation_context: Fields,
            /// The parents to attach it to.
            parent_links: Vec<ParentLink>,
        }
    }

    /// `updateRecord`.
    pub struct UpdateRecord {
        required {
            /// The record's type.
            record_type: String,
            /// Its id.
            external_id: String,
            /// The fields to change.
            fields: Fields,
            /// Any other keys, such as `evidence` and `resources`.
            #[serde(flatten)]
            extra: Fields,
        }
        optional {
            /// What caused the write, and when.
            mutation_context: Fields,
            /// The parents to attach it to.
            parent_links: Vec<ParentLink>,
        }
    }

    /// A parent to attach a written record to.
    pub struct ParentLink {
        required {
            /// The parent's type.
            record_type: String,
            /// The parent's id.
            external_id: String,
            /// The parent's edge that leads to the record.
            edge_name: String,
        }
        optional {
            /// The parent's own payload.
            data: Value,
        }
    }

    /// `deleteRecord`, for a type that says `deletable`.
    pub struct DeleteRecord {
        required {
            /// The record's type.
            record_type: String,
            /// Its id.
            external_id: String,
        }
        optional {
            /// What caused the write, and when.
            mutation_context: Fields,
        }
    }

    /// The result of a deletion.
    pub struct Deleted {
        optional {
            /// What it caused.
            events: Vec<Value>,
        }
    }

    /// `linkRecords`: joins two records by an edge.
    pub struct LinkRecords {
        required {
            /// The record that has the edge.
            from: RecordRef,
            /// The edge.
            edge_name: String,
            /// The record that it leads to.
            to: RecordRef,
        }
        optional {
            /// What caused the write, and when.
            mutation_context: Fields,
        }
    }

    /// One end of a link.
    pub struct RecordRef {
        required {
            /// The record's type.
            record_type: String,
            /// Its id.
            external_id: String,
        }
    }

    /// The result of linking.
    pub struct Linked {
        required {
            /// False if the link was there already.
            created: bool,
        }
    }

    /// The result of unlinking.
    pub struct Unlinked {
        required {
            /// False if there was no such link.
            removed: bool,
        }
    }
}

/// `unlinkRecords`: removes a link that `linkRecords` made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UnlinkRecords(pub LinkRecords);

/// What an update did with its parent links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Association {
    /// It attached the record.
    Made,
    /// The record was attached before.
    Already,
    /// An existing record cannot be attached along that edge.
    Unsupported,
    /// No parent was named.
    None,
}

/// The records that may be the one about to be written. It also reads from a bare array.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Candidates {
    /// The matches; none means that the record is new.
    pub candidates: Vec<Record>,
}

impl<'de> Deserialize<'de> for Candidates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut result = Value::deserialize(deserializer)?;
        let list = result.get_mut("candidates").map(Value::take).unwrap_or(result);
        serde_json::from_value(list).map(|candidates| Self { candidates }).map_err(D::Error::custom)
    }
}

/// The result of an update.
#[derive(Clone, Debug, PartialEq)]
pub enum Updated {
    /// The record as it now is.
    Record(Record),
    /// The record is gone, which is not an error: `{"notFound": true}`.
    NotFound,
}

impl Serialize for Updated {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Record(record) => record.serialize(serializer),
            Self::NotFound => json!({ "notFound": true }).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Updated {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let result = Value::deserialize(deserializer)?;
        if result["notFound"] == true {
            return Ok(Self::NotFound);
        }
        serde_json::from_value(result).map(Self::Record).map_err(D::Error::custom)
    }
}

/// The groups of field names in the `constraints` of a [`ResolveEntity`]. A record matches if it
/// agrees on all the fields of any one group. An empty group is left out, since it would match
/// every record.
///
/// ```
/// let constraints = serde_json::from_str(r#"{"any": [{"all": [{"field": "Name"}]}, {"all": []}]}"#)?;
/// assert_eq!(lf_protocol::methods::match_groups(&constraints)?, [["Name"]]);
/// # Ok::<(), serde_json::Error>(())
/// ```
pub fn match_groups(constraints: &Fields) -> serde_json::Result<Vec<Vec<String>>> {
    #[derive(Deserialize)]
    struct Constraints {
        #[serde(default)]
        any: Vec<Group>,
    }

    #[derive(Deserialize)]
    struct Group {
        all: Vec<Term>,
    }

    #[derive(Deserialize)]
    struct Term {
        field: String,
    }

    let groups = Constraints::deserialize(constraints)?.any.into_iter();
    let fields = |group: Group| Vec::from_iter(group.all.into_iter().map(|term| term.field));
    Ok(groups.map(fields).filter(|fields| !fields.is_empty()).collect())
}
