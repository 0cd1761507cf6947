//! The methods that match and change records.

use lf_kit::methods::{
    Association, Candidates, CreateRecord, DeleteRecord, Deleted, Fields, ParentLink, Record,
    ResolveEntity, UpdateRecord, Updated, match_groups,
};
use lf_kit::{Ctx, Error, Result};

use crate::arrivals::{push_created, push_gone};
use crate::decks;
use crate::events::{announce, new_event_key, wake_thread};
use crate::records::{Collection, Records};
use crate::schema::{ADAPTER_TYPE, COMMENTS, Id, Type};

pub(crate) async fn candidates(_: Ctx, records: Records, p: ResolveEntity) -> Result<Candidates> {
    let kind = Type::require(&p.record_type)?;
    let groups = match_groups(&p.constraints)
        .map_err(|problem| Error::bad_request("constraints", problem))?;
    // A field that is missing or null never matches.
    let agrees = |stored: &Fields, field: &String| {
        p.record.get(field).is_some_and(|own| !own.is_null() && stored.get(field) == Some(own))
    };
    let mut found = records.all(Collection::All(kind)).await?;
    found.retain(|(_, stored)| groups.iter().any(|all| all.iter().all(|key| agrees(stored, key))));
    Ok(Candidates { candidates: found.into_iter().map(|(id, data)| record(id, data)).collect() })
}

pub(crate) async fn create(ctx: Ctx, records: Records, mut p: CreateRecord) -> Result<Record> {
    let kind = Type::require(&p.record_type)?;
    let company = match kind {
        Type::Company => None,
        Type::Comment => Some(parent(&records, &p.parent_links).await?),
    };
    kind.check(&p.fields)?;
    decks::save(&ctx, &mut p.fields).await?;
    let id = records.create(kind, &p.fields, company).await?;
    if let Some(company) = company {
        wake_thread(&ctx, company).await;
    }
    announce(&ctx, id, p.fields.clone(), &new_event_key()).await;
    push_created(&ctx, id, company, p.fields.clone()).await;
    let association = match (company, &*p.parent_links) {
        (Some(_), _) => Some(Association::Made),
        (None, []) => None,
        (None, _) => Some(Association::Unsupported),
    };
    Ok(Record { association, ..record(id, p.fields) })
}

pub(crate) async fn update(ctx: Ctx, records: Records, mut p: UpdateRecord) -> Result<Updated> {
    let found = records.find(Type::require(&p.record_type)?, &p.external_id).await?;
    let Some((id, mut merged)) = found else { return Ok(Updated::NotFound) };
    // Validate before the deck is fetched, so that a refusal leaves no file behind.
    merged.extend(p.fields.clone());
    id.kind.check(&merged)?;
    decks::save(&ctx, &mut p.fields).await?;
    let Some(stored) = records.update(id, &p.fields).await? else {
        decks::discard(&p.fields);
        return Ok(Updated::NotFound);
    };
    // A comment stays with the company that it was made on.
    let is_own = |id: &str| stored.company().is_some_and(|company| company.to_string() == id);
    let association = match &*p.parent_links {
        [] => Association::None,
        [link] if is_thread(link) && is_own(&link.external_id) => Association::Already,
        _ => Association::Unsupported,
    };
    Ok(Updated::Record(Record { association: Some(association), ..record(id, stored.fields) }))
}

/// Deleting a missing record succeeds, so that a deletion can be repeated.
pub(crate) async fn delete(ctx: Ctx, records: Records, p: DeleteRecord) -> Result<Deleted> {
    if let Some(id) = Id::parse(Type::require(&p.record_type)?, &p.external_id) {
        records.delete(id).await?;
        if id.kind == Type::Company {
            wake_thread(&ctx, id).await;
            push_gone(&ctx, id).await;
        }
    }
    Ok(Deleted::default())
}

/// The company that a new comment belongs to.
async fn parent(records: &Records, links: &[ParentLink]) -> Result<Id> {
    let link = links.first().filter(|link| links.len() == 1 && is_thread(link));
    let Some(ParentLink { external_id, .. }) = link else {
        let problem = format!("a Comment needs one parent: a Company, along {COMMENTS}");
        return Err(Error::bad_request("parentLinks", problem));
    };
    let problem = || format!("no company {external_id:?}");
    let found = records.find(Type::Company, external_id).await?.map(|(id, _)| id);
    found.ok_or_else(|| Error::bad_request("parentLinks[0].externalId", problem()))
}

fn is_thread(link: &ParentLink) -> bool {
    link.record_type == Type::Company.name() && link.edge_name == COMMENTS
}

fn record(id: Id, data: Fields) -> Record {
    Record {
        adapter_type: ADAPTER_TYPE.into(),
        external_id: id.to_string(),
        record_type: id.kind.name().into(),
        data,
        ..Default::default()
    }
}
