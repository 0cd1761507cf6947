//! One check of a slot's suite.

use futures_util::future::LocalBoxFuture;

use super::probe::Probe;
use super::scratch;
use crate::report::CheckResult;

/// Builds a table of cases from rows of `"name": check, "what a pass shows";`.
macro_rules! cases {
    ($($name:literal: $check:path, $shows:literal;)+) => {
        &[$(Case { name: $name, shows: $shows, check: |probe| Box::pin($check(probe)) }),+]
    };
}
pub(super) use cases;

pub struct Case {
    pub name: &'static str,
    pub shows: &'static str,
    pub check: for<'a> fn(&'a Probe<'a>) -> LocalBoxFuture<'a, CheckResult<()>>,
}

impl Case {
    /// Runs the check under a new scratch name, and cleans up however it ends.
    pub async fn run(&self, suite_probe: &Probe<'_>) -> CheckResult {
        let probe = suite_probe.renamed();
        let checked = (self.check)(&probe).await;
        let mut cleaned = probe.run_deferred().await;
        if probe.has_used_store.get().is_some() {
            cleaned = cleaned.and(scratch::clean_up(&probe).await);
        }
        checked.and(cleaned).map(|()| self.shows.into())
    }
}
