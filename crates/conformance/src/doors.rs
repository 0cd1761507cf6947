//! The checks of what a module pushes to the emit and wake doors.

use std::iter::zip;

use lf_protocol::display_duration;
use tokio::time::timeout;

use crate::report::{fail, skip};
use crate::run::Run;
use crate::stub_host::{DOORS, PREFIX, StubHost};

/// Waits for a push at each door that the module has `promised`, and judges all that have come.
pub async fn check(
    run: &mut Run<'_, '_>,
    stub_host: Option<&StubHost>,
    module: &str,
    promised: [bool; 2],
) {
    let (plan, wait_timeout) = (run.plan, run.plan.wait_for_push);
    let Some(stub_host) = stub_host.filter(|_| !wait_timeout.is_zero()) else {
        for door in DOORS {
            run.check(&format!("{door}-door"), async { skip("needs --wait-for-push") }).await;
        }
        return;
    };
    let mut missing =
        Vec::from_iter(zip(DOORS, promised).filter_map(|(door, is_due)| is_due.then_some(door)));
    missing.retain(|door| !stub_host.has_push(door));
    let (awaited, limit) = (missing.join(" and "), display_duration(wait_timeout));
    if !awaited.is_empty() && !plan.interrupt.initialized() {
        (plan.note)(&format!("waiting up to {limit} for a push to {awaited}; cause one now"));
    }
    tokio::select! {
        _ = timeout(wait_timeout, stub_host.wait_for_pushes(&missing)) => {}
        _ = plan.interrupt.wait() => {}
    }
    let reasons = ["`supportedTriggers` has no `webhook`", "no edge is watchable"];
    for ((door, promised), reason) in zip(DOORS, promised).zip(reasons) {
        let expected = format!("a POST to {}{PREFIX}{module}/{door} within {limit}", stub_host.url);
        let silence = if promised { fail(expected, "none") } else { skip(reason) };
        let verdict = stub_host.judge(door, module).unwrap_or(silence);
        run.check(&format!("{door}-door"), async { verdict }).await;
    }
}
