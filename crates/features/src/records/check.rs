//! Checks a write against `describe`.
//!
//! The check may refuse a wrong write, and must never fail a right one. So a module that cannot
//! describe a type in time gets its write unchecked, and a mistake counts only once the module has
//! been asked again, since its types may have changed while its description was cached.

use std::time::Duration;

use lf_api::writes::Write;
use lf_base::json::Object;
use lf_base::suggest::{hint, nearest};
use lf_call::dispatch::{refusal, unavailable};
use lf_call::path::{Caller, Options};
use lf_call::recording::NoteKind;
use lf_protocol::methods::{Describe, EdgesFrom, ListEntryPoints, Method, TypeDescriptor};
use lf_protocol::{CallError, code};
use lf_trace::Span;
use serde::Deserialize;
use tokio::time::timeout;

use super::mistakes::{self, MAX_MISTAKES, has_member, meant_edge, shown};
use crate::recorded;

/// How long a write waits for its module's description.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

/// What the module says of a type's name.
enum Lookup {
    Described(TypeDescriptor),
    Undescribed,
    /// The module has no such type. It has these.
    Unknown(Vec<String>),
}

#[derive(Default)]
struct Findings {
    mistakes: Vec<String>,
    /// These are mistakes only if the write creates a record.
    missing: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parent {
    record_type: String,
    edge_name: String,
}

/// A write that has passed as an update.
pub struct Checked<'a> {
    caller: Caller,
    write: &'a Write,
    is_incomplete: bool,
}

impl<'a> Checked<'a> {
    pub async fn new(caller: &Caller, write: &'a Write) -> Result<Self, CallError> {
        // These calls are the host's own, so a recording neither holds nor needs them.
        let options = caller.options.clone();
        let options = Options { is_internal: true, run: None, on_answer: None, ..options };
        let caller = caller.clone().with_options(options);
        let mut found = inspect_in_time(&caller, write).await;
        if !found.mistakes.is_empty() {
            found = inspect_in_time(&caller.clone().refreshing(), write).await;
        }
        refuse(&caller, ("write", write), found.mistakes)?;
        Ok(Self { caller, write, is_incomplete: !found.missing.is_empty() })
    }

    pub async fn may_create(self) -> Result<(), CallError> {
        let (caller, mut missing) = (self.caller.refreshing(), Vec::new());
        if self.is_incomplete {
            missing = inspect_in_time(&caller, self.write).await.missing;
        }
        refuse(&caller, ("create", self.write), missing)
    }
}

/// Checks a write that is to update a known record, and so needs no field that it leaves out.
pub async fn check_update(caller: &Caller, write: &Write) -> Result<(), CallError> {
    Checked::new(caller, write).await.map(drop)
}

/// A replay has no descriptions, so it refuses what was refused at this step of such a write.
fn refuse(caller: &Caller, step: (&str, &Write), found: Vec<String>) -> Result<(), CallError> {
    let mistakes = recorded::recall(caller, NoteKind::WriteRefusal, &step).unwrap_or(found);
    if mistakes.is_empty() {
        return Ok(());
    }
    recorded::note(caller, NoteKind::WriteRefusal, &step, &mistakes);
    Err(refusal(code::BAD_REQUEST, mistakes.join("\n")))
}

async fn inspect_in_time(caller: &Caller, write: &Write) -> Findings {
    if caller.module.spec().is_replay() {
        return Findings::default();
    }
    let found = timeout(DESCRIBE_TIMEOUT, inspect(caller, write)).await;
    found.ok().and_then(Result::ok).unwrap_or_default()
}

async fn inspect(caller: &Caller, write: &Write) -> Result<Findings, CallError> {
    let described = match look_up(caller, &write.record_type).await? {
        Lookup::Described(described) => described,
        Lookup::Undescribed => return Ok(Findings::default()),
        Lookup::Unknown(types) => {
            let mistake = no_such_type("recordType", &write.record_type, &types);
            return Ok(Findings { mistakes: vec![mistake], missing: Vec::new() });
        }
    };
    let fields = Object::deserialize(&*write.fields).unwrap_or_default();
    let mut mistakes = mistakes::in_fields(&described, &fields);
    let parents = write.parent_links.as_deref().and_then(|links| Vec::deserialize(links).ok());
    for (index, parent) in parents.iter().flatten().enumerate().take(MAX_MISTAKES) {
        let path = format!("parentLinks[{index}]");
        mistakes.extend(in_parent(caller, &path, parent, &described).await?);
    }
    Ok(Findings { mistakes, missing: mistakes::missing_fields(&described, &fields) })
}

/// A parent may belong to another module, so only a near miss of one of this module's links counts.
async fn in_parent(
    caller: &Caller,
    path: &str,
    Parent { record_type, edge_name }: &Parent,
    child: &TypeDescriptor,
) -> Result<Option<String>, CallError> {
    match look_up(caller, record_type).await? {
        Lookup::Described(parent) => {
            let is_known = has_member(&parent, edge_name) || has_member(child, edge_name);
            Ok(meant_edge(&parent, child, edge_name).filter(|_| !is_known).map(|meant| {
                let (parent, edge) = (&parent.display_name, shown(edge_name));
                format!("{path}.edgeName: `{parent}` has no edge `{edge}`; did you mean `{meant}`?")
            }))
        }
        Lookup::Unknown(types) => {
            let Some(meant) = nearest(record_type, types.iter().map(String::as_str)) else {
                return Ok(None);
            };
            let has_edge = matches!(look_up(caller, meant).await?,
                Lookup::Described(meant) if meant_edge(&meant, child, edge_name).is_some());
            Ok(has_edge.then(|| no_such_type(&format!("{path}.recordType"), record_type, &types)))
        }
        Lookup::Undescribed => Ok(None),
    }
}

fn no_such_type(path: &str, name: &str, types: &[String]) -> String {
    let types = Vec::from_iter(types.iter().map(String::as_str));
    format!("{path}: the module has no type `{}`; {}", shown(name), hint(name, &types))
}

/// Does not fall back on `edgesFrom`, whose answer may depend on the position that it is asked from.
async fn look_up(caller: &Caller, name: &str) -> Result<Lookup, CallError> {
    if let Some(described) = describe(caller, name).await? {
        return Ok(Lookup::Described(described));
    }
    let entries = caller.cached(&ListEntryPoints {}).await?;
    if let Some(entry) =
        entries.iter().find(|entry| entry.display_name == name || entry.type_id == name)
    {
        return Ok(describe(caller, &entry.type_id)
            .await?
            .map_or(Lookup::Undescribed, Lookup::Described));
    }
    // No description means no such type only in a flat system that describes the types it has.
    let is_nested = caller.module.manifest().is_some_and(|known| known.offers(EdgesFrom::NAME));
    match entries.first() {
        Some(entry) if !is_nested && describe(caller, &entry.type_id).await?.is_some() => {
            Ok(Lookup::Unknown(entries.into_iter().map(|entry| entry.display_name).collect()))
        }
        _ => Ok(Lookup::Undescribed),
    }
}

/// Runs on if the write stops waiting, so that a slow answer is cached for the next write.
async fn describe(caller: &Caller, name: &str) -> Result<Option<TypeDescriptor>, CallError> {
    let (caller, params) = (caller.clone(), Describe { type_id: name.into() });
    tokio::spawn(Span::current().scope(async move { caller.cached(&params).await }))
        .await
        .map_err(unavailable)?
}
