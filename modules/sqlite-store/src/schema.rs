//! The file's tables, and their migrations.

use rusqlite::{Connection, TransactionBehavior};
use uuid::Uuid;

use crate::failure::Failure;

/// Identifies a store in the file's header: "lfst".
const APPLICATION_ID: i32 = 0x6c66_7374;

/// A file's `user_version` is how many of these have run. Append, and never edit one.
const MIGRATIONS: &[fn(&Connection) -> rusqlite::Result<()>] = &[create, add_clock];

/// The version that a database is migrated to when it is opened.
pub const SCHEMA_VERSION: usize = MIGRATIONS.len();

/// Keys are blobs, which may hold NUL and sort by their bytes. The table has row ids so that its
/// index holds no values: a search never reads a large neighbour.
fn create(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(
        "CREATE TABLE store (tenant TEXT NOT NULL) STRICT;
         CREATE TABLE kv (
             install TEXT NOT NULL,
             key BLOB NOT NULL,
             value TEXT NOT NULL,
             PRIMARY KEY (install, key)
         ) STRICT;",
    )?;
    connection.execute_batch(QUEUES)?;
    connection.execute("INSERT INTO store VALUES (?1)", [Uuid::new_v4().to_string()]).map(drop)
}

/// The store's time and a reading of the machine's clocks, as JSON. Without them, the store's time
/// starts at the wall clock's.
fn add_clock(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch("ALTER TABLE store ADD COLUMN clock TEXT")
}

/// Times are microseconds since 1970, and every index ends in `seq`, the row id.
///
/// For a pending item, `at` is when its lease or wait ends; for any other, when it was settled. A
/// pending item that is known to be due has 0, so `items_due` lists due items first, oldest first.
/// `mark` identifies the claim that may settle the item, and `woken` says that a wake came after
/// that claim. Bodies have their own table, so that claiming and settling do not rewrite them.
const QUEUES: &str = "
    CREATE TABLE items (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        queue TEXT NOT NULL,
        state TEXT NOT NULL,
        key TEXT,
        at INTEGER NOT NULL,
        mark INTEGER,
        woken INTEGER NOT NULL DEFAULT 0,
        attempts INTEGER NOT NULL DEFAULT 0,
        pushed_at INTEGER NOT NULL,
        note TEXT
    ) STRICT;
    CREATE INDEX items_listed ON items (queue, state);
    CREATE INDEX items_due ON items (queue, at) WHERE state = 'pending';
    CREATE INDEX items_keyed ON items (queue, key) WHERE state = 'pending' AND key IS NOT NULL;
    CREATE INDEX items_done ON items (at) WHERE state = 'done';
    CREATE TABLE bodies (seq INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE sizes (
        queue TEXT NOT NULL,
        state TEXT NOT NULL,
        size INTEGER NOT NULL,
        PRIMARY KEY (queue, state)
    ) STRICT, WITHOUT ROWID;";

/// How many migrations have run, if the file is a store or is empty. Writes nothing.
pub(crate) fn version(connection: &Connection) -> Result<usize, Failure> {
    // One statement is one snapshot, so it cannot straddle another process's migration.
    let query = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version";
    let known = MIGRATIONS.len();
    match connection.query_row(query, [], |row| <(i32, i64, bool)>::try_from(row))? {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, found @ 1.., _) => {
            let version = usize::try_from(found).ok().filter(|&version| version <= known);
            version.ok_or(Failure::Newer { found, known })
        }
        _ => Err(Failure::Foreign),
    }
}

/// Brings the file up to date in one transaction.
pub(crate) fn migrate(connection: &mut Connection) -> Result<(), Failure> {
    if version(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have migrated while this one waited for the lock.
    for migration in MIGRATIONS.iter().skip(version(&transaction)?) {
        migration(&transaction)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
    Ok(transaction.commit()?)
}

/// The file's tenant. Reading it also touches the top of every table, which finds gross damage
/// at a cost that does not grow with the file.
pub(crate) fn tenant(connection: &Connection) -> Result<String, Failure> {
    let query = "SELECT tenant, (SELECT min(install) FROM kv), (SELECT max(rowid) FROM kv),
        (SELECT max(seq) FROM items), (SELECT max(seq) FROM bodies), (SELECT min(queue) FROM sizes)
        FROM store";
    Ok(connection.query_row(query, [], |row| row.get(0))?)
}
