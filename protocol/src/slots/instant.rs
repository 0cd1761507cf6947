//! Instants on the wire: ISO 8601 in UTC, with exactly three decimals.

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use serde::Serializer;

/// Rounds up, because each of these instants ends a wait, and no wait may end early.
pub(super) fn serialize<S: Serializer>(at: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    let up = TimestampRound::new().smallest(Unit::Millisecond).mode(RoundMode::Ceil);
    // Only the last millisecond that a timestamp can hold has none above it.
    serializer.collect_str(&format_args!("{:.3}", at.round(up).unwrap_or(*at)))
}
