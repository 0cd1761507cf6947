//! The file's tables, and how an older file gets them.

use rusqlite::{Connection, TransactionBehavior};
use uuid::Uuid;

use crate::failure::Failure;

/// Marks a file as ours in its header: "lfst".
const APPLICATION_ID: i32 = 0x6c66_7374;

/// A file's `user_version` is how many of these it has had. Add to the end, and never edit one.
const MIGRATIONS: &[fn(&Connection) -> rusqlite::Result<()>] = &[create];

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
    connection.execute("INSERT INTO store VALUES (?1)", [Uuid::new_v4().to_string()]).map(drop)
}

/// How many migrations the file has had, if it is ours or blank. It writes nothing.
pub(crate) fn version(connection: &Connection) -> Result<usize, Failure> {
    // One statement is one snapshot, so it cannot straddle another process's migration.
    let header: (i32, i64, bool) = connection.query_row(
        "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    let known = MIGRATIONS.len();
    match header {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, found @ 1.., _) => {
            let version = usize::try_from(found).ok().filter(|&version| version <= known);
            version.ok_or(Failure::Newer { found, known })
        }
        _ => Err(Failure::Foreign),
    }
}

/// Brings the file up to date, all at once or not at all.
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

/// The file's tenant. Reading it also touches the top of every tree, which finds gross damage
/// at a cost that does not grow with the file.
pub(crate) fn tenant(connection: &Connection) -> Result<String, Failure> {
    let query =
        "SELECT tenant, (SELECT min(install) FROM kv), (SELECT max(rowid) FROM kv) FROM store";
    Ok(connection.query_row(query, [], |row| row.get(0))?)
}
