//! A module's schedules, and the limits on how often it may be called.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::wire::objects;

objects! {
    /// How often to call `poll` for each listen.
    pub struct PollSchedule {
        /// The seconds between calls, more than zero. A project can set another interval.
        #[serde(rename = "intervalSeconds", with = "seconds")]
        required interval: Duration,
    }

    /// A task that the host runs on a schedule, through `runPeriodic`.
    pub struct Periodic {
        /// The name that `runPeriodic` is given.
        required name: String,
        /// The seconds between runs, more than zero.
        #[serde(rename = "intervalSeconds", with = "seconds")]
        required interval: Duration,
    }

    /// One of a provider's limits: a rate (`calls` and `per`), a cap on calls at once
    /// (`concurrent`), or both.
    pub struct Limit {
        /// Whose calls count together.
        required scope: LimitScope,
        /// The rolling window that `calls` counts over, such as `500ms`, `10s`, `1m`, `1h` or `1d`.
        #[serde(default, with = "window", skip_serializing_if = "Option::is_none")]
        required per: Option<Duration>,
        /// The most calls in any window, at least 1.
        optional calls: Option<NonZeroU32>,
        /// The most calls at once, at least 1.
        optional concurrent: Option<NonZeroU32>,
    }
}

/// Whose calls count together against a [`Limit`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LimitScope {
    /// The calls that use one connection.
    Credential,
    /// The calls to every install with the same `adapterType`.
    #[default]
    Module,
    /// The calls to one install.
    Install,
    /// The calls to those installs within one team.
    Team,
}

/// A duration written as a number of seconds.
mod seconds {
    use std::time::Duration;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use serde_json::Number;

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        match duration.subsec_nanos() {
            0 => serializer.serialize_u64(duration.as_secs()),
            _ => serializer.serialize_f64(duration.as_secs_f64()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        crate::parse_duration(&Number::deserialize(deserializer)?.to_string())
            .map_err(Error::custom)
    }
}

/// A duration written with its unit, if there is one.
mod window {
    use std::time::Duration;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(
        window: &Option<Duration>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        // Rounding keeps to the protocol's spelling, which has no fractions.
        let display = |window: Duration| match window.subsec_nanos() {
            0 => crate::display_duration(window).to_string(),
            _ => format!("{}ms", window.as_nanos().div_ceil(1_000_000)),
        };
        window.map(display).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Duration>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(|text| crate::parse_duration(&text).map_err(Error::custom)).transpose()
    }
}
