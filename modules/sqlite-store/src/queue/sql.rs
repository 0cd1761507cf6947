//! Every statement on items, in one list so that a test can read the plan of each.

macro_rules! statements {
    ($($(#[$note:meta])* $name:ident = $sql:literal;)+) => {
        $($(#[$note])* pub(super) const $name: &str = $sql;)+
        #[cfg(test)]
        const ALL: &[&str] = &[$($name),+];
    };
}

statements! {
    PUSH = "INSERT INTO items (id, queue, state, key, at, pushed_at)
        VALUES (?1, ?2, ?3, ?4, iif(?3 = 'pending', 0, ?5), ?6) ON CONFLICT (id) DO NOTHING";
    PUSH_BODY = "INSERT INTO bodies VALUES (?1, ?2)";
    /// A claim whose lease is over may still be settled, so it too must learn of the wake.
    WAKE = "UPDATE items INDEXED BY items_keyed
        SET woken = mark IS NOT NULL, at = iif(mark IS NULL, 0, at)
        WHERE queue = ?1 AND key = ?2 AND state = 'pending'";

    WAIT_ENDED = "SELECT seq FROM items INDEXED BY items_due
        WHERE queue = ?1 AND state = 'pending' AND at BETWEEN 1 AND ?2 ORDER BY at LIMIT ?3";
    PROMOTE = "UPDATE items SET at = 0 WHERE seq = ?1";
    DUE = "SELECT seq FROM items INDEXED BY items_due
        WHERE queue = ?1 AND state = 'pending' AND at = 0 ORDER BY seq LIMIT ?2";
    NEXT_DUE = "SELECT at FROM items INDEXED BY items_due
        WHERE queue = ?1 AND state = 'pending' ORDER BY at LIMIT 1";
    CLAIM = "UPDATE items SET at = ?2, mark = ?3, woken = 0, attempts = ?4 WHERE seq = ?1";

    CLAIMED = "SELECT seq FROM items WHERE id = ?1 AND +queue = ?2 AND mark = ?3";
    HOLD = "UPDATE items SET at = ?2, note = coalesce(?3, note) WHERE seq = ?1";
    WAIT = "UPDATE items
        SET at = iif(woken, 0, ?2), mark = NULL, note = coalesce(?3, note), key = coalesce(?4, key)
        WHERE seq = ?1";
    MOVE = "UPDATE items
        SET state = ?4, at = iif(?4 = 'pending', 0, ?2), mark = NULL, note = coalesce(?3, note),
            attempts = iif(?4 = 'pending', 0, attempts)
        WHERE seq = ?1";

    FIND = "SELECT seq, queue, state FROM items WHERE id = ?1";
    OLDEST = "SELECT seq FROM items INDEXED BY items_listed
        WHERE queue = ?1 AND state = ?2 AND seq > ?3 AND seq < ?4 ORDER BY seq LIMIT ?5";
    NEWEST = "SELECT seq FROM items INDEXED BY items_listed
        WHERE queue = ?1 AND state = ?2 AND seq > ?3 AND seq < ?4 ORDER BY seq DESC LIMIT ?5";
    OLDEST_KEYED = "SELECT seq FROM items INDEXED BY items_keyed
        WHERE queue = ?1 AND key = ?2 AND state = 'pending' AND seq > ?3 AND seq < ?4
        ORDER BY seq LIMIT ?5";
    NEWEST_KEYED = "SELECT seq FROM items INDEXED BY items_keyed
        WHERE queue = ?1 AND key = ?2 AND state = 'pending' AND seq > ?3 AND seq < ?4
        ORDER BY seq DESC LIMIT ?5";
    READ = "SELECT id, queue, state, body, attempts, pushed_at, key, note
        FROM items JOIN bodies USING (seq) WHERE seq = ?1";

    EXPIRED = "SELECT seq, queue FROM items INDEXED BY items_done
        WHERE state = 'done' AND at <= ?1 ORDER BY at LIMIT ?2";
    NEXT_EXPIRED = "SELECT at FROM items INDEXED BY items_done
        WHERE state = 'done' AND at > 0 ORDER BY at LIMIT 1";
    DELETE = "DELETE FROM items WHERE seq = ?1";
    DELETE_BODY = "DELETE FROM bodies WHERE seq = ?1";
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::{Access, Database};

    #[test]
    fn no_statement_scans_or_sorts() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&folder.path().join("state.db")).unwrap();
        for sql in ALL {
            let plan: Vec<String> = database
                .run(Access::Read, |connection| {
                    let mut explain = connection.prepare(&format!("EXPLAIN QUERY PLAN {sql}"))?;
                    Ok(explain.raw_query().mapped(|row| row.get(3)).collect::<Result<_, _>>()?)
                })
                .unwrap();
            assert_eq!(plan.is_empty(), sql.starts_with("INSERT"), "{sql}");
            // A search by queue alone walks the whole queue, unless it stops at the first item.
            let narrow = |step: &String| !step.ends_with("(queue=?)") || sql.ends_with("LIMIT 1");
            let is_indexed = plan.iter().all(|step| step.starts_with("SEARCH") && narrow(step));
            assert!(is_indexed, "{sql}: {plan:?}");
        }
    }
}
