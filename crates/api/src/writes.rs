//! A write that updates the matching record, or else creates one.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The code of a write that matches several records, of which no judge has picked one.
pub const AMBIGUOUS_MATCH: &str = "ambiguous_match";

/// A record to create, or to update if its module has it already.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Write {
    /// The record's type.
    pub record_type: String,
    /// An object of the record's fields, by display name.
    #[cfg_attr(feature = "host", schemars(with = "crate::schemas::Object"))]
    pub fields: Box<RawValue>,
    /// The fields that an existing record must agree on. Without any, the module decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#match: Option<Vec<String>>,
    /// The parents to attach the record to: `[{recordType, externalId, edgeName}]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<Vec<crate::schemas::Object>>"))]
    pub parent_links: Option<Box<RawValue>>,
    /// What the record was made from, such as `[{fileRef}]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<Vec<crate::schemas::Object>>"))]
    pub resources: Option<Box<RawValue>>,
    /// The listen that is making this write. The write's echo does not fire that listen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listen: Option<String>,
}

/// What a write did.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Written {
    /// Whether the record is new.
    pub outcome: WriteOutcome,
    /// The record, as its module returned it.
    #[cfg_attr(feature = "host", schemars(with = "crate::schemas::Object"))]
    pub record: Box<RawValue>,
    /// The steps that failed: attaching a parent, or telling the loop guard.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Whether a written record is new.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum WriteOutcome {
    /// The record is new.
    Created,
    /// The record existed already.
    Updated,
}

impl Write {
    /// A write of `fields`, which is an object.
    pub fn new(record_type: impl Into<String>, fields: Box<RawValue>) -> Self {
        Self {
            record_type: record_type.into(),
            fields,
            r#match: None,
            parent_links: None,
            resources: None,
            listen: None,
        }
    }
}
