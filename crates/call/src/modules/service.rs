//! Tells the supervisor how to run a module.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use lf_config::{ModuleSpec, Source, Supervision, Timeouts};
use lf_http::{Auth, AuthHeader, Endpoint};
use lf_protocol::{Address, Manifest};
use lf_supervisor::{Dependency, EXIT_GRACE, Service, StartDeadline, Traffic};

use super::handshake::handshake;
use super::host_info::HostInfo;
use super::instance::Instance;
use super::probe::probe;
use super::process::{Process, Spawner};

pub type Lease = lf_supervisor::Lease<ModuleService>;

/// The store that keeps the part of a module's install that is in no file.
pub trait Installs: Send + Sync {
    /// Adds the stored fields. An error completes a sentence that begins with the module's name.
    fn complete<'a>(&'a self, spec: &'a ModuleSpec) -> BoxFuture<'a, Result<ModuleSpec>>;
}

type FindDependency = dyn Fn(&str) -> Option<Arc<dyn Dependency>> + Send + Sync;

pub struct ModuleService {
    pub(super) host_info: HostInfo,
    pub(super) spawner: Spawner,
    pub(super) installs: Box<dyn Installs>,
    /// Looks up a name that `after` lists.
    pub(super) find_dependency: Box<FindDependency>,
}

pub struct Launched {
    /// The module's spec, with the stored part of its install.
    spec: Arc<ModuleSpec>,
    target: Target,
}

enum Target {
    Local(Process),
    Remote { address: Address, ca: Option<PathBuf> },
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
        spec.after.iter().filter_map(|name| (self.find_dependency)(name))
    }

    async fn launch(&self, spec: &Arc<ModuleSpec>, deadline: StartDeadline) -> Result<Launched> {
        let complete = self.installs.complete(spec);
        let complete = deadline.run("get its install from the store", complete).await??;
        // The store seldom adds anything, and then the instance shares the module's own spec.
        let spec = if complete == **spec { Arc::clone(spec) } else { Arc::new(complete) };
        let target = match &spec.source {
            Source::Local(config) => {
                Target::Local(self.spawner.spawn(&self.host_info, &spec, config).await?)
            }
            Source::Remote { address, ca } => {
                Target::Remote { address: address.clone(), ca: ca.clone() }
            }
        };
        Ok(Launched { spec, target })
    }

    fn process(launched: &Launched) -> Option<&lf_supervisor::Process> {
        match &launched.target {
            Target::Local(process) => Some(process),
            Target::Remote { .. } => None,
        }
    }

    async fn ready(&self, launched: &Launched, deadline: StartDeadline) -> Result<Instance> {
        let (spec, team) = (&launched.spec, &self.host_info.team);
        let process = match &launched.target {
            Target::Local(process) => process,
            Target::Remote { address, ca } => {
                let endpoint = Endpoint::new(address.clone(), ca.as_deref())?
                    .with_outgoing(spec.outgoing()?)?;
                return handshake(spec, endpoint, team, spec.auth.as_ref(), &[], deadline).await;
            }
        };
        let listening = "print `listening unix:<path>` or `listening <port>` on stdout";
        let address = deadline.run(listening, process.address()).await?;
        // `MODULE_TOKEN` is always sent as a bearer token, even if `auth` names another header.
        let bearer = Auth { header: AuthHeader::Bearer, secret: process.auth.secret.clone() };
        let endpoint = Endpoint::new(address, None)?.with_auth(&bearer)?;
        let instance =
            handshake(spec, endpoint, team, Some(&process.auth), &process.keys, deadline).await;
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
