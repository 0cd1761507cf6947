//! A write that updates the matching record, or else creates one.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A record to create, or to update if its module has it already.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Write {
    /// The record's type.
    pub record_type: String,
    /// An object of its fields, by display name.
    pub fields: Box<RawValue>,
    /// The fields that an existing record must agree on. Without any, the module decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#match: Option<Vec<String>>,
    /// The parents to attach it to: `[{recordType, externalId, edgeName}]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_links: Option<Box<RawValue>>,
    /// What it was made from, such as `[{fileRef}]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Box<RawValue>>,
    /// The listen that is writing, which the write's echo is not to fire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listen: Option<String>,
}

/// What a write did.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Written {
    /// Whether the record is new.
    pub outcome: WriteOutcome,
    /// The record, as its module returned it.
    pub record: Box<RawValue>,
    /// What could not be done: to judge among several matches, to attach a parent, or to tell the loop guard.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Whether a written record is new.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum WriteOutcome {
    /// It is.
    Created,
    /// It was there.
    Updated,
}

impl Write {
    /// A write of `fields`, which is an object.
    pub fn new(record_type: impl Into<String>, fields: Box<RawValue>) -> Self {
        let (r#match, parent_links, resources, listen) = Default::default();
        Self { record_type: record_type.into(), fields, r#match, parent_links, resources, listen }
    }
}
