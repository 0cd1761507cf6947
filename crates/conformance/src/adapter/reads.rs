//! Checks that read records, walk edges and await them.

use std::collections::HashSet;

use lf_base::json::{at, raw};
use lf_protocol::code;
use lf_protocol::methods::{
    AwaitKeys, AwaitStatus, FieldKind, Fields, GetFieldValue, GetRelated, Identity,
    IterateRelatedPage, Method, Position, Related, ResolveAwait, ResolveEntity,
};
use serde_json::{Value, json};

use super::catalog::{Adapter, edge_name};
use super::edges::is_unbounded;
use super::scratch::{Scratch, first_text_field};
use crate::client::{error_of, refused};
use crate::report::{CheckResult, ensure, skip, skip_if};
use crate::run::{Plan, random_name};

const MAX_PAGES: usize = 10_000;
/// How many records of a walk are kept for `files-declared`.
const MAX_SAMPLED_RECORDS: usize = 100;

pub async fn resolve_entity(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> CheckResult {
    let (descriptor, record) = match scratch.created() {
        Ok(created) => (created.descriptor, created.fields),
        Err(_) => {
            let mut writable = adapter.catalog.listed()?.iter().filter(|entry| entry.writable);
            let descriptor = writable.find_map(|entry| adapter.catalog.described(&entry.type_id));
            let Some(descriptor) = descriptor else { return skip("no type is writable") };
            let text = descriptor.fields.iter().find(|field| field.kind == FieldKind::String);
            let field = text.map(|field| (field.display_name.clone(), random_name().into()));
            (descriptor, field.into_iter().collect())
        }
    };
    let name = &descriptor.display_name;
    let rules = first_text_field(&record).map(|(field, _)| json!({ "all": [{ "field": field }] }));
    let constraints = Fields::from_iter([("any".into(), rules.into_iter().collect())]);
    let params =
        ResolveEntity { record_type: name.clone(), record, constraints, candidates: Vec::new() };
    let found = adapter.client.call(params).await?.candidates;
    for record in &found {
        let is_named = record.record_type.is_empty() || record.record_type == *name;
        ensure(is_named, format_args!("candidates of the type `{name}`"), raw(record))?;
    }
    Ok(format!("candidates for a `{name}`: {}", found.len()))
}

pub async fn field_value(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> CheckResult {
    let created = scratch.created()?;
    let field = first_text_field(&created.fields).or(created.fields.iter().next());
    let Some((name, written)) = field else { return skip("--scratch-fields has no field") };
    let params = |name: &str| GetFieldValue { position: created.position(), field_id: name.into() };
    let value = adapter.client.call(params(name)).await?;
    ensure(value == *written, format_args!("`{name}` to be {written}, as it was written"), &value)?;
    let (fields, mut others) = (&created.descriptor.fields, Fields::new());
    for field in fields.iter().filter(|field| field.kind != FieldKind::Reference) {
        // A field may be write-only, so an error is no fault.
        let value = adapter.client.try_call(params(&field.display_name)).await?;
        others.extend(value.map(|value| (field.display_name.clone(), value)));
    }
    adapter.seen.borrow_mut().push((created.descriptor.display_name.clone(), others));
    Ok(format!("`{name}` is {value}"))
}

/// The params that list the type `name` from the root.
///
/// Some modules know the root by its having no type. If only such a position makes `method` list
/// anything, that position is used, and the second value is a note for the report.
async fn from_root(
    adapter: &Adapter<'_>,
    method: &str,
    name: &str,
    limit: Option<u32>,
) -> CheckResult<(IterateRelatedPage, &'static str)> {
    let edge = adapter.catalog.entry(name).and_then(|entry| entry.collection_name.as_deref());
    let field_id = edge.unwrap_or(name).to_owned();
    let position = Position::root(adapter.manifest.adapter_type.clone().unwrap_or_default());
    let root = IterateRelatedPage { position, field_id, limit, ..Default::default() };
    let mut untyped = root.clone();
    untyped.position.record_type.clear();
    untyped.position.identity = Identity::Unstable { data: json!({}) };
    if !lists_any(adapter, method, &root).await? && lists_any(adapter, method, &untyped).await? {
        return Ok((untyped, "; the module must also take a root whose recordType is `meta`"));
    }
    Ok((root, ""))
}

async fn lists_any(
    adapter: &Adapter<'_>,
    method: &str,
    params: &IterateRelatedPage,
) -> CheckResult<bool> {
    let Ok(result) = adapter.client.send(method, params).await? else { return Ok(false) };
    Ok(at(at(&result, ["items"]).unwrap_or(&result), ["0"]).is_some())
}

/// Checks that each position has the type that the edge leads to.
fn check_positions(adapter: &Adapter<'_>, target: &str, items: &[Related]) -> CheckResult<()> {
    let Some(entry) = adapter.catalog.entry(target) else { return Ok(()) };
    let name = &entry.display_name;
    for Related { position, .. } in items {
        let expected = format_args!("positions with the recordType `{name}`");
        ensure(position.record_type == *name, expected, raw(position))?;
    }
    let records =
        items.iter().take(MAX_SAMPLED_RECORDS).filter_map(|item| item.position.data().as_object());
    adapter.seen.borrow_mut().extend(records.map(|data| (name.clone(), data.clone())));
    Ok(())
}

pub async fn related(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> CheckResult {
    let mut walked = Vec::new();
    if let Ok(created) = scratch.created() {
        // An edge that is not `bounded` may refuse to be listed without a filter.
        let edges = created.descriptor.references.iter();
        for edge in edges.filter(|edge| edge.readable && edge.bounded != Some(false)) {
            let (position, field_id) = (created.position(), edge_name(edge).to_owned());
            let params =
                GetRelated { position, field_id, direction: edge.direction, ..Default::default() };
            check_positions(adapter, &edge.target_type_id, &adapter.client.call(params).await?)?;
            walked.push(format!("`{}`", edge_name(edge)));
        }
    }
    if let Some(entry) = adapter.catalog.listed()?.iter().find(|entry| entry.readable) {
        let (IterateRelatedPage { position, field_id, limit, .. }, note) =
            from_root(adapter, GetRelated::NAME, &entry.display_name, Some(3)).await?;
        let walk = format!("`{field_id}` from the root{note}");
        let params = GetRelated { position, field_id, limit, ..Default::default() };
        // An error may only mean that the adapter lists the type in pages, or needs a filter.
        if let Ok(items) = adapter.client.try_call(params).await? {
            check_positions(adapter, &entry.type_id, &items)?;
            walked.push(walk);
        }
    }
    let advice = "needs a --scratch-type with an edge, or a type read from the root";
    skip_if(walked.is_empty(), advice)?;
    Ok(format!("walked {}", walked.join(", ")))
}

fn page(first: &IterateRelatedPage, cursor: Option<Value>) -> IterateRelatedPage {
    IterateRelatedPage { cursor, ..first.clone() }
}

pub async fn paging(adapter: &Adapter<'_>, scratch: &Scratch<'_>, plan: &Plan) -> CheckResult {
    adapter.needs(IterateRelatedPage::NAME)?;
    let created = scratch.created()?;
    let name = &created.descriptor.display_name;
    let is_endless = adapter.catalog.entry(name).is_some_and(is_unbounded);
    skip_if(is_endless, format_args!("`{name}` is not `bounded`, so its pages need not end"))?;
    let is_readable = adapter.catalog.entry(name).is_some_and(|entry| entry.readable);
    let (first, note) = from_root(adapter, IterateRelatedPage::NAME, name, None).await?;
    let (mut cursor, mut cursors, mut ids) = (None, HashSet::new(), HashSet::new());
    loop {
        let page = match adapter.client.try_call(page(&first, cursor.take())).await? {
            Ok(page) if !page.items.is_empty() || page.next_cursor.is_some() => page,
            _ if !is_readable && cursors.is_empty() => {
                return skip(format_args!("`{name}` is not readable from the root"));
            }
            page => page.map_err(|error| refused(IterateRelatedPage::NAME, &error))?,
        };
        check_positions(adapter, name, &page.items[..page.items.len().min(MAX_SAMPLED_RECORDS)])?;
        let next = page.next_cursor.as_ref();
        if let Some(next) = next {
            ensure(cursors.insert(next.to_string()), "a new cursor", format_args!("{next} again"))?;
        }
        for id in page.items.iter().filter_map(|item| item.position.record_id()) {
            ensure(ids.insert(id.to_owned()), "each record once", format_args!("`{id}` twice"))?;
        }
        let Some(next) = next else { break };
        ensure(cursors.len() < MAX_PAGES, format_args!("an end within {MAX_PAGES} pages"), "more")?;
        skip_if(plan.interrupt.initialized(), "interrupted")?;
        cursor = Some(next.clone());
    }
    let walk = format!("records: {}, pages: {}", ids.len(), cursors.len() + 1);
    for id in created.records.iter().map(|record| &record.external_id) {
        let came = format_args!("a walk without it ({walk})");
        ensure(ids.contains(id), format_args!("the scratch record `{id}` on a page"), came)?;
    }
    Ok(walk + note)
}

pub async fn foreign_cursor(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> CheckResult {
    adapter.needs(IterateRelatedPage::NAME)?;
    let name = &scratch.created()?.descriptor.display_name;
    let (root, _) = from_root(adapter, IterateRelatedPage::NAME, name, None).await?;
    let first = adapter.client.call(page(&root, None)).await;
    skip_if(first.ok().is_none_or(|page| page.items.is_empty()), "there is no first page")?;
    let params = page(&root, Some(random_name().into()));
    let outcome = adapter.client.send(IterateRelatedPage::NAME, &params).await?;
    let error = error_of(outcome, code::BAD_REQUEST)?;
    ensure(!error.retryable, "an error that is not retryable", raw(&error))?;
    Ok("a made-up cursor is refused with bad_request".into())
}

pub async fn resolve_await(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> CheckResult {
    if let Some(edge) = adapter.catalog.edges().find(|edge| edge.awaitable && !edge.listenable) {
        let (name, manifest) = (edge_name(edge), adapter.manifest);
        let expected = format!("`resolveAwait` among its methods, as `{name}` is awaitable");
        ensure(manifest.offers(ResolveAwait::NAME), expected, raw(&manifest.methods))?;
    }
    adapter.needs(ResolveAwait::NAME)?;
    let (created, mut found) = (scratch.created()?, Vec::new());
    // A host awaits a listenable edge by its arrivals, if the module gives keys for them.
    let has_keys = adapter.manifest.offers(AwaitKeys::NAME);
    let edges = created.descriptor.references.iter();
    for edge in edges.filter(|edge| edge.awaitable && !(edge.listenable && has_keys)) {
        let (record, name) = (&created.records[0], edge_name(edge));
        let (record_id, head_data) = (record.external_id.clone(), record.data.clone().into());
        let params = ResolveAwait { record_id, edge: name.into(), head_data };
        let key = |status| match status {
            AwaitStatus::Pending { correlation_key }
            | AwaitStatus::Landed { correlation_key, .. } => Some(correlation_key),
            _ => None,
        };
        let first = key(adapter.client.call(params.clone()).await?);
        let expected = format_args!("pending or landed, as `{name}` is not `resolvesEmpty`");
        ensure(first.is_some() || edge.resolves_empty, expected, "empty")?;
        ensure(first.as_deref() != Some(""), "a correlationKey", "an empty one")?;
        let second = key(adapter.client.call(params).await?);
        ensure(first == second, format!("the correlationKey {} again", raw(&first)), raw(&second))?;
        let state = first.map_or("empty".into(), |key| format!("keyed `{key}`"));
        found.push(format!("`{name}` is {state}"));
    }
    skip_if(found.is_empty(), "the scratch type has no awaitable edge")?;
    Ok(found.join(", "))
}

pub fn files_declared(adapter: &Adapter<'_>) -> CheckResult {
    let seen = adapter.seen.borrow();
    skip_if(seen.is_empty(), "no record was read; give --scratch-type and --scratch-fields")?;
    for (type_name, record) in seen.iter() {
        let Some(descriptor) = adapter.catalog.described(type_name) else { continue };
        let files = descriptor.fields.iter().filter(|field| field.kind == FieldKind::File);
        let declared = Vec::from_iter(files.flat_map(|file| [&file.display_name, &file.field_id]));
        for (key, value) in record.iter().filter(|(_, value)| holds_file(value)) {
            let expected = format!("no file ref at `{type_name}.{key}`, which is not of kind file");
            ensure(declared.contains(&key), expected, value)?;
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
