//! Methods that match, write and link records.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use crate::wire::{Fields, objects};

objects! {
    /// A record as a write or a match returns it.
    pub struct Record {
        /// The adapter that it belongs to.
        required adapter_type: String,
        /// Its id.
        required external_id: String,
        /// Its fields.
        defaulted data: Fields,
        /// Its type.
        optional record_type: String,
        /// Where a person can see it.
        optional url: Option<String>,
        /// What the write caused.
        optional events: Vec<Value>,
        /// What an update did with its parent links; absent means unsupported.
        optional association: Option<Association>,
    }

    /// `resolveEntity`: whether a record that is about to be written exists already.
    pub struct ResolveEntity {
        /// Its type.
        required record_type: String,
        /// Its fields.
        required record: Fields,
        /// Matches that the caller knows of.
        defaulted candidates: Vec<Value>,
        /// The fields that must agree, as in `{"any": [{"all": [{"field": "Name"}]}]}`.
        optional constraints: Fields,
    }

    /// `createRecord`.
    pub struct CreateRecord {
        /// The new record's type.
        required record_type: String,
        /// Its fields.
        required fields: Fields,
        /// Any other keys, such as `evidence` and `resources`.
        #[serde(flatten)]
        required extra: Fields,
        /// What caused the write, and when.
        optional mutation_context: Fields,
        /// The parents to attach it to.
        optional parent_links: Vec<ParentLink>,
    }

    /// `updateRecord`.
    pub struct UpdateRecord {
        /// The record's type.
        required record_type: String,
        /// Its id.
        required external_id: String,
        /// The fields to change.
        required fields: Fields,
        /// Any other keys, such as `evidence` and `resources`.
        #[serde(flatten)]
        required extra: Fields,
        /// What caused the write, and when.
        optional mutation_context: Fields,
        /// The parents to attach it to.
        optional parent_links: Vec<ParentLink>,
    }

    /// A parent to attach a written record to.
    pub struct ParentLink {
        /// The parent's type.
        required record_type: String,
        /// The parent's id.
        required external_id: String,
        /// The parent's edge that leads to the record.
        required edge_name: String,
        /// The parent's own payload.
        optional data: Value,
    }

    /// `deleteRecord`, for a type that says `deletable`.
    pub struct DeleteRecord {
        /// The record's type.
        required record_type: String,
        /// Its id.
        required external_id: String,
        /// What caused the write, and when.
        optional mutation_context: Fields,
    }

    /// The result of a deletion.
    pub struct Deleted {
        /// What it caused.
        optional events: Vec<Value>,
    }

    /// `linkRecords`: joins two records by an edge.
    pub struct LinkRecords {
        /// The record that has the edge.
        required from: RecordRef,
        /// The edge.
        required edge_name: String,
        /// The record that it leads to.
        required to: RecordRef,
        /// What caused the write, and when.
        optional mutation_context: Fields,
    }

    /// One end of a link.
    pub struct RecordRef {
        /// The record's type.
        required record_type: String,
        /// Its id.
        required external_id: String,
    }

    /// The result of linking.
    pub struct Linked {
        /// False if the link was there already.
        required created: bool,
    }

    /// The result of unlinking.
    pub struct Unlinked {
        /// False if there was no such link.
        required removed: bool,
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
