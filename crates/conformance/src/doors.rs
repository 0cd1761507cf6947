//! The checks of what a module pushes to the emit and wake doors.

use lf_protocol::display_duration;
use tokio::time::timeout;

use crate::report::CheckError;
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
            run.check(&format!("{door}-door"), async {
                Err(CheckError::skip("needs --wait-for-push"))
            })
            .await;
        }
        return;
    };
    let missing = DOORS
        .into_iter()
        .zip(promised)
        .filter(|&(door, is_promised)| is_promised && !stub_host.has_push(door));
    let missing: Vec<_> = missing.map(|(door, _)| door).collect();
    let (awaited, limit) = (missing.join(" and "), display_duration(wait_timeout));
    if !awaited.is_empty() && !plan.interrupt.initialized() {
        (plan.note)(&format!("waiting up to {limit} for a push to {awaited}; cause one now"));
    }
    tokio::select! {
        _ = timeout(wait_timeout, stub_host.wait_for_pushes(&missing)) => {}
        _ = plan.interrupt.wait() => {}
    }
    let reasons = ["`supportedTriggers` has no `webhook`", "no edge is watchable"];
    for ((door, promised), reason) in DOORS.into_iter().zip(promised).zip(reasons) {
        let expected = format!("a POST to {}{PREFIX}{module}/{door} within {limit}", stub_host.url);
        let silence =
            if promised { CheckError::fail(expected, "none") } else { CheckError::skip(reason) };
        let verdict = stub_host.judge(door, module).unwrap_or(Err(silence));
        run.check(&format!("{door}-door"), async { verdict }).await;
    }
}
