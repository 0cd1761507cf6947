//! What the store notes about a connection whose fields the `secrets` slot keeps: whether it is the
//! default, when it was renewed, and whether it was refused. An entry needs no note. No I/O.

use std::collections::BTreeMap;

use lf_base::Secret;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::fields::{self, Fields};
use super::record::{Origin, Record};

/// Starts the path of a note, which goes on with the path that its record would have.
pub const NOTES: &str = "slot/";

/// An entry's fields on the wire. A write-back cannot remove a field, so an empty one is absent.
pub type Plain = BTreeMap<String, String>;

#[derive(Deserialize, Serialize)]
pub struct Note {
    /// The record without its fields.
    record: Record,
    /// The digest of the fields that `lf` wrote last.
    written: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unsaved: Option<Unsaved>,
}

/// Fields that the slot took and could not make durable.
#[derive(Clone, Deserialize, Serialize)]
pub struct Unsaved {
    #[serde(with = "fields")]
    fields: Fields,
    /// The digest of the fields that the entry goes back to when its module restarts.
    over: String,
}

impl Unsaved {
    /// `before` is what the slot held, unless an `earlier` change was not durable either.
    pub fn new(fields: &Fields, before: &Plain, earlier: Option<&Self>) -> Self {
        let over = earlier.map_or_else(|| digest(before), |earlier| earlier.over.clone());
        Self { fields: fields.clone(), over }
    }
}

impl Note {
    pub fn new(record: &Record, unsaved: Option<Unsaved>) -> Self {
        let written = digest(&plain(&record.fields));
        Self { record: Record { fields: Fields::new(), ..record.clone() }, written, unsaved }
    }
}

/// The record that an entry and its note make, and the unsaved fields if they still count.
pub fn combine(
    credential: Option<String>,
    entry: &Plain,
    note: Option<Note>,
) -> (Record, Option<Unsaved>) {
    let present = entry.iter().filter(|(_, value)| !value.is_empty());
    let fields = present.map(|(name, value)| (name.clone(), Secret::new(value.clone()))).collect();
    let Note { record, written, unsaved } = note.unwrap_or_else(|| Note {
        record: Record::default(),
        written: String::new(),
        unsaved: None,
    });
    let (mut record, held) =
        (Record { credential, fields, origin: Origin::Slot, ..record }, digest(entry));
    let unsaved = unsaved.filter(|unsaved| held == written || held == unsaved.over);
    if let Some(unsaved) = &unsaved {
        record.fields = unsaved.fields.clone();
    } else if held != written {
        // What was known about the old tokens says nothing about these.
        (record.origin, record.renewed_at) = (Origin::Elsewhere, None);
        record.clear_refusal();
    }
    (record, unsaved)
}

pub fn plain(fields: &Fields) -> Plain {
    fields.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())).collect()
}

/// The write-back that turns `before` into `after`.
pub fn difference(before: &Plain, after: &Plain) -> Plain {
    let value_in = |fields: &Plain, name: &String| fields.get(name).cloned().unwrap_or_default();
    let names = before.keys().chain(after.keys());
    let changed = names.filter(|name| value_in(before, name) != value_in(after, name));
    changed.map(|name| (name.clone(), value_in(after, name))).collect()
}

fn digest(fields: &Plain) -> String {
    let present = BTreeMap::from_iter(fields.iter().filter(|(_, value)| !value.is_empty()));
    hex::encode(Sha256::digest(serde_json::json!(present).to_string()))
}
