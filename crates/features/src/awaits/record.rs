//! An await as the store keeps it.

use jiff::Timestamp;
use lf_api::awaits::{Await, AwaitRequest, AwaitState};
use lf_protocol::slots::queue::{Item, ItemState};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::correlation::Correlation;
use super::edge::Edge;
use crate::error::{EventError, Result};
use crate::listens::{Feed, Transport};
use crate::queues::{QueueName, stored};

/// The body of an await's item.
#[derive(Deserialize, Serialize)]
pub struct StoredAwait {
    pub request: AwaitRequest,
    pub subject: Subject,
    /// On the steady clock.
    pub deadline: Option<Timestamp>,
    /// The result of the first check. The results of later checks are in the item's note.
    #[serde(rename = "standing")]
    pub first_check: Progress,
    /// It is kept out of `request`, where a host that does not know the key would refuse it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency: Option<Idempotency>,
}

/// An idempotency key, and a digest of the request that came with it.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Idempotency {
    pub key: String,
    pub digest: String,
}

/// The refusal of a request whose idempotency key has made the await `id`.
pub fn key_conflict(id: &str) -> EventError {
    EventError::Conflict(format!(
        "this `idempotencyKey` has made the await {id} from a different request; use a new key"
    ))
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Edge(Edge),
    Trigger(Correlation),
    Arrival(ListenedEdge),
}

/// What an await needs to remember of its listenable edge.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenedEdge {
    /// The key of the await, and of the arrivals that may land it. `None` if the record is gone.
    pub key: Option<String>,
    /// What the await holds while it waits, unless arrivals come unasked.
    pub feed: Feed,
    pub transport: Transport,
    pub head_type: Option<String>,
    pub target: String,
    /// The types of the landings on other edges of this name.
    pub other_targets: Vec<String>,
    pub is_listable: bool,
    /// When the await began, on the steady clock.
    pub since: Timestamp,
}

impl StoredAwait {
    pub fn write(&self) -> Result<String> {
        match self.subject {
            Subject::Arrival(_) => stored::write_by_edge(self),
            Subject::Edge(_) | Subject::Trigger(_) => stored::write(self),
        }
    }

    /// The feed that the await holds, if it is asked for in this way.
    pub fn feed(&self, transport: Transport) -> Option<&Feed> {
        let Subject::Arrival(edge) = &self.subject else { return None };
        (edge.transport == transport).then_some(&edge.feed)
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Progress {
    pub status: AwaitState,
    pub landing: Option<Box<RawValue>>,
    pub error: Option<String>,
    pub failures: u32,
    /// The `seq` of the last kept arrival that has been looked at.
    #[serde(default)]
    pub seen: u64,
}

impl Progress {
    pub fn ended(status: AwaitState) -> Self {
        Self { status, ..Self::default() }
    }

    /// An await that is damaged has failed. One of a newer format waits for a newer host.
    pub fn of(item: &Item) -> Self {
        let is_open = item.state == ItemState::Pending;
        let noted = item.note.as_deref().map(|note| stored::read::<Self>(&item.id, note));
        let body = || stored::read::<StoredAwait>(&item.id, &item.body);
        let progress = match noted {
            Some(Ok(ended)) if !ended.is_pending() => Ok(ended),
            Some(Err(error)) if !is_open => Err(error),
            // The next check of an open await replaces a note that cannot be read.
            Some(noted) => body().map(|_| noted.unwrap_or_default()),
            None => body().map(|body| body.first_check),
        };
        progress.unwrap_or_else(|error| {
            let waits = is_open && matches!(error, EventError::Newer { .. });
            let status = if waits { AwaitState::Pending } else { AwaitState::Failed };
            Self { error: Some(error.to_string()), ..Self::ended(status) }
        })
    }

    pub fn is_pending(&self) -> bool {
        self.status == AwaitState::Pending
    }

    pub fn into_await(self, id: String) -> Await {
        let Self { status, landing, error, .. } = self;
        Await { id, status, landing, error, request: None, created_at: None }
    }
}

/// Moves the times of an await's item to another clock. Any other item is left as it is.
pub fn convert_deadline(item: &mut Item, convert: fn(Timestamp) -> Timestamp) {
    let Some(QueueName::Awaits(_)) = QueueName::parse(&item.queue) else { return };
    let Ok(mut body) = stored::read::<StoredAwait>(&item.id, &item.body) else { return };
    let since = match &mut body.subject {
        Subject::Arrival(edge) => Some(&mut edge.since),
        Subject::Edge(_) | Subject::Trigger(_) => None,
    };
    let mut has_changed = false;
    for time in body.deadline.iter_mut().chain(since) {
        let converted = convert(*time);
        has_changed |= std::mem::replace(time, converted) != converted;
    }
    if has_changed && let Ok(body) = body.write() {
        item.body = body;
    }
}
