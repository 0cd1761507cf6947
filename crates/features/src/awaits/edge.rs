//! Asks a module whether an edge can be awaited, and whether a matching record has landed on it.

use std::collections::BTreeMap;

use lf_api::awaits::AwaitRequest;
use lf_base::suggest::hint;
use lf_base::{json, readable};
use lf_call::modules::Module;
use lf_call::path::Caller;
use lf_protocol::methods::Reference;
use lf_protocol::slots::queue::Wake;
use lf_protocol::slots::same_json;
use lf_protocol::{CallError, code};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::edges::{Catalog, Landing, name_of};
use crate::error::{EventError, Result};
use crate::queues::{QueueName, stored};
use crate::shared::params;

/// What an await needs to remember of its edge.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Edge {
    name: String,
    target: String,
    resolves_empty: bool,
}

pub enum Resolution {
    /// With the key that will wake the await, as the store holds it.
    Pending(String),
    Landed(Box<RawValue>),
    Empty,
}

pub fn wakes(module: &Module, keys: &[String]) -> Vec<Wake> {
    let queue = QueueName::Awaits(module.name().into()).to_string();
    keys.iter().map(|key| Wake { queue: queue.clone(), key: stored::name_for([key]) }).collect()
}

/// The edge that `request` names, if the module will wake the awaits on it.
pub fn find(catalog: &Catalog, request: &AwaitRequest) -> Result<Edge> {
    let head_type = request.record_type.as_ref();
    let heads = catalog.types.iter().filter(|head| {
        head_type.is_none_or(|name| [&head.display_name, &head.type_id].contains(&name))
    });
    let name = |edge: &'_ Reference| name_of(edge).to_owned();
    let edges: Vec<_> = heads.flat_map(|head| &head.references).collect();
    let is_named = |edge: &&Reference| name(edge) == request.edge || edge.field_id == request.edge;
    let can_wait = |edge: &&Reference| edge.awaitable && edge.watchable;
    let (module, asked) = (&request.module, &request.edge[..request.edge.floor_char_boundary(100)]);
    let named = edges.iter().copied().filter(is_named);
    let why = match (named.clone().find(can_wait), named.clone().next()) {
        (Some(edge), _) => {
            let [_, target] = catalog.type_names(&edge.target_type_id);
            // Without `recordType`, the record may be of any of the types that have such an edge.
            let resolves_empty = named.filter(can_wait).any(|other| other.resolves_empty);
            return Ok(Edge { name: name(edge), target, resolves_empty });
        }
        (None, Some(edge)) if edge.listenable && name(edge) != request.edge => {
            format!("module `{module}` calls the edge `{asked}` `{}`; use that name", name(edge))
        }
        (None, Some(edge)) if edge.listenable => format!(
            "module `{module}` does not list `awaitKeys`, so `{asked}` cannot be awaited; use a listen"
        ),
        (None, Some(edge)) if edge.awaitable => format!(
            "the edge `{asked}` is not `watchable`: module `{module}` would never wake the await; poll with `getRelated`"
        ),
        (None, Some(_)) => {
            format!(
                "module `{module}` does not call the edge `{asked}` `awaitable` or `listenable`"
            )
        }
        (None, None) => {
            let usable = edges.iter().copied().filter(|edge| can_wait(edge) || edge.listenable);
            let names: Vec<_> = usable.map(name).collect();
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            format!("module `{module}` has no awaitable edge `{asked}`; {}", hint(asked, &names))
        }
    };
    Err(EventError::NotAwaitable(why))
}

pub async fn resolve(
    caller: &Caller,
    request: &AwaitRequest,
    edge: &Edge,
) -> Result<Resolution, CallError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Answer {
        status: String,
        correlation_key: Option<String>,
        landings: Option<Vec<Box<RawValue>>>,
    }

    let params = params([
        ("recordId", Some(&json::raw(&request.record_id))),
        ("edge", Some(&json::raw(&edge.name))),
        ("headData", request.head_data.as_deref()),
    ]);
    let answer: Answer = caller.ask("resolveAwait", &params).await?;
    let landings = match answer.status.as_str() {
        "landed" => answer.landings.unwrap_or_default(),
        "empty" if edge.resolves_empty => return Ok(Resolution::Empty),
        "empty" => {
            let problem =
                format!("`empty`, on the edge `{}`, which does not say `resolvesEmpty`", edge.name);
            return Err(caller.invalid_result("resolveAwait", problem));
        }
        _ => Vec::new(),
    };
    let pending =
        || Resolution::Pending(stored::name_for([answer.correlation_key.unwrap_or_default()]));
    let landing = first_match(caller, request, &edge.target, landings).await?;
    Ok(landing.map_or_else(pending, Resolution::Landed))
}

/// The first of `landings` that has the fields of the await's `where`.
pub async fn first_match(
    caller: &Caller,
    request: &AwaitRequest,
    target: &str,
    landings: Vec<Box<RawValue>>,
) -> Result<Option<Box<RawValue>>, CallError> {
    let invalid = |error: serde_json::Error| CallError::new(code::BAD_REQUEST, error.to_string());
    let wanted = wanted(request).map_err(invalid)?;
    'landings: for raw in landings {
        let landing = Landing { raw: &raw, target: Some(target) };
        for (field, wanted) in &wanted {
            if landing.is_unknown(field) || !same_json(&landing.read(caller, field).await?, wanted)
            {
                continue 'landings;
            }
        }
        let too_deep = |why| caller.invalid_result("resolveAwait", format!("a landing {why}"));
        readable::check_depth(&raw).map_err(too_deep)?;
        return Ok(Some(raw));
    }
    Ok(None)
}

/// The fields that a landing must have, and their values.
pub fn wanted(request: &AwaitRequest) -> serde_json::Result<BTreeMap<String, &RawValue>> {
    request.filter.as_deref().map_or(Ok(BTreeMap::new()), BTreeMap::deserialize)
}
