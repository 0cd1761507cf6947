//! Counts each call once, as its caller saw it end.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::metrics::{ABANDONED, Outcome, Series};

/// Records when dropped, so that a caller who hangs up is counted too.
pub struct Tally<'a> {
    /// Known once the envelope has been read. A body that is none is no call.
    pub series: &'a Mutex<Option<Arc<Series>>>,
    pub start: Instant,
    pub outcome: Option<Outcome>,
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        if let Some(series) = &*self.series.lock() {
            series.record(
                self.outcome.unwrap_or_else(|| Outcome::named(ABANDONED)),
                self.start.elapsed(),
            );
        }
    }
}
