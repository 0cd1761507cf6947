//! The `loopGuard` slot, which tells a real event from the echo of a write.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Outcome, Settings};
use crate::ParseError;
use crate::methods::methods;
use crate::wire::objects;

/// Records writes, and says whether an event is only the echo of one.
pub trait LoopGuard: Send + Sync {
    /// Prepares the guard. Opening again with the same settings is harmless and cheap.
    fn open(&self, settings: Settings) -> Outcome<'_, ()>;
    /// Notes a record as it stood after a write.
    fn record_write(&self, request: RecordWrite) -> Outcome<'_, ()>;
    /// Judges an event about a record, or asks to see the record first.
    fn is_echo(&self, request: IsEcho) -> Outcome<'_, Echo>;
    /// Whether the guard has the optional [`is_echo`](Self::is_echo). If not, it is never called.
    fn judges_echoes(&self) -> bool {
        true
    }
}

objects! {
    /// The params of `guard.open`.
    pub struct OpenGuard {
        /// The install's settings.
        defaulted settings: Settings => Masked,
    }
}

/// The params of `guard.recordWrite`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct RecordWrite {
    /// The module that was written to.
    pub adapter: String,
    /// The record's type.
    pub record_type: String,
    /// Its id.
    pub external_id: String,
    /// The listen that wrote.
    pub writer: String,
    /// The record, as it was read back.
    pub record: Box<RawValue>,
}

/// The params of `guard.isEcho`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct IsEcho {
    /// The module that the event came from.
    pub adapter: String,
    /// The record that it is about.
    pub external_id: String,
    /// The listen that it would fire.
    pub writer: String,
    /// The record, once the guard has asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current: Option<Current>,
}

/// A record as it stands now.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct Current {
    /// The type that it was read as.
    pub record_type: String,
    /// What `readRecord` gave.
    pub record: Box<RawValue>,
}

/// The result of `guard.isEcho`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "EchoKeys", rename_all_fields = "camelCase")]
pub enum Echo {
    /// Whether the event is an echo.
    #[serde(rename = "echo")]
    Is(bool),
    /// Read the record, and ask again with it.
    #[serde(rename = "read")]
    Read {
        /// The type to read it as.
        record_type: String,
    },
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct EchoKeys {
    echo: Option<bool>,
    read: Option<ReadKeys>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct ReadKeys {
    record_type: String,
}

impl TryFrom<EchoKeys> for Echo {
    type Error = ParseError;

    fn try_from(EchoKeys { echo, read }: EchoKeys) -> Result<Self, Self::Error> {
        let read = read.map(|ReadKeys { record_type }| Self::Read { record_type });
        echo.map(Self::Is).or(read).ok_or_else(|| ParseError::new("expected `echo` or `read`"))
    }
}

methods! {
    "guard.open": OpenGuard => (),
    "guard.recordWrite": RecordWrite => (),
    "guard.isEcho": IsEcho => Echo,
}
