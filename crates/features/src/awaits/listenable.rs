//! Serves an await on a listenable edge from arrivals, and from what is on the edge already.

use std::collections::HashSet;

use lf_api::awaits::AwaitRequest;
use lf_base::{clock, json};
use lf_call::dispatch::unavailable;
use lf_call::path::Caller;
use lf_protocol::methods::EdgeDelivery;
use lf_protocol::{CallError, Manifest, code};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::edge::{Resolution, first_match};
use super::kept::{self, Kept};
use super::record::ListenedEdge;
use crate::edges::{Catalog, ListenableEdge, await_key, position};
use crate::error::{EventError, Result};
use crate::listens::{Feed, Transport};
use crate::queues::{QueueName, Queues, stored};
use crate::shared::params;

const MAX_PAGES: usize = 10_000;

/// The edge that `request` names, if it is listenable and the module gives keys for it.
pub async fn find(
    caller: &Caller,
    manifest: &Manifest,
    catalog: &Catalog,
    request: &AwaitRequest,
) -> Result<Option<ListenedEdge>> {
    let named = catalog.listenable(&request.edge);
    let has_head = |edge: &&ListenableEdge| {
        let wanted = request.record_type.as_ref();
        edge.head.as_ref().is_some_and(|head| wanted.is_none_or(|name| head.contains(name)))
    };
    let fitting = Vec::from_iter(named.iter().filter(has_head));
    let edge = match fitting[..] {
        _ if !manifest.offers("awaitKeys") => return Ok(None),
        [] => return Ok(None),
        [edge] => edge,
        _ => {
            let heads = fitting.iter().filter_map(|edge| Some(&*edge.head.as_ref()?[1]));
            let (edge, heads) = (&request.edge, Vec::from_iter(heads).join("`, `"));
            let problem = format!("`{heads}` each have an edge `{edge}`; name one as `recordType`");
            return Err(EventError::BadRequest(problem));
        }
    };
    let transport = edge.transport(&caller.module, manifest);
    let transport = transport.map_err(|why| EventError::NotAwaitable(why.to_string()))?;
    let using = request.using.clone().filter(|_| !manifest.credentials.is_empty());
    let (name, scope) = (edge.name.clone(), scope(edge, transport, request)?);
    let head_type = edge.head.as_ref().map(|[_, name]| name.clone());
    let (since, data) = (clock::now(), request.head_data.as_deref());
    let key = await_key(caller, &name, &request.record_id, head_type.as_deref(), data).await;
    let key = key.map_err(EventError::Module)?;
    let others = named.iter().filter(|other| other.target != edge.target);
    Ok(Some(ListenedEdge {
        key: key.map(|key| kept::wake_key(using.as_deref(), &name, &key)),
        feed: Feed { using, edge: name, filter: None, scope },
        transport,
        head_type,
        target: edge.target[1].clone(),
        other_targets: others.flat_map(|other| other.target.clone()).collect(),
        is_listable: edge.is_listable,
        since,
    }))
}

/// The scope of the poll or the subscription that an await holds.
fn scope(
    edge: &ListenableEdge,
    transport: Transport,
    request: &AwaitRequest,
) -> Result<Option<String>> {
    match (&request.scope, &edge.scoped_by) {
        _ if transport == Transport::Push => Ok(None),
        (Some(given), _) => Ok(Some(given.clone())),
        _ if edge.delivery == Some(EdgeDelivery::Connection) => Ok(None),
        (None, None) => Ok(Some(request.record_id.clone())),
        (None, Some(earlier)) => Err(EventError::BadRequest(format!(
            "`{}` has a webhook for each record of `{earlier}`; give that record's id as `scope`",
            edge.name
        ))),
    }
}

/// Looks at the kept arrivals that came after `seen`, moves `seen` on, and then lists the edge.
pub async fn resolve(
    queues: &Queues,
    caller: &Caller,
    request: &AwaitRequest,
    edge: &ListenedEdge,
    seen: &mut u64,
) -> Result<Resolution, CallError> {
    let Some(key) = &edge.key else { return Ok(Resolution::Empty) };
    let queue = QueueName::Arrivals(request.module.clone());
    for item in queues.with_key(&queue, key, *seen).await.map_err(unavailable)? {
        match stored::read(&item.id, &item.body) {
            // `awaitKeys` has found the record since any earlier deletion.
            Ok(Kept { landing: None, .. }) if item.pushed_at >= edge.since => {
                return Ok(Resolution::Empty);
            }
            Ok(kept @ Kept { landing: Some(landing), .. })
                if kept.expiry(&item) >= edge.since
                    && kept
                        .record_type
                        .as_ref()
                        .is_none_or(|own| !edge.other_targets.contains(own)) =>
            {
                let landings = vec![landing.to_owned()];
                if let Some(landing) = first_match(caller, request, &edge.target, landings).await? {
                    return Ok(Resolution::Landed(landing));
                }
            }
            Ok(_) => {}
            Err(error) => tracing::error!("{queue}: {error}"),
        }
        *seen = item.seq;
    }
    let listed = match edge.is_listable {
        true => first_listed(caller, request, edge).await,
        false => Ok(None),
    };
    match listed {
        Ok(Some(landing)) => Ok(Resolution::Landed(landing)),
        Err(error) if error.code != code::METHOD_NOT_IMPLEMENTED => Err(error),
        _ => Ok(Resolution::Pending(key.clone())),
    }
}

/// The first of the records on the edge that matches the await.
async fn first_listed(
    caller: &Caller,
    request: &AwaitRequest,
    edge: &ListenedEdge,
) -> Result<Option<Box<RawValue>>, CallError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page {
        items: Vec<Box<RawValue>>,
        next_cursor: Option<Box<RawValue>>,
    }

    let manifest = caller.module.manifest().unwrap_or_default();
    let paged = ["iterateRelatedPage", "iterateRelated"].into_iter().find(|by| manifest.offers(by));
    let (head_type, id) = (edge.head_type.as_ref().map(json::raw), json::raw(&request.record_id));
    let head = position(caller, head_type.as_deref(), Some(&id), request.head_data.as_deref());
    let (mut cursor, mut cursors) = (None, HashSet::new());
    loop {
        let params = params([
            ("position", Some(&head)),
            ("fieldId", Some(&json::raw(&edge.feed.edge))),
            ("direction", Some(&json::raw("outgoing"))),
            ("cursor", cursor.as_deref()),
        ]);
        let page = match paged {
            Some(method) => caller.ask(method, &params).await?,
            None => Page { items: caller.ask("getRelated", &params).await?, next_cursor: None },
        };
        let landings = page.items.iter().map(|related| as_landing(related)).collect();
        let found = first_match(caller, request, &edge.target, landings).await?;
        let Some(next) = page.next_cursor.filter(|_| found.is_none()) else { return Ok(found) };
        if !cursors.insert(stored::name_for([next.get()])) || cursors.len() == MAX_PAGES {
            return Err(caller.invalid_result(paged.unwrap_or_default(), "its pages never end"));
        }
        cursor = Some(next);
    }
}

fn as_landing(related: &RawValue) -> Box<RawValue> {
    let identity = |key| json::at(related, ["position", "identity", key]);
    let fields = identity("data").filter(|data| data.get().starts_with('{'));
    params([
        ("recordId", identity("recordId")),
        ("recordType", json::at(related, ["position", "recordType"])),
        ("fields", Some(fields.unwrap_or(lf_protocol::empty_params()))),
    ])
}
