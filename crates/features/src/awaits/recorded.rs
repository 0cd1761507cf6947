//! Records how each await was answered and how it ended, and answers a replayed module's from that.
//!
//! A replayed await keeps its recorded id, which the store would accept only once. So it is kept in
//! memory, and goes when its module's replay is rewound.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use lf_api::awaits::{Await, AwaitRequest, AwaitState};
use lf_base::json;
use lf_call::dispatch::{refusal, unavailable};
use lf_call::modules::Module;
use lf_call::recording::{Cause, DIVERGED, NoteKind, Playback};
use lf_protocol::CallError;
use lf_protocol::slots::same_json;
use lf_supervisor::logs::LimitedLog;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::record::{Progress, key_conflict};
use crate::error::{EventError, Result};
use crate::recorded::{PROGRESS_TOPIC, next_call, playback, redacted_payload};
use crate::shared::Shared;

const HELD_AWAITS: LimitedLog = LimitedLog { topic: "awaits that a replay holds", max_alike: 1 };

/// The answer to a request for an await.
#[derive(Deserialize, Serialize)]
struct Answered {
    #[serde(skip_serializing_if = "Option::is_none")]
    using: Option<String>,
    outcome: Outcome,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Created(Box<Await>),
    BadRequest(String),
    NotAwaitable(String),
    Failed(CallError),
}

struct Replayed {
    playback: Arc<Playback>,
    request: AwaitRequest,
    created_at: Timestamp,
    began: Instant,
    state: Await,
    /// How it ended in the recording, and the place of that. A cancellation is the application's to
    /// repeat, so it does not count.
    end: Option<(usize, Await)>,
}

pub struct RecordedAwaits {
    shared: Shared,
    by_id: Mutex<IndexMap<String, Replayed>>,
}

impl RecordedAwaits {
    pub fn new(shared: Shared) -> Self {
        Self { shared, by_id: Mutex::default() }
    }

    /// A failure of the store is left out, since a replay has no cause to repeat it.
    pub fn note_answer(
        &self,
        module: &Module,
        asked: &AwaitRequest,
        answer: Result<&Await, &EventError>,
    ) {
        let Some(recorder) = self.shared.recorder() else { return };
        let outcome = match answer {
            Ok(created) => Outcome::Created(redacted(module, asked, created).into()),
            Err(EventError::BadRequest(why)) => Outcome::BadRequest(why.clone()),
            Err(EventError::NotAwaitable(why)) => Outcome::NotAwaitable(why.clone()),
            Err(EventError::Module(error)) => Outcome::Failed(error.clone()),
            Err(_) => return,
        };
        let answered = Answered { using: asked.using.clone(), outcome };
        recorder.note(module, NoteKind::Await, &args(module, asked), &answered);
    }

    pub fn note_end(&self, request: &AwaitRequest, ended: &Await) {
        if let Some(recorder) = self.shared.recorder()
            && let Some(module) = self.shared.supervisor.module(&request.module)
        {
            let (id, ended) = (json::raw(&ended.id), redacted(&module, request, ended));
            recorder.note(&module, NoteKind::AwaitEnd, &id, &ended);
        }
    }

    /// Answers as the earliest recorded request that is the same was answered.
    pub async fn create(&self, module: &Module, request: AwaitRequest) -> Result<Await> {
        let instance =
            module.ready().await.map_err(|error| EventError::Module(unavailable(error)))?;
        let changed = || EventError::Module(unavailable("the module is being replaced"));
        let playback = instance.playback.clone().ok_or_else(changed)?;
        let args = args(module, &request);
        let repeated = self.repeated(module, &request, &args)?;
        let fits = |Answered { using, outcome }: &Answered| {
            let is_same =
                |first: &Await| matches!(outcome, Outcome::Created(own) if own.id == first.id);
            using.as_ref().zip(request.using.as_ref()).is_none_or(|(then, now)| then == now)
                && repeated.as_ref().is_none_or(is_same)
        };
        let state = match playback.take(NoteKind::Await, &args, fits).map(|own| own.outcome) {
            Some(Outcome::Created(state)) => *state,
            Some(Outcome::BadRequest(why)) => return Err(EventError::BadRequest(why)),
            Some(Outcome::NotAwaitable(why)) => return Err(EventError::NotAwaitable(why)),
            Some(Outcome::Failed(error)) => return Err(EventError::Module(error)),
            None => return repeated.ok_or_else(|| diverged(&playback, &args)),
        };
        let id = json::raw(&state.id);
        let ends = playback.notes(NoteKind::AwaitEnd).filter(|(_, own)| own.args.get() == id.get());
        let ends =
            ends.filter_map(|(place, own)| Some((*place, Await::deserialize(&*own.value).ok()?)));
        let mut ends = Vec::from_iter(ends);
        // A check may end just as its await is cancelled. The cancellation is then what was stored.
        let was_cancelled = ends.iter().any(|(_, end)| end.status == AwaitState::Cancelled);
        let end = ends.pop().filter(|_| !was_cancelled);
        let (created_at, began) = (Timestamp::now(), Instant::now());
        let replayed = Replayed { playback, request, created_at, began, state: state.clone(), end };
        self.by_id.lock().entry(state.id.clone()).or_insert(replayed);
        Ok(state)
    }

    /// The await that the request's idempotency key has made, if it has made one.
    fn repeated(
        &self,
        module: &Module,
        asked: &AwaitRequest,
        asked_args: &RawValue,
    ) -> Result<Option<Await>> {
        let key = |own: &AwaitRequest| {
            (own.module.clone(), own.using.clone(), own.idempotency_key.clone())
        };
        let first = self.all().into_iter().find_map(|mut found| {
            let request = found.request.take().filter(|own| own.idempotency_key.is_some());
            Some((
                request.filter(|own| key(own) == key(asked))?,
                Await { created_at: None, ..found },
            ))
        });
        match first {
            Some((request, first)) if !same_json(&args(module, &request), asked_args) => {
                Err(key_conflict(&first.id))
            }
            first => Ok(first.map(|(_, first)| first)),
        }
    }

    /// Every replayed await as a list shows it, oldest first.
    pub fn all(&self) -> Vec<Await> {
        let mut by_id = self.by_id.lock();
        by_id.retain(|_, own| self.is_current(own));
        let listed = |own: &mut Replayed| {
            self.advance(own);
            let (request, created_at) = (Some(own.request.clone()), Some(own.created_at));
            Await { request, created_at, ..own.state.clone() }
        };
        by_id.values_mut().map(listed).collect()
    }

    /// `None`, here and below, means that no replay has this await.
    pub fn request(&self, id: &str) -> Option<AwaitRequest> {
        self.with(id, |own| own.request.clone())
    }

    pub fn cancel(&self, id: &str) -> Option<Await> {
        let state = self.with(id, |own| {
            own.end_as(AwaitState::Cancelled);
            own.state.clone()
        })?;
        self.shared.queues.notifier.notify(PROGRESS_TOPIC);
        Some(state)
    }

    pub async fn watch(&self, id: &str, wait: Duration) -> Option<Await> {
        self.with(id, |_| ())?;
        let mut poll = self.shared.queues.long_poll(PROGRESS_TOPIC.into(), wait);
        loop {
            let (state, time_left) = self.with(id, |own| (own.state.clone(), own.time_left()))?;
            if state.status != AwaitState::Pending {
                return Some(state);
            }
            if !poll.wait(time_left).await {
                if let Some(call) =
                    self.with(id, |own| self.blocker(own))?.filter(|_| !wait.is_zero())
                {
                    let line = || format!("{id}: its recorded end waits for {}", call.name);
                    HELD_AWAITS.warn(None, &call.name, line);
                }
                return Some(state);
            }
        }
    }

    fn with<T>(&self, id: &str, work: impl FnOnce(&mut Replayed) -> T) -> Option<T> {
        let mut by_id = self.by_id.lock();
        let own = by_id.get_mut(id).filter(|own| self.is_current(own))?;
        self.advance(own);
        Some(work(own))
    }

    fn is_current(&self, own: &Replayed) -> bool {
        let current =
            self.shared.supervisor.module(&own.request.module).and_then(|own| playback(&own));
        current.is_some_and(|current| Arc::ptr_eq(&current, &own.playback))
    }

    /// The call that must be made before the await can end as it was recorded to.
    fn blocker(&self, own: &Replayed) -> Option<Cause> {
        let (place, _) = own.end.as_ref()?;
        next_call(&self.shared.supervisor, &own.playback).filter(|call| call.place <= *place)
    }

    fn advance(&self, own: &mut Replayed) {
        match &own.end {
            _ if own.state.status != AwaitState::Pending => {}
            Some((_, end)) if self.blocker(own).is_none() => own.state = end.clone(),
            _ if own.time_left() == Some(Duration::ZERO) => own.end_as(AwaitState::TimedOut),
            _ => {}
        }
    }
}

impl Replayed {
    fn time_left(&self) -> Option<Duration> {
        Some(self.request.timeout?.saturating_sub(self.began.elapsed()))
    }

    fn end_as(&mut self, status: AwaitState) {
        if self.state.status == AwaitState::Pending {
            self.state = Progress::ended(status).into_await(self.state.id.clone());
        }
    }
}

/// What is waited for. A client may make up the key, and work the timeout out from its clock.
fn args(module: &Module, asked: &AwaitRequest) -> Box<RawValue> {
    let matching = asked.matching.as_deref().map(|wanted| without_sensitive(module, asked, wanted));
    json::raw(&AwaitRequest {
        using: None,
        timeout: None,
        idempotency_key: None,
        matching,
        ..asked.clone()
    })
}

fn redacted(module: &Module, asked: &AwaitRequest, state: &Await) -> Await {
    let landing = state.landing.as_deref().map(|landing| without_sensitive(module, asked, landing));
    Await { landing, ..state.clone() }
}

fn without_sensitive(module: &Module, asked: &AwaitRequest, value: &RawValue) -> Box<RawValue> {
    redacted_payload(module, asked.trigger.as_deref().unwrap_or_default(), None, value)
}

fn diverged(playback: &Playback, args: &RawValue) -> EventError {
    let next = match playback.unused(NoteKind::Await).first() {
        Some((_, note)) => format!("its next is {}", json::excerpt(&note.args)),
        None => "it has no more awaits on this module".into(),
    };
    let why =
        format!("the await {} has no counterpart in the recording; {next}", json::excerpt(args));
    EventError::Module(refusal(DIVERGED, why))
}
