//! An upsert: `resolveEntity`, then the judge if several records match, then update or create.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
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
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::own_writes::OwnWrites;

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

pub struct Records {
    own_writes: Arc<OwnWrites>,
    slots: Arc<Slots>,
    runs: Arc<Runs>,
}

impl Records {
    pub fn new(slots: Arc<Slots>, runs: Arc<Runs>) -> Arc<Self> {
        Arc::new(Self { own_writes: Arc::new(OwnWrites::new(slots.guard.clone())), slots, runs })
    }

    pub(crate) fn own_writes(&self) -> &Arc<OwnWrites> {
        &self.own_writes
    }

    /// The write runs to its end even if this future is dropped, since the loop guard must be told.
    pub async fn write(&self, caller: Caller, write: Write) -> Result<Written, CallError> {
        let mut warnings = Vec::new();
        let found = self.find(&caller, &write, &mut warnings).await;
        // Finding the record changes nothing, however far it got.
        let found = found.map_err(|error| CallError { dispatched: Some(false), ..error })?;
        let own_writes = Arc::clone(&self.own_writes);
        let writing = self.own_writes.spawn(write.listen.clone(), async move {
            let (outcome, record) = put(&caller, &write, found).await?;
            if outcome == WriteOutcome::Updated && !is_attached(&write, &record) {
                warnings.push(NOT_ATTACHED.into());
            }
            if let Some(writer) = &write.listen {
                let id = external_id(&record).unwrap_or_default();
                if let Err(error) =
                    own_writes.report(&caller, writer, &write.record_type, &id).await
                {
                    warnings.push(format!("its echo may fire `{writer}`: {error:#}"));
                }
            }
            Ok(Written { outcome, record, warnings })
        });
        writing.await.unwrap_or_else(|error| {
            Err(CallError::new(code::MODULE_UNAVAILABLE, error.to_string()))
        })
    }

    /// The id of the record to update, if there is one.
    async fn find(
        &self,
        caller: &Caller,
        write: &Write,
        warnings: &mut Vec<String>,
    ) -> Result<Option<String>, CallError> {
        let (constraints, record_type) = (constraints(write)?, json::raw(&write.record_type));
        let common = [("recordType", &*record_type), ("constraints", &constraints)];
        let none = json::raw(&[(); 0]);
        let params = json::object(
            common.into_iter().chain([("record", &*write.fields), ("candidates", &none)]),
        );
        let answer = caller.call("resolveEntity", params).await?;
        let list = json::at(&answer, ["candidates"]).unwrap_or(&answer);
        let candidates = Vec::<&RawValue>::deserialize(list)
            .map_err(|error| caller.invalid_result("resolveEntity", error))?;
        let count = candidates.len();
        if count < 2 {
            return Ok(candidates.first().copied().and_then(external_id));
        }
        let version = json::raw(LANGUAGE_VERSION);
        let case =
            [("asserted", &*write.fields), ("candidates", list), ("languageVersion", &version)];
        match self.arbitrate(caller, &json::object(common.into_iter().chain(case)), count).await {
            Ok(index) => Ok(index.and_then(|index| external_id(candidates.get(index)?))),
            Err(reason) => {
                warnings.push(format!(
                    "{count} records matched, and a new one was created, since {reason}"
                ));
                Ok(None)
            }
        }
    }

    /// Which of `count` candidates is the record, if any is. An error says why that is unknown.
    async fn arbitrate(
        &self,
        caller: &Caller,
        case: &RawValue,
        count: usize,
    ) -> anyhow::Result<Option<usize>> {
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

async fn put(
    caller: &Caller,
    write: &Write,
    found: Option<String>,
) -> Result<(WriteOutcome, Box<RawValue>), CallError> {
    if let Some(id) = found {
        let mut params = create_params(write);
        params.set("externalId", json::raw(&id));
        let record = caller.call("updateRecord", json::raw(&params)).await?;
        if json::at(&record, ["notFound"]).is_none_or(|gone| gone.get() != "true") {
            return Ok((WriteOutcome::Updated, record));
        }
    }
    Ok((WriteOutcome::Created, caller.ask("createRecord", &create_params(write)).await?))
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
