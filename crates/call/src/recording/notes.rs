//! What the host itself told applications, beside the answers to their calls.
//!
//! Notes are no requests, so they are kept in a line's `input`, which other readers pass over. They
//! belong to no run. Each is written with the next line, so a file has them in their order.

use anyhow::ensure;
use lf_base::json;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub const NOTES_VERSION: u32 = 1;

/// The key of `input` under which they are kept.
const KEY: &str = "lf";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum NoteKind {
    /// An event or an arrival, as one listen got it.
    Receipt,
    /// A listen that an application created.
    Listen,
    /// The answer to the request for an await.
    Await,
    AwaitEnd,
    /// What a catalog shows of a manifest.
    Manifest,
    /// Why a write failed its check.
    WriteRefusal,
    /// Which of several records the judge took a write to be about.
    Ruling,
    /// The generated idempotency key that a failed action gave its caller.
    ActionKey,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Note {
    pub kind: NoteKind,
    pub module: String,
    /// What a replay finds the note by.
    pub args: Box<RawValue>,
    pub value: Box<RawValue>,
}

/// The notes of one line, and the place of its requests among the file's notes.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Notes {
    version: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
    /// For each request, how many notes of this and earlier lines were made after it. The requests
    /// that have none are left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<usize>,
}

impl Notes {
    pub(super) fn new(notes: Vec<Note>, before: impl Iterator<Item = usize>) -> Self {
        let before = before.take_while(|&count| count > 0).collect();
        Self { version: NOTES_VERSION, notes, before }
    }

    pub(super) fn from_input(input: &RawValue) -> anyhow::Result<Self> {
        let Some(notes) = json::at(input, [KEY]) else { return Ok(Self::default()) };
        let version = json::at(notes, ["version"]).map_or("none".into(), json::excerpt);
        ensure!(
            version.parse() == Ok(NOTES_VERSION),
            "recording notes version {version} is not supported; versions read: {NOTES_VERSION}; \
             upgrade lf"
        );
        Ok(serde_path_to_error::deserialize(notes)?)
    }

    pub(super) fn to_input(&self) -> Box<RawValue> {
        match self.notes.is_empty() && self.before.is_empty() {
            true => json::object([]),
            false => json::object([(KEY, &*json::raw(self))]),
        }
    }
}
