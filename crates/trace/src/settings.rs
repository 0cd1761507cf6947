//! What the `OTEL_*` variables ask for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderMap;
use lf_protocol::Address;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The whole URL that spans are posted to.
    pub endpoint: Address,
    /// Their values are secrets, and are marked as sensitive.
    pub headers: HeaderMap,
    /// PEM roots to trust beside the system's.
    pub certificate: Option<PathBuf>,
    pub uses_gzip: bool,
    /// For one export, with its retries.
    pub timeout: Duration,
    /// The attributes that say whose spans these are, such as `service.name`.
    pub resource: BTreeMap<String, String>,
    pub sampling: Sampling,
    pub batching: Batching,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// The share of traces to keep, from 0 to 1.
    pub ratio: f64,
    /// Whether a span with a parent is kept exactly if its parent is.
    pub follows_parent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Batching {
    /// How long a span waits for a batch to fill.
    pub delay: Duration,
    pub max_batch: usize,
    /// Spans that end while this many are waiting are dropped.
    pub max_queue: usize,
}
