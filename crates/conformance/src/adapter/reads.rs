//! Reading records, walking edges and waiting on them.

use std::collections::HashSet;

use lf_protocol::methods::{
    AwaitStatus, FieldKind, Fields, GetFieldValue, GetRelated, Identity, IterateRelatedPage,
    Method, Position, Related, ResolveAwait, ResolveEntity,
};
use lf_protocol::{Request, code};
use serde_json::{Value, json};

use super::Adapter;
use super::catalog::edge_name;
use super::scratch::{Scratch, marked};
use crate::report::{Checked, Miss, ensure};
use crate::wire::{error_of, raw, refused};
use crate::{Plan, made_up};

const MAX_PAGES: usize = 10_000;
/// How many records of a walk are kept for `files-declared`.
const SAMPLE: usize = 100;

pub async fn resolve_entity(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> Checked {
    let (descriptor, record) = match scratch.made() {
        Ok(made) => (made.descriptor, made.fields),
        Err(_) => {
            let mut writable = adapter.catalog.listed()?.iter().filter(|it| it.writable);
            let descriptor = writable.find_map(|it| adapter.catalog.described(&it.type_id));
            let descriptor = descriptor.ok_or_else(|| Miss::skip("no type is writable"))?;
            let text = descriptor.fields.iter().find(|it| it.kind == FieldKind::String);
            (
                descriptor,
                text.map(|it| (it.display_name.clone(), made_up().into())).into_iter().collect(),
            )
        }
    };
    let name = &descriptor.display_name;
    let rules = marked(&record).map(|(field, _)| json!({ "all": [{ "field": field }] }));
    let constraints = Fields::from_iter([("any".into(), rules.into_iter().collect())]);
    let params =
        ResolveEntity { record_type: name.clone(), record, constraints, candidates: Vec::new() };
    let found = adapter.wire.ask(params).await?.candidates;
    for record in &found {
        let is_named = record.record_type.is_empty() || record.record_type == *name;
        ensure(is_named, format_args!("candidates of the type `{name}`"), raw(record))?;
    }
    Ok(format!("candidates for a `{name}`: {}", found.len()))
}

pub async fn field_value(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> Checked {
    let made = scratch.made()?;
    let field = marked(&made.fields).or(made.fields.iter().next());
    let (name, written) = field.ok_or_else(|| Miss::skip("--scratch-fields has no field"))?;
    let params = |name: &str| GetFieldValue { position: made.position(), field_id: name.into() };
    let value = adapter.wire.ask(params(name)).await?;
    ensure(value == *written, format_args!("`{name}` to be {written}, as it was written"), &value)?;
    let mut others = Fields::new();
    for field in made.descriptor.fields.iter().filter(|it| it.kind != FieldKind::Reference) {
        // A field may be write-only, so an error is no fault.
        let value = adapter.wire.attempt(params(&field.display_name)).await?;
        others.extend(value.map(|value| (field.display_name.clone(), value)));
    }
    adapter.seen.borrow_mut().push((made.descriptor.display_name.clone(), others));
    Ok(format!("`{name}` is {value}"))
}

/// The protocol gives the root no spelling, so this is a position of no type and no record.
fn root(adapter: &Adapter<'_>) -> Position {
    let adapter_type = adapter.manifest.adapter_type.clone().unwrap_or_default();
    Position {
        adapter_type,
        identity: Identity::Unstable { data: json!({}) },
        ..Default::default()
    }
}

/// Holds each position to the type that its walk leads to.
fn arrive(adapter: &Adapter<'_>, target: &str, items: &[Related]) -> Checked<()> {
    let Some(name) = adapter.catalog.entry(target).map(|it| &it.display_name) else {
        return Ok(());
    };
    for Related { position, .. } in items {
        let expected = format_args!("positions with the recordType `{name}`");
        ensure(position.record_type == *name, expected, raw(position))?;
    }
    let records = items.iter().take(SAMPLE).filter_map(|it| it.position.data().as_object());
    adapter.seen.borrow_mut().extend(records.map(|data| (name.clone(), data.clone())));
    Ok(())
}

pub async fn related(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> Checked {
    let mut walked = Vec::new();
    if let Ok(made) = scratch.made() {
        for edge in made.descriptor.references.iter().filter(|it| it.readable) {
            let (position, field_id) = (made.position(), edge_name(edge).to_owned());
            let params =
                GetRelated { position, field_id, direction: edge.direction, ..Default::default() };
            arrive(adapter, &edge.target_type_id, &adapter.wire.ask(params).await?)?;
            walked.push(format!("`{}`", edge_name(edge)));
        }
    }
    if let Some(entry) = adapter.catalog.listed()?.iter().find(|it| it.readable) {
        let (position, field_id) = (root(adapter), entry.display_name.clone());
        let params = GetRelated { position, field_id, limit: Some(3), ..Default::default() };
        // An error may mean only that the adapter spells the root in another way.
        if let Ok(items) = adapter.wire.attempt(params).await? {
            arrive(adapter, &entry.type_id, &items)?;
            walked.push(format!("`{}` from the root", entry.display_name));
        }
    }
    match walked.is_empty() {
        true => {
            Err(Miss::skip("needs a --scratch-type with an edge, or a type read from the root"))
        }
        false => Ok(format!("walked {}", walked.join(", "))),
    }
}

fn page(adapter: &Adapter<'_>, name: &str, cursor: Option<Value>) -> IterateRelatedPage {
    IterateRelatedPage {
        position: root(adapter),
        field_id: name.into(),
        cursor,
        ..Default::default()
    }
}

pub async fn paging(adapter: &Adapter<'_>, scratch: &Scratch<'_>, plan: &Plan) -> Checked {
    adapter.needs(IterateRelatedPage::NAME)?;
    let made = scratch.made()?;
    let name = &made.descriptor.display_name;
    let is_readable = adapter.catalog.entry(name).is_some_and(|it| it.readable);
    let (mut cursor, mut cursors, mut ids) = (None, HashSet::new(), HashSet::new());
    loop {
        let page = match adapter.wire.attempt(page(adapter, name, cursor.take())).await? {
            Ok(page) if !page.items.is_empty() || page.next_cursor.is_some() => page,
            _ if !is_readable && cursors.is_empty() => {
                return Err(Miss::skip(format_args!("`{name}` is not readable from the root")));
            }
            page => page.map_err(|error| refused(IterateRelatedPage::NAME, &error))?,
        };
        arrive(adapter, name, &page.items[..page.items.len().min(SAMPLE)])?;
        let next = page.next_cursor.as_ref();
        if let Some(next) = next {
            ensure(cursors.insert(next.to_string()), "a new cursor", format_args!("{next} again"))?;
        }
        for id in page.items.iter().filter_map(|it| it.position.record_id()) {
            ensure(ids.insert(id.to_owned()), "each record once", format_args!("`{id}` twice"))?;
        }
        let Some(next) = next else { break };
        ensure(cursors.len() < MAX_PAGES, format_args!("an end within {MAX_PAGES} pages"), "more")?;
        if plan.interrupt.initialized() {
            return Err(Miss::skip("interrupted"));
        }
        cursor = Some(next.clone());
    }
    let walk = format!("records: {}, pages: {}", ids.len(), cursors.len() + 1);
    for id in made.records.iter().map(|it| &it.external_id) {
        let came = format_args!("a walk without it ({walk})");
        ensure(ids.contains(id), format_args!("the scratch record `{id}` on a page"), came)?;
    }
    Ok(walk)
}

pub async fn foreign_cursor(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> Checked {
    adapter.needs(IterateRelatedPage::NAME)?;
    let name = &scratch.made()?.descriptor.display_name;
    let first = adapter.wire.ask(page(adapter, name, None)).await;
    if first.ok().is_none_or(|it| it.items.is_empty()) {
        return Err(Miss::skip("there is no first page"));
    }
    let params = raw(&page(adapter, name, Some(made_up().into())));
    let outcome = adapter.wire.send(Request::new(IterateRelatedPage::NAME, &params)).await?;
    let error = error_of(outcome, code::BAD_REQUEST)?;
    ensure(!error.retryable, "an error that is not retryable", raw(&error))?;
    Ok("a made-up cursor is refused with bad_request".into())
}

pub async fn resolve_await(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> Checked {
    let mut edges = adapter.catalog.types.iter().flat_map(|it| &it.references);
    if let Some(edge) = edges.find(|it| it.awaitable) {
        let expected =
            format!("`resolveAwait` among its methods, as `{}` is awaitable", edge_name(edge));
        ensure(
            adapter.manifest.offers(ResolveAwait::NAME),
            expected,
            raw(&adapter.manifest.methods),
        )?;
    }
    adapter.needs(ResolveAwait::NAME)?;
    let (made, mut found) = (scratch.made()?, Vec::new());
    for edge in made.descriptor.references.iter().filter(|it| it.awaitable) {
        let (record, name) = (&made.records[0], edge_name(edge));
        let (record_id, head_data) = (record.external_id.clone(), record.data.clone().into());
        let params = ResolveAwait { record_id, edge: name.into(), head_data };
        let key = |status| match status {
            AwaitStatus::Pending { correlation_key }
            | AwaitStatus::Landed { correlation_key, .. } => Some(correlation_key),
            _ => None,
        };
        let first = key(adapter.wire.ask(params.clone()).await?);
        let expected = format_args!("pending or landed, as `{name}` is not `resolvesEmpty`");
        ensure(first.is_some() || edge.resolves_empty, expected, "empty")?;
        ensure(first.as_deref() != Some(""), "a correlationKey", "an empty one")?;
        let second = key(adapter.wire.ask(params).await?);
        ensure(
            first == second,
            format_args!("the correlationKey {} again", raw(&first)),
            raw(&second),
        )?;
        found.push(format!(
            "`{name}` is {}",
            first.map_or("empty".into(), |it| format!("keyed `{it}`"))
        ));
    }
    match found.is_empty() {
        true => Err(Miss::skip("the scratch type has no awaitable edge")),
        false => Ok(found.join(", ")),
    }
}

pub fn files_declared(adapter: &Adapter<'_>) -> Checked {
    let seen = adapter.seen.borrow();
    if seen.is_empty() {
        return Err(Miss::skip("no record was read; give --scratch-type and --scratch-fields"));
    }
    for (type_name, record) in seen.iter() {
        let Some(descriptor) = adapter.catalog.described(type_name) else { continue };
        let files = || descriptor.fields.iter().filter(|it| it.kind == FieldKind::File);
        for (name, value) in record.iter().filter(|(_, value)| holds_file(value)) {
            let is_declared = files().any(|it| it.display_name == *name || it.field_id == *name);
            let expected =
                format_args!("no file ref at `{type_name}.{name}`, which is not of kind file");
            ensure(is_declared, expected, value)?;
        }
    }
    Ok("no file ref outside a field of kind file".into())
}

fn holds_file(value: &Value) -> bool {
    match value {
        Value::Object(object) => value["__brand"] == "FileRef" || object.values().any(holds_file),
        Value::Array(items) => items.iter().any(holds_file),
        _ => false,
    }
}
