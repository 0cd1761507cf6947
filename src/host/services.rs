//! Builds the call path, and the services below it.

use std::ops::Deref;
use std::sync::Arc;

use lf_call::authorizer::Authorizer;
use lf_call::credentials::{Credentials, Refresher};
use lf_call::files::FileStore;
use lf_call::limits::Limits;
use lf_call::modules::{HostInfo, Supervisor};
use lf_call::path::{CallPath, Pipeline};
use lf_call::runs::Runs;
use lf_call::slots::{BundledStore, Slots};
use lf_config::{Project, SlotBackend};
use lf_protocol::Slot;
use lf_protocol::slots::Store;
use lf_supervisor::logs::LogBuffer;
use lf_supervisor::plain::Resources;
use tokio_util::sync::CancellationToken;

use super::descriptors;
use super::installs::StoredInstalls;
use super::processes::Processes;

/// The parts that features and routes are built from. Each takes the few that it uses. The parts
/// of the call path are reached through `Deref`.
pub struct Services {
    pub project: Arc<Project>,
    pub log_buffer: Arc<LogBuffer>,
    /// Cancelled when the shutdown is asked for.
    pub closing: CancellationToken,
    pub supervisor: Arc<Supervisor>,
    pub processes: Arc<Processes>,
    pub slots: Arc<Slots>,
    pub store: Arc<dyn Store>,
    pub credentials: Arc<Credentials>,
    pub runs: Arc<Runs>,
    pub calls: Arc<CallPath>,
}

impl Deref for Services {
    type Target = Pipeline;

    fn deref(&self) -> &Pipeline {
        &self.calls.pipeline
    }
}

impl Services {
    pub async fn open(
        project: &Arc<Project>,
        host_info: HostInfo,
        team: String,
        bundled_store: Option<BundledStore>,
        processes: &Arc<Processes>,
    ) -> anyhow::Result<Self> {
        let installs = StoredInstalls::default();
        let Resources { reaper, registry, log_buffer, .. } = processes.resources();
        let supervisor = Supervisor::new(
            Arc::clone(reaper),
            registry.clone(),
            Arc::clone(log_buffer),
            installs.clone(),
            host_info.clone(),
        );
        // The reaper has raised the open-file limit by now.
        descriptors::divide(project);
        lf_http::budget::configure(project.max_body_size);
        project.modules.iter().for_each(|spec| drop(supervisor.add(Arc::clone(spec))));
        let slots = Arc::new(Slots::open(project, bundled_store, &supervisor).await?);
        let store = Arc::clone(&slots.store);
        let (key, written) = (project.key.clone(), project.connections.clone());
        let credentials = Credentials::new(Arc::clone(&store), key, written);
        let credentials = Arc::new(credentials.kept_in(slots.secrets.clone()));
        installs.read_from(&credentials);
        let runs =
            Runs::open(Arc::clone(&store), project.max_run_cost, &project.location.state_dir)?;
        let files = Arc::new(FileStore::new(Arc::clone(&slots), project));
        let authorizer = Arc::new(Authorizer {
            supervisor: Arc::clone(&supervisor),
            credentials: Arc::clone(&credentials),
            files: Arc::clone(&files),
        });
        let pipeline = Pipeline {
            authorizer,
            max_body_size: project.max_body_size,
            credentials: Arc::clone(&credentials),
            refresher: Refresher::new(Arc::clone(&credentials), project.max_body_size),
            files,
            limits: Arc::new(Limits::new(
                Arc::clone(&slots.limiter),
                matches!(project.core.get(&Slot::Limiter), Some(SlotBackend::Bundled { .. })),
                team,
                &project.location.state_dir,
            )?),
            history: Arc::default(),
            metrics: Arc::default(),
            runs: Arc::clone(&runs),
            public_url: Arc::default(),
            recorder: Arc::default(),
            after_replayed: Default::default(),
            host_info,
        };
        let (project, log_buffer) = (Arc::clone(project), Arc::clone(log_buffer));
        let (closing, calls) = (CancellationToken::new(), Arc::new(CallPath { pipeline }));
        Ok(Self {
            project,
            log_buffer,
            closing,
            supervisor,
            processes: Arc::clone(processes),
            slots,
            store,
            credentials,
            runs,
            calls,
        })
    }
}
