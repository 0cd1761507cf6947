//! Starts modules, keeps them alive and stops them.
//!
//! Each [`Module`] has one `owner` task, which drives the pure `lifecycle`. Each copy that the
//! lifecycle asks for has one `copy` task, which owns its `process`. Calls involve neither task:
//! they take a [`Lease`] on an [`Instance`] straight from the module's published view.

mod command;
mod copy;
pub mod guardian;
mod health;
mod instance;
mod keyring;
mod lifecycle;
pub mod logs;
mod memory;
mod module;
mod output;
mod owner;
mod process;
mod reaper;
mod sandbox;
pub mod signals;
pub mod sys;
mod traffic;

use std::collections::BTreeMap;
use std::fs::{DirBuilder, Metadata};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use command::CommandBuilder;
use futures_util::future::{BoxFuture, join, join_all};
use http::HeaderValue;
pub use instance::{Instance, Lease};
use keyring::Keyring;
use lf_base::Mask;
use lf_config::ModuleSpec;
use lf_http::Endpoint;
use lf_protocol::Manifest;
pub use module::{Module, ModuleError};
use parking_lot::RwLock;
pub use process::Process;
pub use reaper::{Reaper, describe_exit};
pub use sandbox::Protected;
use tokio::time::Instant;

use crate::logs::LogBuffer;

/// The conversation that a listening copy must get through before it counts as ready.
pub trait Handshake: Send + Sync {
    /// An error completes a sentence that begins with the module's name.
    fn greet<'a>(
        &'a self,
        spec: &'a ModuleSpec,
        endpoint: &'a Endpoint,
        mask: &'a Mask,
    ) -> BoxFuture<'a, anyhow::Result<Manifest>>;

    /// Whatever must be done, once the manifest is known, before the first call.
    fn open<'a>(&'a self, instance: &'a Instance) -> BoxFuture<'a, anyhow::Result<()>>;

    /// Whether a copy that has been ready still answers.
    fn probe<'a>(&'a self, instance: &'a Instance) -> BoxFuture<'a, anyhow::Result<()>>;
}

/// Where the rest of a module's install is kept.
pub trait Installs: Send + Sync {
    /// An error completes a sentence that begins with the module's name.
    fn complete<'a>(&'a self, spec: &'a ModuleSpec) -> BoxFuture<'a, anyhow::Result<ModuleSpec>>;
}

/// What every module is told of its host.
#[derive(Clone)]
pub struct HostInfo {
    pub team: HeaderValue,
    pub socket_dir: PathBuf,
    /// Where the doors answer.
    pub host_url: String,
    /// Whether a module fills the `browser` slot.
    pub has_browser: bool,
    /// What a sandbox keeps from it.
    pub protected: Protected,
}

/// A project's modules, and what they share.
pub struct Supervisor {
    pub keyring: Keyring,
    modules: RwLock<BTreeMap<String, Arc<Module>>>,
    reaper: Arc<Reaper>,
    log_buffer: Arc<LogBuffer>,
    handshake: Box<dyn Handshake>,
    installs: Box<dyn Installs>,
    host_info: HostInfo,
    sockets: AtomicU64,
}

impl HostInfo {
    pub fn door_url(&self, module: &str, door: &str) -> String {
        format!("{}/api/public/adapter/{module}/{door}", self.host_url)
    }
}

impl Supervisor {
    pub fn new(
        log_buffer: Arc<LogBuffer>,
        handshake: impl Handshake + 'static,
        installs: impl Installs + 'static,
        host_info: HostInfo,
    ) -> std::io::Result<Arc<Self>> {
        let (keyring, modules, sockets) = Default::default();
        let (reaper, handshake) = (Reaper::start()?, Box::new(handshake));
        Ok(Arc::new(Self {
            keyring,
            modules,
            reaper,
            log_buffer,
            handshake,
            installs: Box::new(installs),
            host_info,
            sockets,
        }))
    }

    /// Adds a module, stopped.
    pub fn add(self: &Arc<Self>, spec: Arc<ModuleSpec>) -> Arc<Module> {
        let module = Arc::new(Module::new(spec, Arc::clone(self)));
        self.modules.write().insert(module.name().to_owned(), Arc::clone(&module));
        module
    }

    pub fn remove(&self, name: &str) {
        self.modules.write().remove(name);
    }

    pub fn module(&self, name: &str) -> Option<Arc<Module>> {
        self.modules.read().get(name).cloned()
    }

    /// In order of name.
    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.modules.read().values().cloned().collect()
    }

    /// Stops every module with no drain and no grace.
    pub async fn kill_all(&self) {
        let modules = self.modules();
        let stops = join_all(modules.iter().map(|module| module.stop(Instant::now())));
        // The stops are sent first, so that no owner takes the kill for a crash.
        let stopped = join(stops, async { self.reaper.kill_all() });
        let _ = tokio::time::timeout(process::KILL_TIMEOUT, stopped).await;
    }

    /// A path that no other process has had, so that no call can reach the wrong copy.
    fn next_socket(&self) -> anyhow::Result<PathBuf> {
        let folder = &self.host_info.socket_dir;
        // A cleaner may have deleted the folder, and someone else may then have taken its name.
        let is_ours = |it: Metadata| it.is_dir() && it.uid() == nix::unistd::geteuid().as_raw();
        if let Err(error) = DirBuilder::new().mode(0o700).create(folder)
            && !folder.symlink_metadata().is_ok_and(is_ours)
        {
            anyhow::bail!("has no socket, since {} cannot be created: {error}", folder.display());
        }
        Ok(folder.join(format!("{}.sock", self.sockets.fetch_add(1, Ordering::Relaxed))))
    }
}
