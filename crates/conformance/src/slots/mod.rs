//! The checks of the core slots' contracts.
//!
//! A check tests only what the contract promises, and only with random scratch names, so it can run
//! beside a module's real users. It compares the module's clock only to the minute.

mod browser;
mod files;
mod guard;
mod judge;
mod kv;
mod limiter;
mod models;
mod ocr;
mod probe;
mod queue;
mod scratch;
mod secrets;
mod store;
#[cfg(test)]
mod tests;
mod wake;

use lf_protocol::Slot;
use lf_protocol::slots::required_methods;
use tokio::sync::SetOnce;

pub use self::probe::Probe;
use self::probe::{Case, cases, ensure};
use crate::report::{CheckResult, Report, skip};

/// What a host requires of a module before it sends any call.
const COMMON: &[Case] = cases! {
    "slot-methods": lists_its_methods, "the manifest lists every method of the slot";
};

/// Opens the slot and runs its checks. Once `stop` is set, no more checks begin.
pub async fn check(slot: Slot, probe: &Probe<'_>, stop: &SetOnce<()>, report: &mut Report<'_>) {
    let mut unopened = None;
    for case in suite(slot).take_while(|_| !stop.initialized()) {
        let checked = match unopened {
            Some(name) => skip(format!("`{name}` did not pass")),
            None => run_case(case, probe).await,
        };
        if checked.is_err() && case.name.ends_with("-open") {
            unopened = Some(case.name);
        }
        report.add(case.name, checked);
    }
}

/// Runs the check under a new scratch name, and cleans up however it ends.
async fn run_case(case: &Case, suite_probe: &Probe<'_>) -> CheckResult {
    let probe = suite_probe.renamed();
    let checked = (case.check)(&probe).await;
    let mut cleaned = probe.run_deferred().await;
    if probe.has_used_store.get().is_some() {
        cleaned = cleaned.and(scratch::clean_up(&probe).await);
    }
    checked.and(cleaned).map(|()| case.shows.into())
}

fn suite(slot: Slot) -> impl Iterator<Item = &'static Case> {
    let tables: &[&[Case]] = match slot {
        Slot::Store => &[store::OPENING, kv::CASES, queue::CASES, store::EXCLUSIVE],
        Slot::Limiter => &[limiter::CASES],
        Slot::LoopGuard => &[guard::CASES],
        Slot::Models => &[models::CASES],
        Slot::Judge => &[judge::CASES],
        Slot::Files => &[files::CASES],
        Slot::Ocr => &[ocr::CASES],
        Slot::Browser => &[browser::CASES],
        Slot::Secrets => &[secrets::CASES],
        Slot::Wake => &[wake::CASES],
        _ => &[],
    };
    COMMON.iter().chain(tables.iter().copied().flatten())
}

async fn lists_its_methods(probe: &Probe<'_>) -> CheckResult<()> {
    let required = probe.manifest.slot.into_iter().flat_map(required_methods).copied();
    let missing = Vec::from_iter(required.filter(|method| !probe.lists(method)));
    let expected = format!("the manifest's `methods` to list {}", missing.join(", "));
    ensure(missing.is_empty(), expected, &probe.manifest.methods)
}
