//! Chooses the suites of checks that a module's manifest calls for.

use lf_config::ModuleSpec;
use lf_http::{Auth, Endpoint};
use lf_protocol::{Address, Kind, Manifest};

use crate::client::ModuleClient;
use crate::report::Report;
use crate::run::{Plan, Run};
use crate::slots::Probe;
use crate::stub_host::StubHost;
use crate::{adapter, envelope, plugins, slots};

/// Checks a module that someone else runs, at an address.
pub async fn check_url(
    address: Address,
    auth: Option<Auth>,
    plan: &Plan,
    report: &mut Report<'_>,
) -> anyhow::Result<()> {
    let team = uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string();
    let name = address.to_string();
    let client = ModuleClient::new(Endpoint::new(address, None)?, auth.as_slice(), &team, plan)?;
    let mut stub_host = None;
    if !plan.wait_for_push.is_zero() {
        stub_host.insert(StubHost::open(plan.host, &team, None)?).admit(auth.as_slice(), plan);
    }
    let run = &mut Run::new(plan, report);
    if let Some(manifest) = envelope::manifest(run, &client, &name).await {
        check(run, &client, &manifest, stub_host.as_ref(), None).await;
    }
    Ok(())
}

/// Runs every suite that applies. A module that is checked by its address has no `spec`.
pub async fn check(
    run: &mut Run<'_, '_>,
    client: &ModuleClient,
    manifest: &Manifest,
    stub_host: Option<&StubHost>,
    spec: Option<&ModuleSpec>,
) {
    envelope::check(run, client, manifest).await;
    if let (Kind::Core, Some(slot)) = (manifest.kind(), manifest.slot) {
        let settings = client.settings.as_ref().map(|json| serde_json::from_str(json.get()));
        let settings = settings.and_then(Result::ok).unwrap_or_default();
        let probe = Probe::new(manifest, &settings, client);
        slots::check(slot, &probe, &run.plan.interrupt, run.report).await;
    }
    plugins::check(run, client, manifest).await;
    if adapter::is_adapter(manifest) {
        adapter::check(run, client, manifest, stub_host, spec).await;
    }
}
