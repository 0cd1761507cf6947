//! The limiter's grants and releases. Each batch is one statement.

use std::collections::HashMap;

use lf_kit::protocol::slots::{Acquire, Bucket, Release};
use uuid::Uuid;

use crate::batcher::{Batched, column};
use crate::database::{Database, Params, micros};
use crate::failure::Result;

pub(super) const LEASE_MS: u64 = 10_000;
/// Starts the id of a permit that has no concurrency limit. Releasing one needs no statement.
pub(super) const UNHELD_PREFIX: &str = "free-";
/// Counts are capped, so that their running total cannot overflow.
const MAX_COUNT: u64 = u32::MAX as u64;

const ACQUIRE: &str = "SELECT * FROM acquire($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
const RELEASE: &str = "SELECT release_permits($1)";

pub(crate) enum Decision {
    Granted { permit: String },
    Denied { wait_micros: i64 },
}

/// Requests that are equal. The database decides them at the cost of one.
struct Kind<'a> {
    request: &'a Acquire,
    wanted: i64,
    /// Starts the id of each of their permits.
    permit_prefix: String,
}

impl<'a> Kind<'a> {
    fn of(request: &'a Acquire) -> Self {
        let holds = request.limits.iter().any(|limit| limit.concurrent.is_some());
        let prefix = if holds { "" } else { UNHELD_PREFIX };
        Self { request, wanted: 0, permit_prefix: format!("{prefix}{}-", Uuid::new_v4().simple()) }
    }
}

impl Batched for Acquire {
    type Answer = Decision;

    /// Each bucket takes a place in the server's table of locks.
    fn weight(&self) -> usize {
        self.limits.len()
    }

    async fn run(database: &Database, batch: &[Self]) -> Result<Vec<Decision>> {
        let (kinds, places) = sort_into_kinds(batch);
        let limits: Vec<&Bucket> = kinds.iter().flat_map(|kind| &kind.request.limits).collect();
        let count = |count: u64| count.min(MAX_COUNT).cast_signed();
        let params: &Params<'_> = &[
            &column(&kinds, |kind| &kind.request.key),
            &column(&kinds, |kind| count(kind.request.cost)),
            &column(&kinds, |kind| kind.wanted),
            &column(&kinds, |kind| &kind.permit_prefix),
            &column(&kinds, |kind| micros(kind.request.hold_ms)),
            &column(&kinds, |kind| kind.request.limits.len() as i64),
            &column(&limits, |limit| &limit.key),
            &column(&limits, |limit| limit.calls.map(count)),
            &column(&limits, |limit| limit.per_ms.map(micros)),
            &column(&limits, |limit| limit.concurrent.map(count)),
            &micros(LEASE_MS),
        ];
        let rows = database.query(ACQUIRE, params).await?;
        let decided = Vec::from_iter(kinds.iter().zip(rows));
        let decision = |(kind, number): (usize, i64)| {
            let (Kind { permit_prefix, .. }, row) = &decided[kind];
            Ok(match number <= row.try_get::<_, i64>(0)? {
                true => Decision::Granted { permit: format!("{permit_prefix}{number}") },
                false => Decision::Denied { wait_micros: row.try_get(1)? },
            })
        };
        places.into_iter().map(decision).collect()
    }
}

/// Also gives, for each request, the index of its kind and its number within that kind, from 1.
fn sort_into_kinds(batch: &[Acquire]) -> (Vec<Kind<'_>>, Vec<(usize, i64)>) {
    let (mut kinds, mut places) = (Vec::<Kind<'_>>::new(), Vec::new());
    let mut latest_of_caller = HashMap::<&str, usize>::new();
    for request in batch {
        let index = latest_of_caller.entry(&request.key).or_insert(kinds.len());
        if kinds.get(*index).is_none_or(|kind| kind.request != request) {
            *index = kinds.len();
            kinds.push(Kind::of(request));
        }
        kinds[*index].wanted += 1;
        places.push((*index, kinds[*index].wanted));
    }
    (kinds, places)
}

impl Batched for Release {
    type Answer = ();

    async fn run(database: &Database, batch: &[Self]) -> Result<Vec<()>> {
        database.query(RELEASE, &[&column(batch, |release| &release.permit)]).await?;
        Ok(vec![(); batch.len()])
    }
}
