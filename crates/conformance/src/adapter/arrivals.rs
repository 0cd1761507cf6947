//! The checks of `poll` by edge and of `awaitKeys`.

use std::collections::HashSet;

use lf_base::json::raw;
use lf_protocol::methods::{AwaitKeys, EdgeDelivery, Head, HeadKey, Method, PollEdge, Record};

use super::catalog::Adapter;
use super::edges::{Edge, check_arrivals, listenable};
use super::scratch::Scratch;
use crate::client::{read, refused};
use crate::report::{CheckResult, ensure, fail, skip_if};

/// Polls each polled edge twice: with no cursor, and then with the one that came back.
pub async fn poll(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> CheckResult {
    let mut edges = listenable(adapter);
    edges.retain(|edge| edge.delivery == Some(&EdgeDelivery::Polled));
    skip_if(edges.is_empty(), "no edge is polled")?;
    adapter.needs(PollEdge::NAME)?;
    let mut polled = Vec::new();
    for edge in &edges {
        let checked = poll_twice(adapter, edge, scratch.id_of_type(edge.owner)).await;
        let count = checked.map_err(|error| error.with_clause(&format!("on `{}`", edge.name)))?;
        polled.extend(count.map(|count| format!("arrivals on `{}`: {count}", edge.name)));
    }
    skip_if(polled.is_empty(), "each polled edge needs a filter, or a record of --scratch-type")?;
    Ok(polled.join(", "))
}

/// Returns `None` if the edge is refused, and may need a scope or a filter that the check lacks.
async fn poll_twice(
    adapter: &Adapter<'_>,
    edge: &Edge<'_>,
    scope: Option<String>,
) -> CheckResult<Option<usize>> {
    let may_refuse = edge.is_unbounded || (edge.owner.is_some() && scope.is_none());
    let mut params = PollEdge { edge: edge.name.into(), scope, ..PollEdge::default() };
    let mut count = 0;
    for is_first in [true, false] {
        let answer = match adapter.client.send(PollEdge::NAME, &params).await? {
            Ok(answer) => answer,
            Err(_) if is_first && may_refuse => return Ok(None),
            Err(error) if is_first => return Err(refused(PollEdge::NAME, &error)),
            Err(error) => {
                return Err(refused(PollEdge::NAME, &error).with_clause("with its own cursor"));
            }
        };
        count += check_arrivals(adapter, &answer)?;
        let polled = read::<PollEdge>(&answer)?;
        instant("pollAgainAt", polled.poll_again_at.as_deref())?;
        params.cursor = polled.cursor;
    }
    Ok(Some(count))
}

pub fn instant(key: &str, text: Option<&str>) -> CheckResult<Option<jiff::Timestamp>> {
    let expected = format!("`{key}` to be an instant, such as 2026-12-01T09:30:00Z");
    text.map(str::parse).transpose().or_else(|_| fail(expected, raw(&text)))
}

pub async fn await_keys(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> CheckResult {
    adapter.needs(AwaitKeys::NAME)?;
    let (created, mut edges) = (scratch.created()?, listenable(adapter));
    edges.retain(|edge| edge.owner == Some(&created.descriptor.type_id));
    skip_if(edges.is_empty(), "the scratch type has no listenable edge")?;
    let head = |record: &Record| Head {
        record_id: record.external_id.clone(),
        head_data: Some(record.data.clone().into()),
        record_type: Some(created.descriptor.display_name.clone()),
    };
    let mut found = Vec::new();
    for Edge { name, .. } in edges {
        let ask = |heads| adapter.client.call(AwaitKeys { edge: name.into(), heads });
        let keys = ask(created.records.iter().map(head).collect()).await?;
        let count = created.records.len();
        let is_live = |HeadKey { key, gone }: &HeadKey| !gone && key.as_deref() > Some("");
        let distinct = HashSet::<_>::from_iter(keys.iter().map(|head| &head.key)).len();
        let expected = format!("a key of its own for each of {count} records, on `{name}`");
        let holds = keys.len() == count && distinct == count && keys.iter().all(is_live);
        ensure(holds, expected, raw(&keys))?;
        let reversed = ask(created.records.iter().rev().map(head).collect()).await?;
        let expected = format!("the keys {} again, in the order of the heads", raw(&keys));
        ensure(reversed.iter().eq(keys.iter().rev()), expected, raw(&reversed))?;
        found.push(format!("`{name}` is keyed {}", raw(&keys[0].key)));
    }
    Ok(found.join(", "))
}
