//! Methods that match, write and link records.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use crate::wire::{Fields, objects};

objects! {
    /// A record as a write or a match returns it.
    pub struct Record {
        /// The module's `adapterType`.
        required adapter_type: String,
        /// The record's id, which positions call `recordId`.
        required external_id: String,
        /// The record's fields, by `displayName`.
        defaulted data: Fields,
        /// The `displayName` of the record's type.
        optional record_type: String,
        /// The URL of a page that shows the record.
        optional url: Option<String>,
        /// What the write caused. It reaches the caller, and `lf` makes no receipts of it.
        optional events: Vec<Value>,
        /// What an update did with its `parentLinks`. The default is `unsupported`.
        optional association: Option<Association>,
    }

    /// `resolveEntity`: finds the records that may be the one about to be written.
    ///
    /// `lf` calls it first in each write that creates or updates. With no candidate it then calls
    /// `createRecord`, and with one `updateRecord`. The judge picks among several. Look the record
    /// up directly, and not in a search index that lags.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "recordType": "Issue", "record": { "Title": "Fix the build" }, "candidates": [],
    ///   "constraints": { "any": [{ "all": [{ "field": "Title" }] }] } }
    /// ```
    ///
    /// ```json
    /// { "candidates": [{ "adapterType": "forge", "externalId": "7",
    ///                    "data": { "Title": "Fix the build" } }] }
    /// ```
    pub struct ResolveEntity {
        /// The `displayName` of the record's type.
        required record_type: String,
        /// The fields that are about to be written, by `displayName`.
        required record: Fields,
        /// Matches that the caller knows of. `lf` gives none.
        defaulted candidates: Vec<Value>,
        /// The fields that must agree, as `{"any": [{"all": [{"field": NAME}]}]}`. A record matches
        /// if it agrees on all the fields of any one group. `lf` sends a write's `match` as one
        /// group. With no group, the module decides what matches.
        optional constraints: Fields,
    }

    /// `createRecord`: creates a record.
    ///
    /// `lf` calls it for a write that finds no record to update. An application may also call it
    /// directly, and `lf` then does not check the fields.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "recordType": "Comment", "fields": { "Body": "Fixed" },
    ///   "parentLinks": [{ "recordType": "Issue", "externalId": "7", "edgeName": "Comments" }] }
    /// ```
    ///
    /// ```json
    /// { "adapterType": "forge", "externalId": "301", "recordType": "Comment",
    ///   "data": { "Body": "Fixed" } }
    /// ```
    pub struct CreateRecord {
        /// The `displayName` of the record's type.
        required record_type: String,
        /// The record's fields, by `displayName`.
        required fields: Fields,
        /// A caller may add some, such as `evidence` and `resources`, which the module may ignore.
        #[serde(flatten)]
        required extra: Fields,
        /// What caused the write and when, as in `{"source": {"type": "structured_input"},
        /// "occurredAt": …}`.
        optional mutation_context: Fields,
        /// The parents to attach it to.
        optional parent_links: Vec<ParentLink>,
    }

    /// `updateRecord`: changes some fields of a record.
    ///
    /// `lf` calls it for a write that finds its record. If the answer is `notFound`, the write
    /// creates a record instead.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "recordType": "Issue", "externalId": "7", "fields": { "Title": "Fix the build" } }
    /// ```
    ///
    /// ```json
    /// { "adapterType": "forge", "externalId": "7", "recordType": "Issue",
    ///   "data": { "Title": "Fix the build" } }
    /// ```
    pub struct UpdateRecord {
        /// The `displayName` of the record's type.
        required record_type: String,
        /// The record's id.
        required external_id: String,
        /// The fields to change, by `displayName`. The others keep their values.
        required fields: Fields,
        /// A caller may add some, such as `evidence` and `resources`, which the module may ignore.
        #[serde(flatten)]
        required extra: Fields,
        /// What caused the write and when, as in `{"source": {"type": "structured_input"},
        /// "occurredAt": …}`.
        optional mutation_context: Fields,
        /// The parents to attach it to.
        optional parent_links: Vec<ParentLink>,
    }

    /// A parent to attach a written record to.
    pub struct ParentLink {
        /// The `displayName` of the parent's type.
        required record_type: String,
        /// The parent's id.
        required external_id: String,
        /// The `name` of the parent's edge that leads to the record.
        required edge_name: String,
        /// The parent's own data, if the caller has it.
        optional data: Value,
    }

    /// `deleteRecord`: deletes a record.
    ///
    /// `lf` calls it only when an application does, and only for a type that says `deletable`.
    pub struct DeleteRecord {
        /// The `displayName` of the record's type.
        required record_type: String,
        /// The record's id.
        required external_id: String,
        /// What caused the write and when, as in `{"source": {"type": "structured_input"},
        /// "occurredAt": …}`.
        optional mutation_context: Fields,
    }

    /// The result of a deletion, which is usually `{}`.
    pub struct Deleted {
        /// What the deletion caused. It reaches the caller, and `lf` makes no receipts of it.
        optional events: Vec<Value>,
    }

    /// `linkRecords`: joins two records by an edge.
    ///
    /// `lf` calls it only when an application does.
    pub struct LinkRecords {
        /// The record that has the edge.
        required from: RecordRef,
        /// The edge's `name`.
        required edge_name: String,
        /// The record that it leads to.
        required to: RecordRef,
        /// What caused the write and when, as in `{"source": {"type": "structured_input"},
        /// "occurredAt": …}`.
        optional mutation_context: Fields,
    }

    /// One end of a link.
    pub struct RecordRef {
        /// The `displayName` of the record's type.
        required record_type: String,
        /// The record's id.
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
///
/// `lf` calls it only when an application does.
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

/// The records that may be the one about to be written. A bare array of them is accepted too.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Candidates {
    /// The matches. An empty list means that the record is new.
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
    /// `{"notFound": true}` says that the record is gone, which is not an error.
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
