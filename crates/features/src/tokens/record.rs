//! A token as the store keeps it, under its name.

use jiff::Timestamp;
use lf_api::tokens::{Token, TokenScope};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub version: u32,
    pub sha256: String,
    pub scope: TokenScope,
    pub created_at: Timestamp,
    /// By the wall clock, since it is a date that people are shown and that hosts must agree on.
    pub expires_at: Option<Timestamp>,
}

impl Record {
    /// The error says why the record cannot be read, and what to do.
    pub fn read(stored: &RawValue) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let damaged = |_| "its record is damaged; revoke it, and create another".to_owned();
        // The version is read alone first, because another version's record may have any shape.
        match Versioned::deserialize(stored).map_err(damaged)?.version {
            version if version > VERSION => Err(format!(
                "its record has tokens format version {version}, and this lf reads {VERSION}; \
                 upgrade lf"
            )),
            _ => Self::deserialize(stored).map_err(damaged),
        }
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Timestamp::now())
    }

    pub fn into_listed(self, name: String) -> Token {
        let error = self.has_expired().then(|| "it has expired".into());
        let Self { scope, created_at, expires_at, .. } = self;
        Token { name, scope, created_at: Some(created_at), expires_at, error }
    }
}
