//! Pushes, wakes and swaps.

use std::collections::HashMap;

use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::queue::{Commit, Committed, Push};
use rusqlite::Connection;
use serde_json::value::RawValue;

use super::rows::{State, execute};
use super::{sizes, sql};
use crate::clock;
use crate::failure::Failure;
use crate::kv::{self, Keys};
use crate::operation::Operation;

impl Operation for Commit {
    type Output = Committed;

    fn validate(&self) -> Result<(), CallError> {
        self.check()
    }

    /// Every condition is tested before the first write, so a refusal leaves nothing to undo.
    fn apply(&self, connection: &Connection) -> Result<Committed, Failure> {
        for swap in &self.swaps {
            let held = Keys { connection, install: &swap.install }.get(&swap.key)?;
            if held.as_deref().map(RawValue::get) != swap.expected.as_deref() {
                return Ok(Committed::Conflict);
            }
        }
        if let Some(limit) = self.limit
            && !self.pushes.is_empty()
            && sizes::waiting(connection)? >= limit
        {
            return Ok(Committed::Full);
        }

        let added = push(connection, &self.pushes)?;
        for wake in &self.wakes {
            execute(connection, sql::WAKE, (&wake.queue, &wake.key))?;
        }
        for swap in &self.swaps {
            let value = kv::json(swap.value.clone())?;
            Keys { connection, install: &swap.install }.set(&swap.key, &value)?;
        }
        Ok(Committed::Done { added })
    }
}

fn push(connection: &Connection, pushes: &[Push]) -> rusqlite::Result<Vec<bool>> {
    let mut item = connection.prepare_cached(sql::PUSH)?;
    let mut contents = connection.prepare_cached(sql::PUSH_BODY)?;
    let (now, mut added, mut grown) = (clock::now(), Vec::new(), HashMap::new());
    for Push { id, queue, body, key, state } in pushes {
        let is_new = item.execute((id, queue, State(*state), key, now))? > 0;
        if is_new {
            contents.execute((connection.last_insert_rowid(), body))?;
            *grown.entry((queue, *state)).or_default() += 1;
        }
        added.push(is_new);
    }
    for ((queue, state), count) in grown {
        sizes::add(connection, queue, state, count)?;
    }
    Ok(added)
}
