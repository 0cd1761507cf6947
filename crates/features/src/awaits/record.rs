//! An await as the store keeps it.

use jiff::Timestamp;
use lf_api::awaits::{Await, AwaitRequest, AwaitState};
use lf_protocol::slots::queue::Item;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::correlation::Correlation;
use super::edge::Edge;
use crate::error::Result;
use crate::queues::stored;

/// The body of an await's item.
#[derive(Deserialize, Serialize)]
pub struct StoredAwait {
    pub request: AwaitRequest,
    pub subject: Subject,
    pub deadline: Option<Timestamp>,
    /// The result of the first check. The results of later checks are in the item's note.
    #[serde(rename = "standing")]
    pub first_check: Progress,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Edge(Edge),
    Trigger(Correlation),
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Progress {
    pub status: AwaitState,
    pub landing: Option<Box<RawValue>>,
    pub error: Option<String>,
    pub failures: u32,
}

impl Progress {
    pub fn ended(status: AwaitState) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn of(item: &Item) -> Result<Self> {
        match &item.note {
            Some(note) => stored::read(&item.id, note),
            None => stored::read(&item.id, &item.body).map(|body: StoredAwait| body.first_check),
        }
    }

    pub fn is_pending(&self) -> bool {
        self.status == AwaitState::Pending
    }

    pub fn into_await(self, id: String) -> Await {
        Await { id, status: self.status, landing: self.landing, error: self.error }
    }
}
