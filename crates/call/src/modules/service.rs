//! Tells the supervisor how to run a module.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use http::HeaderName;
use lf_config::{ModuleSpec, Source, Supervision, Timeouts};
use lf_http::{Auth, AuthHeader, Endpoint};
use lf_protocol::{Manifest, TEAM_HEADER};
use lf_supervisor::{Dependency, EXIT_GRACE, Registry, Service, StartDeadline, Traffic};

use super::handshake::handshake;
use super::instance::Instance;
use super::process::{HostInfo, Process, Spawner};
use super::request::probe;

pub type Lease = lf_supervisor::Lease<ModuleService>;

/// The store that keeps the part of a module's install that is in no file.
pub trait Installs: Send + Sync {
    /// Adds the stored fields. An error completes a sentence that begins with the module's name.
    fn complete<'a>(&'a self, spec: &'a ModuleSpec) -> BoxFuture<'a, Result<ModuleSpec>>;
}

pub struct ModuleService {
    pub(super) host_info: HostInfo,
    pub(super) spawner: Spawner,
    pub(super) installs: Box<dyn Installs>,
    pub(super) registry: Registry,
}

pub struct Launched {
    /// The module's spec, with the stored part of its install.
    spec: Arc<ModuleSpec>,
    /// A remote module has none.
    process: Option<Process>,
}

impl Service for ModuleService {
    const NOUN: &str = "module";

    type Spec = ModuleSpec;
    type Launched = Launched;
    type Instance = Instance;
    type Description = Arc<Manifest>;

    fn timeouts(spec: &ModuleSpec) -> Timeouts {
        spec.timeouts
    }

    fn supervision(spec: &ModuleSpec) -> Option<&Supervision> {
        spec.supervision()
    }

    fn dependencies(&self, spec: &ModuleSpec) -> impl Iterator<Item = Arc<dyn Dependency>> + Send {
        spec.after.iter().filter_map(|name| self.registry.find(name))
    }

    async fn launch(&self, spec: &Arc<ModuleSpec>, deadline: StartDeadline) -> Result<Launched> {
        let complete = self.installs.complete(spec);
        let complete = deadline.run("get its install from the store", complete).await??;
        // The store seldom adds anything, and then the instance shares the module's own spec.
        let spec = if complete == **spec { Arc::clone(spec) } else { Arc::new(complete) };
        let process = match &spec.source {
            Source::Local(config) => {
                Some(self.spawner.spawn(&self.host_info, &spec, config).await?)
            }
            Source::Remote { .. } => None,
        };
        Ok(Launched { spec, process })
    }

    fn process(launched: &Launched) -> Option<&lf_supervisor::Process> {
        launched.process.as_deref()
    }

    async fn ready(&self, launched: &Launched, deadline: StartDeadline) -> Result<Instance> {
        let Launched { spec, process } = launched;
        let (team_header, team) =
            (HeaderName::from_static(TEAM_HEADER), self.host_info.team.clone());
        if let Source::Remote { address, ca } = &spec.source {
            let endpoint = Endpoint::new(address.clone(), ca.as_deref())?;
            let endpoint = endpoint.with_outgoing(spec.outgoing()?)?.with_header(team_header, team);
            let endpoint = spec.auth.iter().try_fold(endpoint, Endpoint::with_auth)?;
            return handshake(spec, endpoint, &[], deadline).await;
        }
        let process = process.as_ref().context("has no process")?;
        let listening = "print `listening unix:<path>` or `listening <port>` on stdout";
        let address = deadline.run(listening, process.address()).await?;
        // `MODULE_TOKEN` is always sent as a bearer token, even if `auth` names another header.
        let bearer = Auth { header: AuthHeader::Bearer, secret: process.auth.secret.clone() };
        let endpoint = Endpoint::new(address, None)?.with_auth(&bearer)?;
        let endpoint = endpoint.with_header(team_header, team).with_auth(&process.auth)?;
        let instance = handshake(spec, endpoint.with_lean_client(), &process.keys, deadline).await;
        match &instance {
            Ok(instance) => process.output.set_mask(instance.mask.clone()),
            Err(_) => tokio::time::sleep(EXIT_GRACE).await,
        }
        instance
    }

    async fn probe(instance: &Instance, timeout: Duration) -> Result<()> {
        probe(instance, timeout).await
    }

    fn traffic(instance: &Instance) -> &Traffic {
        &instance.traffic
    }

    fn describe(instance: &Instance) -> Arc<Manifest> {
        Arc::clone(&instance.manifest)
    }

    fn address(instance: &Instance) -> String {
        instance.endpoint.address().to_string()
    }

    fn disconnect(instance: &Instance) {
        instance.endpoint.disconnect();
    }
}
