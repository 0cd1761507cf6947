//! Records and files, as an application wants them: each request here makes several calls.
//!
//! A write is a `check`, `resolveEntity`, the judge if several records match, and then an update or a
//! create. It holds a `lock` throughout, so that no other write can create the record in between.

mod catalog;
mod check;
mod first_write;
mod footprint;
mod lock;
mod mistakes;
mod open;
mod own_writes;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
pub use catalog::{catalog, has_types, outline};
use check::Checked;
pub use check::check_update;
use footprint::Footprint;
use lf_api::writes::{AMBIGUOUS_MATCH, Write, WriteOutcome, Written};
use lf_base::json;
use lf_base::json::Object;
use lf_base::suggest::hint;
use lf_call::dispatch::{refusal, unavailable};
use lf_call::history::for_request;
use lf_call::path::{Caller, mutation_context};
use lf_call::recording::NoteKind;
use lf_call::runs::Runs;
use lf_call::slots::Slots;
use lf_protocol::methods::Association;
use lf_protocol::{CallError, code, display_duration};
use lock::{WriteLock, WriteLocks};
use mistakes::shown;
pub use open::{OpenError, Opened, open};
pub(crate) use own_writes::OwnWrites;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout_at};

use crate::recorded;

/// The judge's contract asks which version of an automation language is asking. `lf` has none.
const LANGUAGE_VERSION: &str = "none";
const NOT_ATTACHED: &str =
    "the record was updated, but its module did not attach it to the parents in `parentLinks`";
/// How long a write that was never answered keeps its lock, since it may yet take effect.
const UNANSWERED_HOLD: Duration = Duration::from_secs(10);
/// How many of the matching records an error names.
const MAX_LISTED_MATCHES: usize = 100;

/// Fails unless `fields` is an object that has every name in `match`.
fn footprint(write: &Write) -> Result<Footprint, CallError> {
    let refuse = |problem: String| refusal(code::BAD_REQUEST, problem);
    let fields = Object::deserialize(&*write.fields)
        .map_err(|_| refuse("fields: expected an object".into()))?;
    let names = write.r#match.as_deref().unwrap_or_default();
    if let Some(name) = names.iter().find(|name| fields.get(name).is_none()) {
        let hint = hint(name, &Vec::from_iter(fields.iter().map(|(name, _)| name)));
        return Err(refuse(format!("match: `{}` is not among `fields`; {hint}", shown(name))));
    }
    Ok(Footprint::new(&fields, names))
}

/// Names the records that a write can find: those of its module, connection and type.
fn scope(Caller { module, options, .. }: &Caller, write: &Write) -> String {
    // A recording fixes the order of its calls, so a replayed write waits for no other.
    let alone = module.spec().is_replay().then(rand::random::<u64>);
    let parts = json!([module.name(), options.using, write.record_type.to_lowercase(), alone]);
    hex::encode(&Sha256::digest(parts.to_string())[..16])
}

/// What a match must agree on.
fn constraints(write: &Write) -> Box<RawValue> {
    let names = write.r#match.as_deref().unwrap_or_default();
    let all: Vec<_> = names.iter().map(|name| json!({ "field": name })).collect();
    let any = if all.is_empty() { json!([]) } else { json!([{ "all": all }]) };
    json::raw(&json!({ "any": any }))
}

/// The params of `createRecord`.
fn create_params(write: &Write) -> Object {
    let mut params = Object::default();
    params.set("recordType", json::raw(&write.record_type));
    params.set("fields", write.fields.clone());
    params.set("mutationContext", json::raw(&mutation_context()));
    for (key, value) in [("parentLinks", &write.parent_links), ("resources", &write.resources)] {
        value.iter().for_each(|value| params.set(key, value.clone()));
    }
    params
}

#[derive(Clone)]
pub struct Records {
    pub(crate) own_writes: Arc<OwnWrites>,
    locks: Arc<WriteLocks>,
    slots: Arc<Slots>,
    runs: Arc<Runs>,
}

impl Records {
    pub fn new(slots: Arc<Slots>, runs: Arc<Runs>) -> Arc<Self> {
        let own_writes = Arc::new(OwnWrites::new(&slots));
        Arc::new(Self { own_writes, locks: WriteLocks::new(slots.store.clone()), slots, runs })
    }

    /// Once it has left this host's queue, the write runs to its end even if this future is
    /// dropped, since its lock must outlast its calls and the loop guard must be told.
    pub async fn write(&self, caller: Caller, write: Write) -> Result<Written, CallError> {
        let footprint = footprint(&write)?;
        let call_timeout = caller.module.spec().timeouts.call;
        let limit = caller.options.timeout.map_or(call_timeout, |limit| limit.min(call_timeout));
        let deadline = Instant::now() + limit;
        let late = move |cause: &str| {
            let limit = display_duration(limit);
            let message = format!("the write waited {limit} for {cause}, and was not sent");
            CallError { retryable: true, ..refusal(code::TIMEOUT, message) }
        };
        let rival = "another write that may be about the same record";
        let caller =
            timeout_at(deadline, caller.pinned()).await.map_err(|_| late("its module"))??;
        let queued = timeout_at(deadline, self.locks.queue(scope(&caller, &write), footprint));
        let lock = queued.await.map_err(|_| late(rival))?;

        let (records, (reply, outcome)) = (self.clone(), oneshot::channel());
        tokio::spawn(for_request(async move {
            let error = match timeout_at(deadline, lock.acquire()).await {
                Ok(Ok(())) => return records.run(caller, write, lock, reply).await,
                Ok(Err(error)) => unavailable(format_args!("the store failed: {}", error.message)),
                Err(_) => late(rival),
            };
            let _ = reply.send(Err(error));
            lock.release().await;
        }));
        let lost = |_| CallError::new(code::MODULE_UNAVAILABLE, "the write was cut short");
        outcome.await.map_err(lost)?
    }

    /// Writes and replies, and releases the lock when the module can no longer be at work.
    async fn run(
        &self,
        mut caller: Caller,
        write: Write,
        lock: WriteLock,
        reply: oneshot::Sender<Result<Written, CallError>>,
    ) {
        let (on_answer, mut answers) = watch::channel(());
        caller.options.on_answer = Some(on_answer);
        let outcome = lock.hold(self.find_and_put(caller, &write, &lock)).await;
        let is_unanswered = outcome.as_ref().is_err_and(|error| {
            matches!(&*error.code, code::TIMEOUT | code::TRANSPORT)
                && error.dispatched != Some(false)
        });
        if !is_unanswered {
            lock.release().await;
            return drop(reply.send(outcome));
        }
        answers.mark_unchanged();
        let _ = reply.send(outcome);
        let settling = async {
            // A call runs on past its caller's deadline. The channel closes when the call ends.
            let mut is_answered = false;
            while answers.changed().await.is_ok() {
                is_answered = true;
            }
            if !is_answered {
                sleep(UNANSWERED_HOLD).await;
            }
        };
        lock.hold(settling).await;
        lock.release().await;
    }

    async fn find_and_put(
        &self,
        caller: Caller,
        write: &Write,
        lock: &WriteLock,
    ) -> Result<Written, CallError> {
        let checked = Checked::new(&caller, write).await?;
        // Finding the record changes nothing, however far it got.
        let found = self.find(&caller, write).await;
        let found = found.map_err(|error| CallError { dispatched: Some(false), ..error })?;
        let Some(writer) = &write.listen else {
            return put(&caller, write, checked, found, lock).await;
        };
        let tracked = self.own_writes.track(writer).await;
        let mut outcome = put(&caller, write, checked, found, lock).await;
        if let Ok(written) = &mut outcome {
            let id = external_id(&written.record).unwrap_or_default();
            if let Err(error) = self.own_writes.report(&caller, write, id).await {
                written.warnings.push(format!("its echo may fire `{writer}`: {error:#}"));
            }
        }
        tracked.end().await;
        outcome
    }

    /// The id of the record to update, if there is one.
    async fn find(&self, caller: &Caller, write: &Write) -> Result<Option<String>, CallError> {
        let (constraints, record_type) = (constraints(write), json::raw(&write.record_type));
        let common = [("recordType", &*record_type), ("constraints", &constraints)];
        let none = json::raw(&[(); 0]);
        let query = [("record", &*write.fields), ("candidates", &none)];
        let params = json::object(common.into_iter().chain(query));
        let answer = caller.call("resolveEntity", params).await?;
        let list = json::at(&answer, ["candidates"]).unwrap_or(&answer);
        let candidates = Vec::<&RawValue>::deserialize(list)
            .map_err(|error| caller.invalid_result("resolveEntity", error))?;
        let mut ids: Vec<_> = candidates.iter().copied().map(external_id).collect();
        // A module may list one record once for each way in which it matches.
        if ids.windows(2).all(|pair| pair[0] == pair[1]) {
            return Ok(ids.pop().flatten());
        }
        let version = json::raw(LANGUAGE_VERSION);
        let case =
            [("asserted", &*write.fields), ("candidates", list), ("languageVersion", &version)];
        let case = json::object(common.into_iter().chain(case));
        let ruling = match recorded::recall(caller, NoteKind::Ruling, &case) {
            Some(recorded) => recorded,
            None => self.judge(caller, &case, ids.len()).await.map_err(|why| why.to_string()),
        };
        recorded::note(caller, NoteKind::Ruling, &case, &ruling);
        match ruling {
            Ok(index) => Ok(index.and_then(|index| ids.get_mut(index)?.take())),
            Err(reason) => Err(ambiguous(&ids, &reason)),
        }
    }

    /// Which of `count` candidates is the record, if any is. An error says why that is unknown.
    async fn judge(&self, caller: &Caller, case: &RawValue, count: usize) -> Result<Option<usize>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Verdict {
            index: Option<usize>,
            judge_unavailable: Option<serde_json::Value>,
            cost: Option<Box<RawValue>>,
        }

        let judge = self.slots.judge.as_ref().context("no module fills the judge slot")?;
        let verdict = judge.ask("judge.arbitrate", &case).await;
        let verdict: Verdict =
            verdict.map_err(|error| anyhow!("the judge failed: {}", error.message))?;
        if let Some((run, cost)) = caller.options.run.as_ref().zip(verdict.cost) {
            self.runs.add_cost(run, &cost).await;
        }
        match (verdict.index, verdict.judge_unavailable.filter(|reason| *reason != false)) {
            (Some(index), _) if index >= count => bail!("the judge picked candidate {index}"),
            (None, Some(reason)) => bail!("the judge could not tell: {reason}"),
            (index, _) => Ok(index),
        }
    }
}

fn ambiguous(ids: &[Option<String>], reason: &str) -> CallError {
    let quote = |id: &String| format!("`{}`", id[..id.floor_char_boundary(200)].escape_debug());
    let listed = Vec::from_iter(ids.iter().flatten().take(MAX_LISTED_MATCHES).map(quote));
    let (count, more) = (ids.len(), if listed.len() < ids.len() { ", …" } else { "" });
    let message = format!(
        "{count} records match ({}{more}), and {reason}; nothing was written. Add a field to \
         `match`, or merge the records",
        listed.join(", ")
    );
    refusal(AMBIGUOUS_MATCH, message)
}

async fn put(
    caller: &Caller,
    write: &Write,
    checked: Checked<'_>,
    found: Option<String>,
    lock: &WriteLock,
) -> Result<Written, CallError> {
    if let Some(id) = found {
        let mut params = create_params(write);
        params.set("externalId", json::raw(&id));
        let record = caller.call("updateRecord", json::raw(&params)).await?;
        if json::at(&record, ["notFound"]).is_none_or(|gone| gone.get() != "true") {
            let warnings =
                Vec::from_iter((!is_attached(write, &record)).then(|| NOT_ATTACHED.into()));
            return Ok(Written { outcome: WriteOutcome::Updated, record, warnings });
        }
    }
    checked.may_create().await?;
    if !lock.is_held() {
        return Err(unavailable("the write's lease in the store has lapsed; nothing was written"));
    }
    let record = caller.ask("createRecord", &create_params(write)).await?;
    Ok(Written { outcome: WriteOutcome::Created, record, warnings: Vec::new() })
}

/// An update that does not say what became of its parent links has not made them.
fn is_attached(write: &Write, updated: &RawValue) -> bool {
    let has_parents =
        write.parent_links.as_ref().is_some_and(|links| json::at(links, ["0"]).is_some());
    let association =
        json::at(updated, ["association"]).and_then(|value| Association::deserialize(value).ok());
    !has_parents || matches!(association, Some(Association::Made | Association::Already))
}

fn external_id(record: &RawValue) -> Option<String> {
    String::deserialize(json::at(record, ["externalId"])?).ok()
}
