//! The queue operations that take a turn at the writer, each as a call of its SQL function.

use std::collections::HashSet;

use lf_kit::protocol::slots::queue::{
    Commit, Committed, Fate, MAX_SWEPT, Move, Settle, Settlement, Sweep, Swept,
};
use tokio_postgres::types::ToSql;

use super::rows::{self, state_name};
use super::writer::{Param, Writer};
use crate::failure::Failure;
use crate::micros;

const MOST: i64 = MAX_SWEPT.cast_signed();

impl Writer {
    pub async fn commit(&self, commit: Commit) -> Result<Committed, Failure> {
        commit.check()?;
        let Commit { pushes, wakes, swaps, limit } = commit;
        let params = vec![
            column(&pushes, |it| it.id.clone()),
            column(&pushes, |it| it.queue.clone()),
            column(&pushes, |it| state_name(it.state)),
            column(&pushes, |it| it.body.clone().into_bytes()),
            column(&pushes, |it| it.key.clone()),
            column(&wakes, |it| it.queue.clone()),
            column(&wakes, |it| it.key.clone()),
            column(&swaps, |it| it.install.clone()),
            column(&swaps, |it| it.key.clone().into_bytes()),
            column(&swaps, |it| it.expected.clone()),
            column(&swaps, |it| it.value.clone()),
            Box::new(limit.and_then(|it| i64::try_from(it).ok())),
        ];
        let row = self
            .ask(
                "SELECT * FROM commit_items($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
                params,
            )
            .await?;
        let mut added = HashSet::<&str>::from_iter(row.try_get::<_, Vec<_>>(1)?);
        Ok(match row.try_get(0)? {
            "conflict" => Committed::Conflict,
            "full" => Committed::Full,
            // Of two pushes with one id, it is the first that was added.
            _ => Committed::Done { added: pushes.iter().map(|it| added.remove(&*it.id)).collect() },
        })
    }

    pub async fn settle(&self, settle: Settle) -> Result<u64, Failure> {
        settle.check()?;
        let Settle { queue, settlements } = settle;
        let fate = |it: &Settlement| match &it.fate {
            Fate::Done => ("done", 0, None),
            Fate::Dead => ("dead", 0, None),
            Fate::Wait { ms, key } => ("wait", *ms, key.clone()),
            Fate::Hold { ms } => ("hold", *ms, None),
        };
        let params = vec![
            Box::new(queue),
            column(&settlements, |it| it.id.clone()),
            column(&settlements, |it| i64::from(it.mark)),
            column(&settlements, |it| fate(it).0),
            column(&settlements, |it| micros(fate(it).1)),
            column(&settlements, |it| fate(it).2),
            column(&settlements, |it| it.note.clone().map(String::into_bytes)),
        ];
        rows::count(&self.ask("SELECT settle($1, $2, $3, $4, $5, $6, $7)", params).await?, 0)
    }

    pub async fn move_items(
        &self,
        Move { queue, from, to, id, note }: Move,
    ) -> Result<u64, Failure> {
        let params: Vec<Param> = vec![
            Box::new(queue),
            Box::new(state_name(from)),
            Box::new(state_name(to)),
            Box::new(id),
            Box::new(note.map(String::into_bytes)),
            Box::new(MOST),
        ];
        rows::count(&self.ask("SELECT move_items($1, $2, $3, $4, $5, $6)", params).await?, 0)
    }

    pub async fn sweep(&self, Sweep { age_ms }: Sweep) -> Result<Swept, Failure> {
        let row = self
            .ask("SELECT * FROM sweep($1, $2)", vec![Box::new(micros(age_ms)), Box::new(MOST)])
            .await?;
        Ok(Swept { deleted: rows::count(&row, 0)?, next_ms: rows::wait_ms(&row, 1)? })
    }
}

fn column<R, T: ToSql + Send + Sync + 'static>(rows: &[R], of: impl Fn(&R) -> T) -> Param {
    Box::new(Vec::from_iter(rows.iter().map(of)))
}
