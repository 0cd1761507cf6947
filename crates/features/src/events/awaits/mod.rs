//! Waits for something to arrive in a module's system.
//!
//! An await is an item that the module's correlation key wakes. A wake reaches it only once that
//! key is in the store, so the module is asked again after every change of key; and the store
//! remembers a wake that comes while it is being asked. Between them, no wake is lost.

mod correlate;
mod resolve;

use std::sync::Arc;
use std::time::Duration;

use correlate::Correlation;
use jiff::Timestamp;
use lf_api::awaits::{Await, AwaitRequest, AwaitState};
use lf_call::dispatch::unavailable;
use lf_call::modules::Module;
use lf_protocol::slots::queue::{Commit, Fate, Item, ItemState, Move, Push};
use lf_protocol::{CallError, code};
use resolve::{Edge, Resolution};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::duty::Duty;
use super::worker::Verdict;
use super::{EventError, Events, LONGEST_WAIT, clock, stored};

/// The longest pause between tries at a module that fails.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long an await without a timeout is parked at a time.
const PARKED: Duration = Duration::from_secs(365 * 86_400);

/// What an await's item holds.
#[derive(Deserialize, Serialize)]
struct Body {
    request: AwaitRequest,
    subject: Subject,
    deadline: Option<Timestamp>,
    /// After the first look. Later ones are in the item's note.
    standing: Standing,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Subject {
    Edge(Edge),
    Trigger(Correlation),
}

#[derive(Clone, Default, Deserialize, Serialize)]
struct Standing {
    status: AwaitState,
    landing: Option<Box<RawValue>>,
    error: Option<String>,
    failures: u32,
}

impl Standing {
    fn ended(status: AwaitState) -> Self {
        Self { status, ..Self::default() }
    }

    fn of(item: &Item) -> Result<Self, EventError> {
        match &item.note {
            Some(note) => stored::read(&item.id, note),
            None => stored::read(&item.id, &item.body).map(|body: Body| body.standing),
        }
    }

    fn named(self, id: String) -> Await {
        Await { id, status: self.status, landing: self.landing, error: self.error }
    }
}

impl Events {
    pub async fn begin_await(
        self: &Arc<Self>,
        module: &Arc<Module>,
        request: AwaitRequest,
    ) -> Result<Await, EventError> {
        let deadline = request.timeout.map(|timeout| clock::after(clock::now(), timeout));
        let subject = self.subject(module, &request).await?;
        let mut body = Body { request, subject, deadline, standing: Standing::default() };
        let id = format!("awt_{}", stored::fresh_name());
        let (standing, key) = self.look(&id, &body, 0).await;
        body.standing = standing.clone();
        let item = Push {
            id: id.clone(),
            queue: Duty::Awaits(module.name().into()).queue(),
            body: stored::write(&body)?,
            // Other hosts hear of an item's end only if it has a key.
            key: key.or_else(|| Some(id.clone())),
            state: if standing.status == AwaitState::Pending {
                ItemState::Pending
            } else {
                ItemState::Done
            },
        };
        self.commit(Commit { pushes: vec![item], ..Commit::default() }).await?;
        Ok(standing.named(id))
    }

    async fn subject(
        &self,
        module: &Arc<Module>,
        request: &AwaitRequest,
    ) -> Result<Subject, EventError> {
        let AwaitRequest { record_id, edge, record_type, head_data, filter, matching, .. } =
            request;
        let names = [record_id, edge].map(|it| !it.is_empty());
        let has_extras = record_type.is_some() || head_data.is_some() || filter.is_some();
        match &request.trigger {
            Some(name) if names == [false; 2] && !has_extras => {
                self.correlation(module, name, request).await.map(Subject::Trigger)
            }
            None if names == [true; 2] && matching.is_none() => {
                resolve::wanted(request).map_err(|_| {
                    EventError::BadRequest(
                        "`where` must be an object of field names and values".into(),
                    )
                })?;
                let caller = self.calls.caller(module, request.using.as_deref());
                resolve::find_edge(&caller, request).await.map(Subject::Edge)
            }
            _ => Err(EventError::BadRequest(
                "give either `recordId` and `edge`, or `trigger` and `match`".into(),
            )),
        }
    }

    /// How an await stands once it has ended, or after `wait`.
    pub async fn watch_await(&self, id: &str, wait: Duration) -> Result<Await, EventError> {
        let (mut ear, until) =
            (self.bells.listen(id.into()), Instant::now() + wait.min(LONGEST_WAIT));
        loop {
            let standing = Standing::of(&self.await_item(id).await?)?;
            if standing.status != AwaitState::Pending || !self.hears(ear.rung(), until).await {
                return Ok(standing.named(id.into()));
            }
        }
    }

    /// Cancels an await, unless it has ended already.
    pub async fn cancel_await(&self, id: &str) -> Result<Await, EventError> {
        let note = Some(stored::write(&Standing::ended(AwaitState::Cancelled))?);
        let (queue, from, to) =
            (self.await_item(id).await?.queue, ItemState::Pending, ItemState::Done);
        self.store.move_items(Move { queue, id: Some(id.into()), from, to, note }).await?;
        self.bells.ring(id);
        self.watch_await(id, Duration::ZERO).await
    }

    /// An await has been parked, has been woken, or has come to its deadline.
    pub(super) async fn look_again(&self, item: &Item) -> Result<Verdict, EventError> {
        let body: Body = stored::read(&item.id, &item.body)?;
        let left = || body.deadline.map_or(PARKED, |deadline| clock::until(deadline, clock::now()));
        // It times out only after a look that began past the deadline, since a wake that came in
        // time may not have been followed up yet.
        let is_last = left().is_zero();
        let (mut standing, key) = self.look(&item.id, &body, Standing::of(item)?.failures).await;
        if is_last && standing.status == AwaitState::Pending {
            standing = Standing::ended(AwaitState::TimedOut);
        }
        let wait = match &key {
            None => clock::pause(standing.failures, LONGEST_PAUSE).min(left()),
            Some(_) if key == item.key => left(),
            Some(_) => Duration::ZERO,
        };
        let fate = match standing.status {
            AwaitState::Pending => Fate::Wait { ms: clock::millis(wait), key },
            _ => Fate::Done,
        };
        Ok(Verdict { fate, note: Some(stored::write(&standing)?) })
    }

    /// Sees whether anything has landed. If the await is to wait on, there is also the key to park on.
    async fn look(
        &self,
        id: &str,
        Body { request, subject, deadline, .. }: &Body,
        failures: u32,
    ) -> (Standing, Option<String>) {
        let resolution = async {
            let edge = match subject {
                Subject::Edge(edge) => edge,
                Subject::Trigger(wanted) => {
                    let pending = || Resolution::Pending(wanted.keys().next().unwrap_or_default());
                    return Ok(self
                        .landing(id)
                        .await
                        .map_err(unavailable)?
                        .map_or_else(pending, Resolution::Landed));
                }
            };
            let module = self.supervisor.module(&request.module);
            let module = module.ok_or_else(|| {
                unavailable(format_args!("there is no module `{}`", request.module))
            })?;
            let mut caller = self.calls.caller(&module, request.using.as_deref());
            caller.options.timeout =
                deadline.map(|it| clock::until(it, clock::now()).max(Duration::from_secs(1)));
            resolve::resolve(&caller, request, edge).await
        };
        let standing = match resolution.await {
            Ok(Resolution::Pending(key)) => return (Standing::default(), Some(key)),
            Ok(Resolution::Landed(landing)) => {
                Standing { landing: Some(landing), ..Standing::ended(AwaitState::Landed) }
            }
            Ok(Resolution::Empty) => Standing::ended(AwaitState::Empty),
            Err(error) => Standing {
                status: if may_pass(&error) { AwaitState::Pending } else { AwaitState::Failed },
                landing: None,
                error: Some(error.to_string()),
                failures: failures.saturating_add(1),
            },
        };
        (standing, None)
    }

    async fn await_item(&self, id: &str) -> Result<Item, EventError> {
        let item =
            self.item(id).await?.filter(|it| matches!(Duty::of(&it.queue), Some(Duty::Awaits(_))));
        item.ok_or_else(|| {
            EventError::NotFound("there is no such await, or it ended long ago".into())
        })
    }
}

/// Whether asking again may help. `resolveAwait` is a read, so even a call that broke off is safe to repeat.
fn may_pass(error: &CallError) -> bool {
    const PASSING: [&str; 7] = [
        code::MODULE_UNAVAILABLE,
        code::TRANSPORT,
        code::TIMEOUT,
        code::RATE_LIMITED,
        code::OVERLOADED,
        code::CREDENTIAL_MISSING,
        code::CREDENTIAL_REFUSED,
    ];
    error.retryable || PASSING.contains(&error.code.as_str())
}
