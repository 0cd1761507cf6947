//! Checks a module that someone else runs, at an address.

use lf_http::{Auth, Endpoint};
use lf_protocol::Address;

use crate::client::ModuleClient;
use crate::plan::Plan;
use crate::report::Report;
use crate::run::Run;
use crate::stub_host::StubHost;
use crate::{envelope, suites};

pub async fn check(
    address: Address,
    auth: Option<Auth>,
    plan: &Plan,
    report: &mut Report<'_>,
) -> anyhow::Result<()> {
    let team = uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string();
    let client = ModuleClient::new(Endpoint::new(address, None)?, auth.as_slice(), &team, plan)?;
    let stub_host = (!plan.wait_for_push.is_zero()).then(|| StubHost::open(plan.host, &team, None));
    let stub_host = stub_host.transpose()?;
    if let Some(stub_host) = &stub_host {
        stub_host.accept_keys(auth.into_iter().collect());
        plan.announce(&stub_host.url);
    }
    let run = &mut Run::new(plan, report);
    if let Some(manifest) = envelope::manifest(run, &client).await {
        suites::check(run, &client, &manifest, stub_host.as_ref(), None).await;
    }
    Ok(())
}
