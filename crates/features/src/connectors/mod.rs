//! Connectors: typed actions with honest outcomes, and the connections that they and triggers use.
//!
//! An `action` is one or more attempts, each a call on the one call path. What an attempt's end
//! means, and whether another follows, is decided in `outcome`.

mod action;
mod compatibility;
mod connection;
mod outcome;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use compatibility::breaks;
pub use connection::{Connected, OVERLAY, SCOPES, UNFIT, check_entry};
use lf_call::credentials::Credentials;
use lf_call::modules::Supervisor;
use lf_call::path::CallPath;
use lf_config::{AllowHosts, Overlay, Project};
use parking_lot::{Mutex, RwLock};

pub struct Connectors {
    calls: Arc<CallPath>,
    credentials: Arc<Credentials>,
    supervisor: Arc<Supervisor>,
    /// Where an overlay's path starts.
    root: PathBuf,
    allow_hosts: RwLock<AllowHosts>,
    /// By module, connection and path. Each stays as it was first read until the next reload.
    overlays: Mutex<HashMap<[String; 3], Arc<Overlay>>>,
}

impl Connectors {
    pub fn new(
        project: &Project,
        calls: Arc<CallPath>,
        credentials: Arc<Credentials>,
        supervisor: Arc<Supervisor>,
    ) -> Arc<Self> {
        let (root, allow_hosts) =
            (project.location.root.clone(), project.allow_hosts.clone().into());
        Arc::new(Self {
            calls,
            credentials,
            supervisor,
            root,
            allow_hosts,
            overlays: Mutex::default(),
        })
    }

    /// Takes on what a reload has read.
    pub fn adopt(&self, project: &Project) {
        *self.allow_hosts.write() = project.allow_hosts.clone();
        self.overlays.lock().clear();
    }
}
