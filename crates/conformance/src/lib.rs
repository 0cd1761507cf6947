//! Holds a module to the protocol, and a core module to its slot's contract.

mod adapter;
mod doors;
mod envelope;
mod hosted;
mod peer;
mod plugins;
pub mod replay;
mod report;
mod slots;
mod temp_project;
mod wire;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use doors::StandIn;
pub use hosted::{HostParts, check as check_hosted};
use lf_base::{Mask, Secret};
use lf_http::{Auth, Endpoint};
use lf_protocol::methods::Fields;
use lf_protocol::{Address, Kind, Manifest};
use report::Checked;
pub use report::{Finding, Line, Report};
use serde_json::Value;
pub use temp_project::TempProject;
use tokio::sync::SetOnce;
use wire::Wire;

/// What the user has asked for, and lent.
pub struct Plan {
    pub scratch: Option<ScratchType>,
    pub sample_delivery: Option<Value>,
    /// Arguments, by the name of their plugin.
    pub plugin_args: Fields,
    pub using: Option<String>,
    /// The variable that holds a secret which no file gives.
    pub secret_env: String,
    pub wait_for_push: Duration,
    /// Where the stand-in for the host listens.
    pub host: SocketAddr,
    /// For each call.
    pub timeout: Duration,
    /// Once set, the check under way is finished, what was written is removed, and no more begin.
    pub interrupt: SetOnce<()>,
    /// Says what is no check's line.
    pub note: fn(&str),
    /// Learns every secret that the module is given.
    pub mask: Mask,
}

/// A type that may be written, and fields that make a valid record of it.
pub struct ScratchType {
    pub name: String,
    pub fields: Fields,
}

impl Plan {
    pub fn secret(&self) -> anyhow::Result<Secret> {
        let name = &self.secret_env;
        let secret =
            std::env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let secret = secret.with_context(|| {
            format!("put the module's secret in {name}, or name another variable with --secret-env")
        })?;
        ensure!(!secret.contains(char::is_control), "{name} holds a control character");
        Ok(Secret::new(secret))
    }

    fn announce(&self, stand_in: &StandIn) {
        if !self.wait_for_push.is_zero() {
            (self.note)(&format!("the stand-in for the host is at {}", stand_in.url));
        }
    }
}

struct Run<'a, 'r> {
    plan: &'a Plan,
    report: &'a mut Report<'r>,
}

impl<'a, 'r> Run<'a, 'r> {
    fn new(plan: &'a Plan, report: &'a mut Report<'r>) -> Self {
        report.hide(plan.mask.clone());
        Self { plan, report }
    }

    /// A check that has begun is never cut short, so that it learns what it must remove.
    async fn check(&mut self, name: &str, check: impl Future<Output = Checked>) {
        if !self.plan.interrupt.initialized() {
            self.report.add(name, check.await);
        }
    }
}

/// Checks a module that someone else runs.
pub async fn check_url(
    address: Address,
    auth: Option<Auth>,
    plan: &Plan,
    report: &mut Report<'_>,
) -> anyhow::Result<()> {
    let team = uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string();
    let wire = Wire::new(Endpoint::new(address, None)?, auth.as_slice(), &team, plan)?;
    let stand_in = (!plan.wait_for_push.is_zero()).then(|| StandIn::open(plan.host, &team, None));
    let stand_in = stand_in.transpose()?;
    if let Some(stand_in) = &stand_in {
        stand_in.admit(auth.into_iter().collect());
        plan.announce(stand_in);
    }
    let run = &mut Run::new(plan, report);
    if let Some(manifest) = envelope::manifest(run, &wire).await {
        suites(run, &wire, &manifest, stand_in.as_ref(), None).await;
    }
    Ok(())
}

/// Everything that the manifest calls for. `name` is the module's in its project.
async fn suites(
    run: &mut Run<'_, '_>,
    wire: &Wire,
    manifest: &Manifest,
    stand_in: Option<&StandIn>,
    name: Option<&str>,
) {
    envelope::check(run, wire, manifest).await;
    if let (Kind::Core, Some(slot)) = (manifest.kind(), manifest.slot) {
        let settings = wire.settings.as_ref().and_then(|it| serde_json::from_str(it.get()).ok());
        let (settings, interrupt) = (settings.unwrap_or_default(), &run.plan.interrupt);
        slots::check(slot, manifest, &settings, wire, interrupt, run.report).await;
    }
    if let Some(package) = &manifest.plugins {
        plugins::check(run, wire, manifest, &package.plugins).await;
    }
    if is_adapter(manifest) {
        let wakes = adapter::check(run, wire, manifest).await;
        let emits = manifest.supported_triggers.iter().any(|it| it == "webhook");
        let name = name.or(manifest.adapter_type.as_deref()).unwrap_or_default();
        doors::check(run, stand_in, name, [emits, wakes]).await;
    }
}

/// A module that names no kind may serve plugins as well as an adapter.
fn is_adapter(manifest: &Manifest) -> bool {
    let lists_types = manifest.methods.iter().any(|it| it == "listEntryPoints");
    manifest.kind() == Kind::Adapter || (manifest.kind.is_none() && lists_types)
}

/// A name that nothing has.
fn made_up() -> String {
    format!("lf-conformance-{}", hex::encode(rand::random::<[u8; 6]>()))
}
