//! The contracts of the eight core slots, as checks that any module can be held to.
//!
//! A check asks only what the contract promises, and only about names that it made up, so it may
//! run beside a module's real users. It compares no instant of the module's clock more finely than
//! to the minute.

/// A table of `"name": check, "what a pass shows";`.
macro_rules! cases {
    ($($name:literal: $check:path, $shows:literal;)+) => {
        &[$(super::Case { name: $name, shows: $shows, check: |probe| Box::pin($check(probe)) }),+]
    };
}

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
mod scans;
mod store;
#[cfg(test)]
mod tests;

use futures_util::future::LocalBoxFuture;
use lf_protocol::slots::{Settings, required_methods};
use lf_protocol::{Manifest, Slot};
use tokio::sync::SetOnce;

use self::probe::{Probe, ensure};
use super::peer::Peer;
use super::report::{Checked, Miss, Report};

struct Case {
    name: &'static str,
    shows: &'static str,
    check: for<'a> fn(&'a Probe<'a>) -> LocalBoxFuture<'a, Checked<()>>,
}

/// What a host asks of a module before it sends anything else.
const LISTED: Case = Case {
    name: "slot-methods",
    shows: "the manifest lists every method of the slot",
    check: |probe| Box::pin(lists_its_methods(probe)),
};

/// Runs the slot's checks, which open it. Once `interrupt` is set, no more begin.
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
            Some(name) => Err(Miss::skip(format!("`{name}` did not pass"))),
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
        Slot::Store => &[store::OPENING, kv::CASES, queue::CASES, store::ALONE],
        Slot::Limiter => &[limiter::CASES],
        Slot::LoopGuard => &[guard::CASES],
        Slot::Models => &[models::CASES],
        Slot::Judge => &[judge::CASES],
        Slot::Files => &[files::CASES],
        Slot::Ocr => &[ocr::CASES],
        Slot::Browser => &[browser::CASES],
        _ => &[],
    };
    [&LISTED].into_iter().chain(tables.iter().copied().flatten())
}

impl Case {
    /// Runs under a name of its own, and tidies up however the check ends.
    async fn run(&self, subject: &Probe<'_>) -> Checked {
        let probe = subject.renamed();
        let checked = (self.check)(&probe).await;
        let tidied = probe.tidy().await;
        checked.and(tidied).map(|()| self.shows.into())
    }
}

async fn lists_its_methods(p: &Probe<'_>) -> Checked<()> {
    let required = required_methods(p.slot).iter().copied();
    let missing = Vec::from_iter(required.filter(|method| !p.lists(method)));
    let expected = format!("the manifest's `methods` to list {}", missing.join(", "));
    ensure(missing.is_empty(), expected, &p.manifest.methods)
}
