//! The store's time: microseconds since 1970 by the steady clock, which the file carries from one
//! process to the next.

use jiff::Timestamp;
use lf_base::clock::{self, Reading};
use rusqlite::Connection;

use crate::failure::Result;

/// A century. Longer durations are capped, so that no sum overflows.
const MAX_DURATION_MS: u64 = 100 * 365 * 24 * 60 * 60 * 1000;

pub(crate) fn now() -> i64 {
    // 0 stands for "due" in the file.
    clock::now().as_microsecond().max(1)
}

/// Converts milliseconds to the clock's unit.
pub(crate) fn micros(ms: u64) -> i64 {
    (ms.min(MAX_DURATION_MS) * 1000).cast_signed()
}

/// Rounds up, so that whoever sleeps this long does not wake early.
pub(crate) fn ms_until(at: i64, now: i64) -> u64 {
    u64::try_from(at.saturating_sub(now)).unwrap_or(0).div_ceil(1000)
}

/// Makes the process's steady clock go on from where the file left it. A host that has the store
/// in its own process keeps its deadlines by the same clock.
pub(crate) fn resume(connection: &Connection) -> Result<()> {
    let saved: Option<String> =
        connection.query_row("SELECT clock FROM store", [], |row| row.get(0))?;
    // With a damaged record, as with none, the time starts at the wall clock's.
    let saved = saved.and_then(|text| serde_json::from_str::<(Timestamp, Reading)>(&text).ok());
    if let Some((time, reading)) = saved {
        clock::set(clock::after(time, reading.elapsed()));
    }
    Ok(())
}

/// Stores the time, and returns the reading that goes with it.
pub(crate) fn save(connection: &Connection) -> Result<Reading> {
    let (time, reading) = (clock::now(), Reading::take());
    connection
        .execute("UPDATE store SET clock = ?1", [lf_base::json::raw(&(time, &reading)).get()])?;
    Ok(reading)
}
