//! The checks of the eight core slots' contracts.
//!
//! A check tests only what the contract promises, and only with random scratch names, so it can run
//! beside a module's real users. It compares the module's clock only to the minute.

mod browser;
mod case;
mod files;
mod guard;
mod judge;
mod kv;
mod limiter;
mod models;
mod ocr;
mod probe;
mod queue;
mod scans;
mod scratch;
mod store;
#[cfg(test)]
mod tests;

use lf_protocol::slots::{Settings, required_methods};
use lf_protocol::{Manifest, Slot};
use tokio::sync::SetOnce;

use self::case::{Case, cases};
use self::probe::{Probe, ensure};
use crate::peer::Peer;
use crate::report::{CheckResult, Report, skip};

/// What a host requires of a module before it sends any call.
const COMMON: &[Case] = cases! {
    "slot-methods": lists_its_methods, "the manifest lists every method of the slot";
};

/// Opens the slot and runs its checks. Once `interrupt` is set, no more checks begin.
pub async fn check(
    slot: Slot,
    manifest: &Manifest,
    settings: &Settings,
    peer: &dyn Peer,
    interrupt: &SetOnce<()>,
    report: &mut Report<'_>,
) {
    let subject = Probe::new(slot, manifest, settings, peer);
    let mut unopened = None;
    for case in suite(slot).take_while(|_| !interrupt.initialized()) {
        let checked = match unopened {
            Some(name) => skip(format!("`{name}` did not pass")),
            None => case.run(&subject).await,
        };
        if checked.is_err() && case.name.ends_with("-open") {
            unopened = Some(case.name);
        }
        report.add(case.name, checked);
    }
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
        _ => &[],
    };
    COMMON.iter().chain(tables.iter().copied().flatten())
}

async fn lists_its_methods(probe: &Probe<'_>) -> CheckResult<()> {
    let required = required_methods(probe.slot).iter().copied();
    let missing = Vec::from_iter(required.filter(|method| !probe.lists(method)));
    let expected = format!("the manifest's `methods` to list {}", missing.join(", "));
    ensure(missing.is_empty(), expected, &probe.manifest.methods)
}
