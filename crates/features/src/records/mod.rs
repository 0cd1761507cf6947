//! Records and files, as an application wants them: each request here makes several calls.
//!
//! A write is `resolveEntity`, then the judge if several records match, then an update or a create.

mod catalog;
mod open;
mod own_writes;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
pub use catalog::catalog;
use jiff::Timestamp;
use lf_api::writes::{Write, WriteOutcome, Written};
use lf_base::json;
use lf_base::json::Object;
use lf_call::dispatch::refusal;
use lf_call::path::Caller;
use lf_call::runs::Runs;
use lf_call::slots::Slots;
use lf_protocol::methods::Association;
use lf_protocol::{CallError, code};
pub use open::{OpenError, Opened, open, owner_of};
pub(crate) use own_writes::OwnWrites;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::task::JoinError;

/// The judge's contract asks which version of an automation language is asking. `lf` has none.
const LANGUAGE_VERSION: &str = "none";
const NOT_ATTACHED: &str =
    "the record was updated, but its module did not attach it to the parents in `parentLinks`";

/// What a match must agree on.
fn constraints(write: &Write) -> Result<Box<RawValue>, CallError> {
    let refuse = |problem: String| refusal(code::BAD_REQUEST, problem);
    let fields = Object::deserialize(&*write.fields)
        .map_err(|_| refuse("fields: expected an object".into()))?;
    let names = write.r#match.as_deref().unwrap_or_default();
    if let Some(name) = names.iter().find(|name| fields.get(name).is_none()) {
        return Err(refuse(format!("match: `{}` is not among `fields`", name.escape_debug())));
    }
    let all: Vec<_> = names.iter().map(|name| json!({ "field": name })).collect();
    let any = if all.is_empty() { json!([]) } else { json!([{ "all": all }]) };
    Ok(json::raw(&json!({ "any": any })))
}

/// The params of `createRecord`.
fn create_params(write: &Write) -> Object {
    let now = format!("{:.3}", Timestamp::now());
    let context = json!({ "source": { "type": "structured_input" }, "occurredAt": now });
    let mut params = Object::default();
    params.set("recordType", json::raw(&write.record_type));
    params.set("fields", write.fields.clone());
    params.set("mutationContext", json::raw(&context));
    for (key, value) in [("parentLinks", &write.parent_links), ("resources", &write.resources)] {
        value.iter().for_each(|value| params.set(key, value.clone()));
    }
    params
}

/// The id of the record to update, if there is one, and a warning if the judge could not tell.
type Found = (Option<String>, Option<String>);

pub struct Records {
    pub(crate) own_writes: Arc<OwnWrites>,
    slots: Arc<Slots>,
    runs: Arc<Runs>,
}

impl Records {
    pub fn new(slots: Arc<Slots>, runs: Arc<Runs>) -> Arc<Self> {
        Arc::new(Self { own_writes: Arc::new(OwnWrites::new(slots.guard.clone())), slots, runs })
    }

    /// The write runs to its end even if this future is dropped, since the loop guard must be told.
    pub async fn write(&self, caller: Caller, write: Write) -> Result<Written, CallError> {
        let found = self.find(&caller, &write).await;
        // Finding the record changes nothing, however far it got.
        let (id, warning) =
            found.map_err(|error| CallError { dispatched: Some(false), ..error })?;
        let own_writes = Arc::clone(&self.own_writes);
        let token = own_writes.track(write.listen.clone());
        let writing = tokio::spawn(async move {
            let _token = token;
            let mut written = put(&caller, &write, id).await?;
            written.warnings.splice(..0, warning);
            if let Some(writer) = &write.listen {
                let id = external_id(&written.record).unwrap_or_default();
                if let Err(error) = own_writes.report(&caller, &write, id).await {
                    written.warnings.push(format!("its echo may fire `{writer}`: {error:#}"));
                }
            }
            Ok(written)
        });
        let lost = |error: JoinError| CallError::new(code::MODULE_UNAVAILABLE, error.to_string());
        writing.await.map_err(lost)?
    }

    async fn find(&self, caller: &Caller, write: &Write) -> Result<Found, CallError> {
        let (constraints, record_type) = (constraints(write)?, json::raw(&write.record_type));
        let common = [("recordType", &*record_type), ("constraints", &constraints)];
        let none = json::raw(&[(); 0]);
        let query = [("record", &*write.fields), ("candidates", &none)];
        let params = json::object(common.into_iter().chain(query));
        let answer = caller.call("resolveEntity", params).await?;
        let list = json::at(&answer, ["candidates"]).unwrap_or(&answer);
        let candidates = Vec::<&RawValue>::deserialize(list)
            .map_err(|error| caller.invalid_result("resolveEntity", error))?;
        let count = candidates.len();
        if count < 2 {
            return Ok((candidates.first().copied().and_then(external_id), None));
        }
        let version = json::raw(LANGUAGE_VERSION);
        let case =
            [("asserted", &*write.fields), ("candidates", list), ("languageVersion", &version)];
        let created = format!("{count} records matched, and a new one was created");
        Ok(match self.judge(caller, &json::object(common.into_iter().chain(case)), count).await {
            Ok(index) => (index.and_then(|index| external_id(candidates.get(index)?)), None),
            Err(reason) => (None, Some(format!("{created}, since {reason}"))),
        })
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

async fn put(caller: &Caller, write: &Write, found: Option<String>) -> Result<Written, CallError> {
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
