//! The metrics step: counts each call once.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::metrics::{Metrics, Outcome, Series};
use crate::modules::Module;

/// The series that one call counts in. A body that is no envelope gets none, and is not counted.
#[derive(Default)]
pub struct CallTimer(Mutex<Option<Arc<Series>>>);

impl CallTimer {
    /// Picks the series for `method`. Returns false if no instance is running, in which case there
    /// was no manifest to show that the method exists.
    pub fn label(&self, metrics: &Metrics, module: &Module, method: &str) -> bool {
        let serving = &module.view().serving;
        let exists = || {
            lf_protocol::signature(method).is_some()
                || serving.iter().any(|instance| instance.manifest.offers(method))
        };
        *self.0.lock() = Some(metrics.series(module.name(), method, exists));
        !serving.is_empty()
    }

    pub fn stop(&self, outcome: Outcome, started: Instant) {
        if let Some(series) = &*self.0.lock() {
            series.record(outcome, started.elapsed());
        }
    }
}
