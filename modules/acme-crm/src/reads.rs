//! The methods that read records, follow edges and resolve awaits.

use lf_kit::methods::{
    AwaitStatus, Direction, Fields, GetFieldValue, GetRelated, IterateRelatedPage, Landing, Page,
    Position, ReadRecord, Related, ResolveAwait,
};
use lf_kit::{Ctx, Error, Result};
use serde_json::Value;

use crate::events::thread_key;
use crate::records::{Collection, Records};
use crate::schema::{ADAPTER_TYPE, COMMENTS, Id, THREAD, Type};

/// Small enough that three records show whether a caller follows cursors.
const PAGE_SIZE: usize = 2;

pub(crate) async fn record(_: Ctx, records: Records, p: ReadRecord) -> Result<Option<Fields>> {
    let found = records.find(Type::require(&p.record_type)?, &p.external_id).await?;
    let Some((_, mut fields)) = found else { return Ok(None) };
    fields.retain(|name, _| p.field_ids.as_ref().is_none_or(|wanted| wanted.contains(name)));
    Ok(Some(fields))
}

pub(crate) async fn field_value(_: Ctx, records: Records, p: GetFieldValue) -> Result<Value> {
    if let Some(value) = p.position.data().get(&p.field_id) {
        return Ok(value.clone());
    }
    // A position may have no type, but a record's id includes its type.
    let id = Type::ALL.into_iter().find_map(|kind| Id::parse(kind, p.position.record_id()?));
    let found = records.load(id.into_iter().collect()).await?.pop();
    Ok(found.and_then(|(_, mut fields)| fields.remove(&p.field_id)).unwrap_or_default())
}

pub(crate) async fn related(_: Ctx, records: Records, p: GetRelated) -> Result<Vec<Related>> {
    let collection = collection_for(&p.position, &p.field_id, p.direction);
    let Some(collection) = collection else { return Ok(Vec::new()) };
    Ok(positions(records.all(collection).await?))
}

/// A cursor names the last record of its page, so writes between pages skip and repeat nothing.
pub(crate) async fn page(_: Ctx, records: Records, p: IterateRelatedPage) -> Result<Page> {
    let bad_cursor = || Error::bad_request("cursor", "not from this walk; start again without one");
    let Some(collection) = collection_for(&p.position, &p.field_id, p.direction) else {
        return p.cursor.map_or(Ok(Page::default()), |_| Err(bad_cursor()));
    };
    // The prefix ties a cursor to the collection that it pages through.
    let prefix = match collection {
        Collection::All(_) => "after/".into(),
        Collection::Thread(company) => format!("after/{company}/"),
    };
    let read =
        |cursor: Value| Id::parse(collection.kind(), cursor.as_str()?.strip_prefix(&prefix)?);
    let after = p.cursor.map(|cursor| read(cursor).ok_or_else(bad_cursor)).transpose()?;
    if let Some(id) = after
        && !records.was_allocated(id).await?
    {
        return Err(bad_cursor());
    }
    let mut ids = records.ids(collection, after, PAGE_SIZE + 1).await?;
    let more = ids.len() > PAGE_SIZE;
    ids.truncate(PAGE_SIZE);
    let next_cursor = ids.last().filter(|_| more).map(|id| format!("{prefix}{id}").into());
    Ok(Page { items: positions(records.load(ids).await?), next_cursor })
}

pub(crate) async fn awaited(_: Ctx, records: Records, p: ResolveAwait) -> Result<AwaitStatus> {
    if p.edge != COMMENTS {
        return Err(Error::bad_request("edge", format!("only {COMMENTS} is resolved here")));
    }
    let Some((company, _)) = records.find(Type::Company, &p.record_id).await? else {
        return Ok(AwaitStatus::Empty);
    };
    let landing = |(id, fields): (Id, Fields)| Landing {
        record_id: id.to_string(),
        record_type: id.kind.name().into(),
        fields,
        ..Landing::default()
    };
    let comments = records.all(Collection::Thread(company)).await?;
    let landings: Vec<_> = comments.into_iter().map(landing).collect();
    let correlation_key = thread_key(&company.to_string());
    Ok(if landings.is_empty() {
        AwaitStatus::Pending { correlation_key }
    } else {
        AwaitStatus::Landed { correlation_key, landings }
    })
}

/// The records that an edge leads to. Only the root has the edge `Company`, so that edge's
/// position is not checked.
fn collection_for(from: &Position, edge: &str, direction: Direction) -> Option<Collection> {
    match (direction, edge) {
        (Direction::Outgoing, COMMENTS | THREAD) => {
            Id::parse(Type::Company, from.record_id()?).map(Collection::Thread)
        }
        (Direction::Outgoing, "Company") => Some(Collection::All(Type::Company)),
        _ => None,
    }
}

fn positions(records: Vec<(Id, Fields)>) -> Vec<Related> {
    let position =
        |id: Id, data| Position::stable(ADAPTER_TYPE, id.kind.name(), id.to_string(), data);
    records.into_iter().map(|(id, data)| position(id, data).into()).collect()
}
