//! What the store says of one document, apart from its bytes.

use jiff::Timestamp;
use lf_documents::Object;
use lf_kit::methods::FileRef;
use lf_kit::protocol::{CallError, code};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The version of the records, and of the keys and parts that belong to them.
pub const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum State {
    Draft,
    Stored,
    /// The parts are being deleted. The record goes last, since it says how many there are.
    Deleted,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    version: u32,
    pub state: State,
    name: Option<String>,
    content_type: Option<String>,
    pub size: u64,
    /// When the document was stored, or the draft last written.
    pub at: Timestamp,
}

impl Record {
    pub fn draft(name: Option<String>, content_type: Option<String>) -> Self {
        let (state, at) = (State::Draft, Timestamp::now());
        Self { version: VERSION, state, name, content_type, size: 0, at }
    }

    pub fn read(object: Object, text: &RawValue) -> Result<Self, CallError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        if let Ok(Versioned { version }) = Versioned::deserialize(text)
            && version > VERSION
        {
            let kept = format!("{object} has format version {version}");
            let message = format!("{kept}, and this lf reads {VERSION}; upgrade lf");
            return Err(CallError::new(code::MODULE_ERROR, message));
        }
        Self::deserialize(text).map_err(|_| damaged(object))
    }

    pub fn with(&self, state: State, size: u64, at: Timestamp) -> Self {
        Self { state, size, at, ..self.clone() }
    }

    pub fn into_ref(self, object: Object) -> FileRef {
        object.to_ref(self.name, self.content_type, self.size)
    }
}

pub(crate) fn damaged(object: Object) -> CallError {
    let message = format!("{object} is damaged in the store; restore a backup");
    CallError::new(code::MODULE_ERROR, message)
}
