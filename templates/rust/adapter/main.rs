//! An adapter with one record type, kept in `ctx.kv`. Put calls to your own system in its place.

#[cfg(test)]
mod tests;

use std::process::ExitCode;

use lf_kit::methods::*;
use lf_kit::{Ctx, Entry, Error, Module, Result};
use serde_json::Value;

const ADAPTER: &str = "my_module";
const TYPE: &str = "Note";
const FIELDS: [&str; 2] = ["Title", "Body"];
const PREFIX: &str = "note/";

fn main() -> ExitCode {
    module().run()
}

fn module() -> Module {
    Module::adapter(ADAPTER)
        .on(list_entry_points)
        .on(describe)
        .on(resolve_entity)
        .on(create_record)
        .on(update_record)
        .on(delete_record)
        .on(read_record)
        .on(get_field_value)
        .on(get_related)
}

async fn list_entry_points(_: Ctx, _: ListEntryPoints) -> Result<Vec<EntryPoint>> {
    Ok(vec![EntryPoint {
        type_id: TYPE.into(),
        display_name: TYPE.into(),
        readable: true,
        writable: true,
        ..Default::default()
    }])
}

async fn describe(_: Ctx, p: Describe) -> Result<Option<TypeDescriptor>> {
    let field = |name: &str| FieldDescriptor {
        field_id: name.into(),
        display_name: name.into(),
        kind: FieldKind::String,
        writable: true,
        ..Default::default()
    };
    Ok((p.type_id == TYPE).then(|| TypeDescriptor {
        type_id: TYPE.into(),
        display_name: TYPE.into(),
        fields: FIELDS.map(field).into(),
        deletable: true,
        ..Default::default()
    }))
}

/// Nothing ever matches, so every write creates a record.
async fn resolve_entity(_: Ctx, _: ResolveEntity) -> Result<Candidates> {
    Ok(Candidates::default())
}

async fn create_record(ctx: Ctx, p: CreateRecord) -> Result<Record> {
    check(&p.record_type, &p.fields)?;
    let id = ctx.kv().update("last-id", |last| last.unwrap_or(0_u64) + 1).await?.to_string();
    ctx.kv().set(&key(&id), &p.fields).await?;
    Ok(record(id, p.fields))
}

async fn update_record(ctx: Ctx, p: UpdateRecord) -> Result<Updated> {
    check(&p.record_type, &p.fields)?;
    let key = key(&p.external_id);
    // Retries if another call wrote in between.
    while let Some(old) = ctx.kv().get::<Fields>(&key).await? {
        let data: Fields = old.clone().into_iter().chain(p.fields.clone()).collect();
        if ctx.kv().compare_and_set(&key, Some(&old), &data).await? {
            return Ok(Updated::Record(record(p.external_id, data)));
        }
    }
    Ok(Updated::NotFound)
}

async fn delete_record(ctx: Ctx, p: DeleteRecord) -> Result<Deleted> {
    check(&p.record_type, &Fields::new())?;
    ctx.kv().delete(&key(&p.external_id)).await?;
    Ok(Deleted::default())
}

async fn read_record(ctx: Ctx, p: ReadRecord) -> Result<Option<Fields>> {
    check(&p.record_type, &Fields::new())?;
    ctx.kv().get(&key(&p.external_id)).await
}

async fn get_field_value(ctx: Ctx, p: GetFieldValue) -> Result<Value> {
    let note: Value = match p.position.record_id() {
        Some(id) => ctx.kv().get(&key(id)).await?.unwrap_or_default(),
        None => p.position.data().clone(),
    };
    Ok(note[&p.field_id].clone())
}

/// The edge that has a type's name lists its records.
async fn get_related(ctx: Ctx, p: GetRelated) -> Result<Vec<Related>> {
    let notes = if p.field_id == TYPE { ctx.kv().list(PREFIX).await? } else { Vec::new() };
    let related = |Entry::<Value> { key, value }| {
        Position::stable(ADAPTER, TYPE, &key[PREFIX.len()..], value).into()
    };
    Ok(notes.into_iter().map(related).collect())
}

fn key(id: &str) -> String {
    format!("{PREFIX}{id}")
}

fn record(external_id: String, data: Fields) -> Record {
    Record { adapter_type: ADAPTER.into(), external_id, data, ..Default::default() }
}

fn check(record_type: &str, fields: &Fields) -> Result<()> {
    if record_type != TYPE {
        return Err(Error::bad_request("recordType", format!("expected {TYPE}")));
    }
    for (name, value) in fields {
        let path = format!("fields.{name}");
        if !FIELDS.contains(&name.as_str()) {
            let problem = format!("no such field; use {}", FIELDS.join(", "));
            return Err(Error::bad_request(path, problem));
        }
        if !value.is_string() && !value.is_null() {
            return Err(Error::bad_request(path, "expected a string"));
        }
    }
    Ok(())
}
