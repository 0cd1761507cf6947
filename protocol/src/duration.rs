//! Durations as manifests, configuration and query strings write them.

use std::fmt::Display;
use std::time::Duration;

use crate::error::{ParseError, excerpt};

/// Ten years: longer than any real wait, yet safe to add to an `Instant` on every platform.
pub(crate) const MAX_DURATION: Duration = Duration::from_secs(3650 * 86_400);

/// Each unit in milliseconds. `ms` comes before `s`, which is its suffix.
const UNITS: [(&str, u32); 5] =
    [("ms", 1), ("s", 1_000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];

/// Reads a number of seconds, or a number with a unit: `500ms`, `10s`, `1m`, `1h`, `1d`.
///
/// The result is at most 3650 days, so adding it to an `Instant` cannot overflow.
pub fn parse_duration(text: &str) -> Result<Duration, ParseError> {
    let text = text.trim();
    let (number, unit) = UNITS
        .iter()
        .find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1_000));
    let refuse = |problem| Err(ParseError::new(format!("`{}` {problem}", excerpt(text))));
    let Some(number) = number.trim_end().parse::<f64>().ok().filter(|number| number.is_finite())
    else {
        return refuse(
            "is not a duration; give a number of seconds, or the likes of 500ms, 10s, 1m, 1h or 1d",
        );
    };
    if number.is_sign_negative() {
        return refuse("is negative; a duration is zero or more");
    }
    match Duration::try_from_secs_f64(number * f64::from(unit) / 1_000.0) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        _ => refuse("is too long; a duration is at most 3650d"),
    }
}

/// Formats a duration to the millisecond, as [`parse_duration`] reads it: `500ms`, `1.5s`, `90s`,
/// `1m`.
pub fn display_duration(duration: Duration) -> impl Display {
    let millis = duration.as_millis();
    let largest_whole = UNITS.iter().rfind(|&&(_, unit)| millis.is_multiple_of(unit.into()));
    match largest_whole {
        _ if millis == 0 => "0s".to_owned(),
        Some(&(suffix, unit)) if unit > 1 || millis < 1_000 => {
            format!("{}{suffix}", millis / u128::from(unit))
        }
        _ => format!("{}s", millis as f64 / 1_000.0),
    }
}
