//! The CRM's arrivals: those that it pushes, those that it is polled for, and the keys of awaits.

use lf_kit::methods::{Arrival, AwaitKeys, Fields, HeadKey, Landing, PollEdge, Polled};
use lf_kit::{Ctx, Error, Result};
use serde::{Deserialize, Serialize};

use crate::records::Records;
use crate::schema::{Id, MENTIONS, THREAD, Type};

/// The edges of a company that are awaited through arrivals. Their key is the company's id.
const KEYED_EDGES: [&str; 2] = [THREAD, MENTIONS];

/// How many new comments one poll reads.
const POLL_SIZE: u64 = 100;

/// An instant in the past asks for the next poll as soon as the host allows.
const AT_ONCE: &str = "1970-01-01T00:00:00Z";

/// A record that has arrived on `edge`, of the company `key` or else of the root.
pub(crate) fn arrival(
    edge: &str,
    key: Option<String>,
    kind: Type,
    id: String,
    fields: Fields,
) -> Arrival {
    let record_type = kind.name().into();
    let landing = Landing { record_id: id.clone(), record_type, fields, ..Landing::default() };
    Arrival { edge: edge.into(), key, identity: id, landing: Some(landing), ..Arrival::default() }
}

/// Pushes a new company along its root edge, or a new comment along its company's thread.
pub(crate) async fn push_created(ctx: &Ctx, id: Id, company: Option<Id>, fields: Fields) {
    let edge = company.map_or(id.kind.name(), |_| THREAD);
    let key = company.map(|company| company.to_string());
    push(ctx, id, &[arrival(edge, key, id.kind, id.to_string(), fields)]).await;
}

/// Ends the awaits on the edges of a company that has been deleted.
pub(crate) async fn push_gone(ctx: &Ctx, company: Id) {
    let gone = |edge: &str| Arrival {
        edge: edge.into(),
        key: Some(company.to_string()),
        gone: true,
        ..Arrival::default()
    };
    push(ctx, company, &KEYED_EDGES.map(gone)).await;
}

/// A failure is only logged: the write has committed, and a caller who saw it fail would repeat it.
async fn push(ctx: &Ctx, id: Id, arrivals: &[Arrival]) {
    if ctx.has_host()
        && let Err(error) = ctx.arrive(arrivals, None).await
    {
        ctx.log(format_args!("the change to {id} is stored, but was not reported: {error}"));
    }
}

#[derive(Deserialize, Serialize)]
struct Cursor {
    /// The number of the last comment that a poll has looked for.
    last: u64,
    /// The numbers that the last poll did not find. A number is given out before its comment is
    /// stored, so the next poll looks for them once more.
    missing: Vec<u64>,
}

/// Reports the comments that have been made on any company since the cursor.
pub(crate) async fn poll(_: Ctx, records: Records, p: PollEdge) -> Result<Polled> {
    let kind = Type::Comment;
    if p.edge != kind.name() {
        return Err(Error::bad_request("edge", format!("only {} is polled", kind.name())));
    }
    let newest = records.last_number(kind).await?;
    let bad_cursor = |_| Error::bad_request("cursor", "not from this edge; poll without one");
    let cursor = p.cursor.map(Cursor::deserialize).transpose().map_err(bad_cursor)?;
    let Cursor { last, missing } = cursor.unwrap_or(Cursor { last: newest, missing: Vec::new() });
    let last = last.min(newest);
    let next = newest.min(last + POLL_SIZE);
    let fresh = last + 1..=next;

    let ids = missing.into_iter().chain(fresh.clone()).map(|number| Id { kind, number });
    let found = records.load(ids.collect()).await?;
    let missing = fresh.filter(|number| found.iter().all(|(id, _)| id.number != *number)).collect();
    let arrived = |(id, fields): (Id, _)| arrival(&p.edge, None, kind, id.to_string(), fields);
    Ok(Polled {
        arrivals: found.into_iter().map(arrived).collect(),
        cursor: Some(serde_json::to_value(Cursor { last: next, missing })?),
        poll_again_at: (next < newest).then(|| AT_ONCE.into()),
    })
}

pub(crate) async fn await_keys(_: Ctx, records: Records, p: AwaitKeys) -> Result<Vec<HeadKey>> {
    if !KEYED_EDGES.contains(&&*p.edge) {
        return Err(Error::bad_request("edge", format!("only {THREAD} and {MENTIONS} have keys")));
    }
    let mut keys = Vec::with_capacity(p.heads.len());
    for head in p.heads {
        let company = records.find(Type::Company, &head.record_id).await?;
        keys.push(HeadKey { gone: company.is_none(), key: company.map(|(id, _)| id.to_string()) });
    }
    Ok(keys)
}
