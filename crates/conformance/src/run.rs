//! Runs checks one at a time, and adds each to the report.

use crate::plan::Plan;
use crate::report::{CheckResult, Report};

pub struct Run<'a, 'r> {
    pub plan: &'a Plan,
    pub report: &'a mut Report<'r>,
}

impl<'a, 'r> Run<'a, 'r> {
    pub fn new(plan: &'a Plan, report: &'a mut Report<'r>) -> Self {
        report.hide(plan.mask.clone());
        Self { plan, report }
    }

    /// A check that has begun is never cancelled, so that it learns which records it must remove.
    pub async fn check(&mut self, name: &str, check: impl Future<Output = CheckResult>) {
        if !self.plan.interrupt.initialized() {
            self.report.add(name, check.await);
        }
    }
}

pub fn random_name() -> String {
    format!("lf-conformance-{}", hex::encode(rand::random::<[u8; 6]>()))
}
