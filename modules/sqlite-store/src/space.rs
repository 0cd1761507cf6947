//! Gives the file's free pages back to the file system, a few at a time.
//!
//! That needs SQLite's incremental vacuum. A file that was made without it must be rebuilt once,
//! which takes time and disk space in proportion to the data that is still in it.

use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::statvfs::statvfs;
use rusqlite::Connection;

use crate::database::{Database, wait_for_lock};
use crate::failure::Result;

/// An eighth of the file may stay free for reuse, within these bounds. SQLite searches all free
/// pages for each one that it gives back, so shrinking is quick only while they are few.
const MIN_SPARE_BYTES: i64 = 1 << 20;
const MAX_SPARE_BYTES: i64 = 16 << 20;
/// How long one step may hold up the store, beside its sync.
const STEP_TIME: Duration = Duration::from_millis(10);
/// Bounds what one step adds to the log.
const MAX_STEP_PAGES: usize = 1024;
/// A file with this little data is rebuilt in well under a second.
const MAX_QUICK_REBUILD_BYTES: i64 = 32 << 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(60);
/// The value of `auto_vacuum` for an incremental vacuum.
const INCREMENTAL: i64 = 2;

/// Decides when to shrink the file. A failure only leaves the file larger, so none is reported.
#[derive(Default)]
pub(crate) struct Shrinker {
    /// Whether pages may have been freed since the last look.
    pub is_due: bool,
    failed_at: Option<Instant>,
}

impl Shrinker {
    /// Takes one short step if one is due, and returns whether there may be more to do.
    pub fn step(&mut self, database: &mut Database) -> bool {
        if !self.is_due || self.failed_at.is_some_and(|at| at.elapsed() < RETRY_INTERVAL) {
            return false;
        }
        let shrunk = without_waiting(database, step);
        self.failed_at = shrunk.is_err().then(Instant::now);
        self.is_due = !matches!(shrunk, Ok(false));
        shrunk.unwrap_or(false)
    }
}

/// Rebuilds a file that has no incremental vacuum, if that is quick or halves it. Nothing is
/// waiting for a store that is being opened, so this rebuild may be a long one.
pub(crate) fn prepare(mut database: Database) -> Database {
    let _ = without_waiting(&mut database, |database| {
        let Usage { used, free } = Usage::of(&database.connection)?;
        let is_worthwhile = used <= MAX_QUICK_REBUILD_BYTES || used <= free;
        if is_worthwhile && !is_incremental(&database.connection)? {
            rebuild(database, used)?;
        }
        Ok(())
    });
    database
}

/// The file's pages, in bytes.
struct Usage {
    used: i64,
    free: i64,
}

impl Usage {
    fn of(connection: &Connection) -> Result<Self> {
        let free = free_pages(connection)?;
        let all = pragma(connection, "PRAGMA page_count")?;
        let page = pragma(connection, "PRAGMA page_size")?;
        Ok(Self { used: (all - free) * page, free: free * page })
    }

    fn is_wasteful(&self) -> bool {
        self.free > ((self.used + self.free) / 8).clamp(MIN_SPARE_BYTES, MAX_SPARE_BYTES)
    }
}

/// Returns whether it shrank the file.
fn step(database: &Database) -> Result<bool> {
    let connection = &database.connection;
    // This runs after every commit, and most files have no free page at all.
    if free_pages(connection)? == 0 {
        return Ok(false);
    }
    let usage = Usage::of(connection)?;
    if !usage.is_wasteful() {
        return Ok(false);
    }
    if !is_incremental(connection)? {
        return Ok(usage.used <= MAX_QUICK_REBUILD_BYTES && rebuild(database, usage.used)?);
    }
    connection.execute_batch("BEGIN IMMEDIATE")?;
    let moved = move_pages(connection).and_then(|()| connection.execute_batch("COMMIT"));
    moved.inspect_err(|_| drop(connection.execute_batch("ROLLBACK")))?;
    if !Usage::of(connection)?.is_wasteful() {
        empty_log(connection)?;
    }
    Ok(true)
}

/// The statement gives a row for each page that it frees, and may be stopped after any row.
fn move_pages(connection: &Connection) -> rusqlite::Result<()> {
    let (started, mut vacuum) = (Instant::now(), connection.prepare("PRAGMA incremental_vacuum")?);
    let mut pages = vacuum.query([])?;
    for _ in 0..MAX_STEP_PAGES {
        if pages.next()?.is_none() || started.elapsed() > STEP_TIME {
            break;
        }
    }
    Ok(())
}

/// Returns false if the disk lacks room for a temporary copy of the data and for another in the log.
fn rebuild(database: &Database, used: i64) -> Result<bool> {
    if available_bytes(&database.file) < 3 * u128::from(used.unsigned_abs()) {
        return Ok(false);
    }
    let rebuilt = database.connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    empty_log(&database.connection)?;
    Ok(rebuilt.map(|()| true)?)
}

/// The file itself shrinks only at a checkpoint.
fn empty_log(connection: &Connection) -> Result<()> {
    Ok(connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
}

fn available_bytes(file: &Path) -> u128 {
    statvfs(file)
        .map_or(0, |disk| u128::from(disk.blocks_available()) * u128::from(disk.fragment_size()))
}

pub(crate) fn free_pages(connection: &Connection) -> Result<i64> {
    pragma(connection, "PRAGMA freelist_count")
}

fn is_incremental(connection: &Connection) -> Result<bool> {
    Ok(connection.pragma_query_value(None, "auto_vacuum", |row| row.get::<_, i64>(0))?
        == INCREMENTAL)
}

fn pragma(connection: &Connection, sql: &str) -> Result<i64> {
    Ok(connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?)
}

/// Shrinking is never worth a wait for another process's lock, or for its reader to finish.
fn without_waiting<T>(
    database: &mut Database,
    work: impl FnOnce(&Database) -> Result<T>,
) -> Result<T> {
    database.connection.busy_timeout(Duration::ZERO)?;
    let outcome = work(database);
    database.connection.busy_handler(Some(wait_for_lock))?;
    outcome
}
