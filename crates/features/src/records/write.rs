//! A write that finds its record first: `resolveEntity`, the judge if need be, then update or create.

use std::sync::Arc;

use jiff::Timestamp;
use lf_api::writes::{Write, WriteOutcome, Written};
use lf_base::json;
use lf_base::json::Object;
use lf_call::dispatch::refusal;
use lf_call::path::Caller;
use lf_protocol::methods::Association;
use lf_protocol::{CallError, code};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::Records;

/// The judge's contract asks which version of an automation language is asking. `lf` has none.
const LANGUAGE_VERSION: &str = "none";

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

impl Records {
    /// It runs to its end even if this future is dropped, since the loop guard must hear of it.
    pub async fn write(
        self: &Arc<Self>,
        caller: Caller,
        write: Write,
    ) -> Result<Written, CallError> {
        let mut warnings = Vec::new();
        let found = self.find(&caller, &write, &mut warnings).await;
        // Finding the record changes nothing, however far it got.
        let found = found.map_err(|error| CallError { dispatched: Some(false), ..error })?;
        let records = Arc::clone(self);
        let writing = self.guard.spawn(write.listen.clone(), async move {
            let (outcome, record) = put(&caller, &write, found).await?;
            if outcome == WriteOutcome::Updated && !is_attached(&write, &record) {
                warnings.push("the record was updated, but its module did not attach it to the parents in `parentLinks`".into());
            }
            if let Some(writer) = &write.listen {
                let id = external_id(&record).unwrap_or_default();
                if let Err(error) =
                    records.guard.report(&caller, writer, &write.record_type, &id).await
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
        let terms = [("recordType", &*record_type), ("constraints", &constraints)];
        let none = json::raw(&[(); 0]);
        let params = json::object(
            terms.into_iter().chain([("record", &*write.fields), ("candidates", &none)]),
        );
        let answer: Box<RawValue> = caller.ask("resolveEntity", &params).await?;
        let list = json::at(&answer, ["candidates"]).unwrap_or(&answer);
        let candidates = Vec::<&RawValue>::deserialize(list)
            .map_err(|it| caller.invalid_result("resolveEntity", it))?;
        let count = candidates.len();
        if count < 2 {
            return Ok(candidates.first().copied().and_then(external_id));
        }
        let version = json::raw(LANGUAGE_VERSION);
        let case =
            [("asserted", &*write.fields), ("candidates", list), ("languageVersion", &version)];
        match self.arbitrate(caller, &json::object(terms.into_iter().chain(case)), count).await {
            Ok(index) => Ok(index.and_then(|index| external_id(candidates.get(index)?))),
            Err(why) => {
                warnings.push(format!(
                    "{count} records matched, and a new one was created, since {why}"
                ));
                Ok(None)
            }
        }
    }

    /// Which of `count` candidates is the record, if any is. An error says why nobody could tell.
    async fn arbitrate(
        &self,
        caller: &Caller,
        case: &RawValue,
        count: usize,
    ) -> Result<Option<usize>, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Ruling {
            index: Option<usize>,
            judge_unavailable: Option<serde_json::Value>,
            cost: Option<Box<RawValue>>,
        }

        let judge = self.slots.judge.as_ref().ok_or("no module fills the judge slot")?;
        let ruling = judge.ask("judge.arbitrate", &case).await;
        let ruling: Ruling =
            ruling.map_err(|error| format!("the judge failed: {}", error.message))?;
        if let Some((run, cost)) = caller.options.run.as_ref().zip(ruling.cost) {
            self.runs.add_cost(run, &cost).await;
        }
        match (ruling.index, ruling.judge_unavailable.filter(|why| *why != false)) {
            (Some(index), _) if index >= count => {
                Err(format!("the judge picked candidate {index}"))
            }
            (None, Some(why)) => Err(format!("the judge could not tell: {why}")),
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
        let record: Box<RawValue> = caller.ask("updateRecord", &params).await?;
        if json::at(&record, ["notFound"]).is_none_or(|gone| gone.get() != "true") {
            return Ok((WriteOutcome::Updated, record));
        }
    }
    Ok((WriteOutcome::Created, caller.ask("createRecord", &create_params(write)).await?))
}

/// An update that does not say what became of its parent links has not made them.
fn is_attached(write: &Write, updated: &RawValue) -> bool {
    let has_parents = write.parent_links.as_ref().is_some_and(|it| json::at(it, ["0"]).is_some());
    let said = json::at(updated, ["association"]).and_then(|it| Association::deserialize(it).ok());
    !has_parents || matches!(said, Some(Association::Made | Association::Already))
}

fn external_id(record: &RawValue) -> Option<String> {
    String::deserialize(json::at(record, ["externalId"])?).ok()
}
