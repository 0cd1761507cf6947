//! The methods that match and change records.

use lf_kit::methods::{
    Association, Candidates, CreateRecord, DeleteRecord, Deleted, Fields, ParentLink, Record,
    ResolveEntity, UpdateRecord, Updated, match_groups,
};
use lf_kit::{Error, Result};

use crate::decks;
use crate::events::{HostNotifier, new_event_key};
use crate::records::{Collection, Records};
use crate::schema::{ADAPTER_TYPE, COMMENTS, Id, Type};

pub(crate) async fn resolve_entity(records: Records, p: ResolveEntity) -> Result<Candidates> {
    let kind = Type::require(&p.record_type)?;
    let groups = match_groups(&p.constraints)
        .map_err(|problem| Error::bad_request("constraints", problem))?;
    // A field that is missing or null never matches.
    let agrees = |stored: &Fields, field: &String| {
        p.record
            .get(field)
            .is_some_and(|value| !value.is_null() && stored.get(field) == Some(value))
    };
    let mut found = records.all(Collection::All(kind)).await?;
    found.retain(|(_, stored)| {
        groups.iter().any(|all| all.iter().all(|field| agrees(stored, field)))
    });
    Ok(Candidates { candidates: found.into_iter().map(|(id, data)| record(id, data)).collect() })
}

pub(crate) async fn create(
    records: Records,
    host: HostNotifier,
    mut p: CreateRecord,
) -> Result<Record> {
    let kind = Type::require(&p.record_type)?;
    let company = match kind {
        Type::Company => None,
        Type::Comment => Some(parent(&records, &p.parent_links).await?),
    };
    kind.check(&p.fields)?;
    decks::save(&host.0, &mut p.fields).await?;
    let id = records.create(kind, &p.fields, company).await?;
    if let Some(company) = company {
        host.thread_changed(company).await;
    }
    host.created(id, p.fields.clone(), &new_event_key()).await;
    let association = match (company, &*p.parent_links) {
        (Some(_), _) => Some(Association::Made),
        (None, []) => None,
        (None, _) => Some(Association::Unsupported),
    };
    Ok(Record { association, ..record(id, p.fields) })
}

pub(crate) async fn update(
    records: Records,
    host: HostNotifier,
    mut p: UpdateRecord,
) -> Result<Updated> {
    let found = records.find(Type::require(&p.record_type)?, &p.external_id).await?;
    let Some((id, mut merged)) = found else { return Ok(Updated::NotFound) };
    // Validate before the deck is fetched, so that a refusal leaves no file behind.
    merged.extend(p.fields.clone());
    id.kind.check(&merged)?;
    decks::save(&host.0, &mut p.fields).await?;
    let Some(stored) = records.update(id, &p.fields).await? else {
        decks::discard(&p.fields);
        return Ok(Updated::NotFound);
    };
    // A comment stays with the company that it was made on.
    let association = match &*p.parent_links {
        [] => Association::None,
        [link] if company(link).is_some_and(|id| stored.company() == Some(id)) => {
            Association::Already
        }
        _ => Association::Unsupported,
    };
    Ok(Updated::Record(Record { association: Some(association), ..record(id, stored.fields) }))
}

/// Deleting a missing record succeeds, so that a deletion can be repeated.
pub(crate) async fn delete(
    records: Records,
    host: HostNotifier,
    p: DeleteRecord,
) -> Result<Deleted> {
    if let Some(id) = Id::parse(Type::require(&p.record_type)?, &p.external_id) {
        records.delete(id).await?;
        if id.kind == Type::Company {
            host.thread_changed(id).await;
        }
    }
    Ok(Deleted::default())
}

/// The company that a new comment belongs to.
async fn parent(records: &Records, links: &[ParentLink]) -> Result<Id> {
    let link = match links {
        [link] if is_thread(link) => link,
        _ => {
            let problem = format!("a Comment needs one parent: a Company, along {COMMENTS}");
            return Err(Error::bad_request("parentLinks", problem));
        }
    };
    let found = records.find(Type::Company, &link.external_id).await?;
    found.map(|(id, _)| id).ok_or_else(|| {
        Error::bad_request(
            "parentLinks[0].externalId",
            format!("no company {:?}", link.external_id),
        )
    })
}

fn is_thread(link: &ParentLink) -> bool {
    link.record_type == Type::Company.name() && link.edge_name == COMMENTS
}

fn company(link: &ParentLink) -> Option<Id> {
    Id::parse(Type::Company, &link.external_id).filter(|_| is_thread(link))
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
