//! Claims, and their settlement.

use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::queue::{
    Claim, Claimed, Fate, ItemState, MAX_ITEMS, MAX_SWEPT, Settle, Settlement,
};
use rusqlite::Connection;

use super::rows::{State, execute, integers, page};
use super::{sizes, sql};
use crate::clock;
use crate::failure::Failure;
use crate::operation::Operation;

impl Operation for Claim {
    type Output = Claimed;

    fn apply(&self, connection: &Connection) -> Result<Claimed, Failure> {
        let (queue, now) = (&self.queue, clock::now());
        // Items whose wait has ended are marked as due once, so due items form one range of the
        // index.
        for seq in integers(connection, sql::WAIT_ENDED, (queue, now, MAX_SWEPT.cast_signed()))? {
            execute(connection, sql::PROMOTE, [seq])?;
        }
        let due = integers(connection, sql::DUE, (queue, self.max.min(MAX_ITEMS)))?;
        if due.is_empty() {
            let next = integers(connection, sql::NEXT_DUE, [queue])?.pop();
            let next_due_ms = next.map(|at| clock::ms_until(at, now));
            return Ok(Claimed { items: Vec::new(), next_due_ms });
        }

        let (mut items, until) = (page(connection, &due)?, now + clock::micros(self.lease_ms));
        for (item, seq) in items.iter_mut().zip(due) {
            item.attempts = item.attempts.saturating_add(1);
            execute(connection, sql::CLAIM, (seq, until, self.mark, item.attempts))?;
        }
        Ok(Claimed { items, next_due_ms: None })
    }
}

impl Operation for Settle {
    type Output = u64;

    fn validate(&self) -> Result<(), CallError> {
        self.check()
    }

    fn apply(&self, connection: &Connection) -> Result<u64, Failure> {
        let (queue, now) = (&self.queue, clock::now());
        let (mut settled, mut done, mut dead) = (0, 0, 0);
        for Settlement { id, mark, fate, note } in &self.settlements {
            let Some(seq) = integers(connection, sql::CLAIMED, (id, queue, mark))?.pop() else {
                continue;
            };
            let end = |state, count: &mut usize| {
                *count += 1;
                execute(connection, sql::MOVE, (seq, now, note, State(state)))
            };
            match fate {
                Fate::Done => end(ItemState::Done, &mut done),
                Fate::Dead => end(ItemState::Dead, &mut dead),
                Fate::Wait { ms, key } => {
                    execute(connection, sql::WAIT, (seq, now + clock::micros(*ms), note, key))
                }
                Fate::Hold { ms } => {
                    execute(connection, sql::HOLD, (seq, now + clock::micros(*ms), note))
                }
            }?;
            settled += 1;
        }
        sizes::subtract(connection, queue, ItemState::Pending, done + dead)?;
        sizes::add(connection, queue, ItemState::Done, done)?;
        sizes::add(connection, queue, ItemState::Dead, dead)?;
        Ok(settled)
    }
}
