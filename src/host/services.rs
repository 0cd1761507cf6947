//! Builds the call path, and the services below it.

use std::sync::{Arc, OnceLock};

use anyhow::Context;
use lf_call::credentials::{Credentials, Refresher};
use lf_call::files::FileStore;
use lf_call::limits::Limits;
use lf_call::metrics::Metrics;
use lf_call::modules::{HostInfo, Supervisor};
use lf_call::path::{CallPath, CallPathParts, PublicUrl};
use lf_call::recording::Recorder;
use lf_call::runs::Runs;
use lf_call::slots::{BundledStore, Slots};
use lf_config::Project;
use lf_protocol::slots::Store;
use lf_supervisor::logs::LogBuffer;
use tokio_util::sync::CancellationToken;

use super::installs::StoredInstalls;

/// The parts that features and routes are built from. Each takes the few that it uses.
pub struct Services {
    pub project: Arc<Project>,
    pub log_buffer: Arc<LogBuffer>,
    /// Cancelled when the shutdown begins.
    pub closing: CancellationToken,
    pub host_info: HostInfo,
    pub supervisor: Arc<Supervisor>,
    pub slots: Arc<Slots>,
    pub store: Arc<dyn Store>,
    pub credentials: Arc<Credentials>,
    pub refresher: Arc<Refresher>,
    pub files: Arc<FileStore>,
    pub limits: Arc<Limits>,
    pub metrics: Arc<Metrics>,
    pub runs: Arc<Runs>,
    pub public_url: Arc<OnceLock<PublicUrl>>,
    pub recorder: Arc<OnceLock<Recorder>>,
    pub calls: Arc<CallPath>,
}

impl Services {
    pub async fn open(
        project: &Arc<Project>,
        host_info: HostInfo,
        team: String,
        bundled_store: Option<BundledStore>,
        log_buffer: &Arc<LogBuffer>,
    ) -> anyhow::Result<Self> {
        let installs = StoredInstalls::default();
        let supervisor =
            Supervisor::new(Arc::clone(log_buffer), installs.clone(), host_info.clone())
                .context("cannot start the guardian process")?;
        project.modules.iter().for_each(|spec| drop(supervisor.add(Arc::clone(spec))));
        let slots = Arc::new(Slots::open(project, bundled_store, &supervisor).await?);
        let store = Arc::clone(&slots.store);
        let (key, written) = (project.key.clone(), project.connections.clone());
        let credentials = Arc::new(Credentials::new(Arc::clone(&store), key, written));
        installs.read_from(&credentials);
        let refresher = Refresher::new(Arc::clone(&credentials), project.max_body_size);
        let files = Arc::new(FileStore::new(Arc::clone(&slots)));
        let limits = Arc::new(Limits::new(Arc::clone(&slots.limiter), team));
        let runs = Runs::new(Arc::clone(&store), project.max_run_cost);
        let metrics = Arc::default();
        let (public_url, recorder) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()));
        let calls = CallPath::new(CallPathParts {
            max_body_size: project.max_body_size,
            credentials: Arc::clone(&credentials),
            refresher: Arc::clone(&refresher),
            files: Arc::clone(&files),
            limits: Arc::clone(&limits),
            metrics: Arc::clone(&metrics),
            runs: Arc::clone(&runs),
            public_url: Arc::clone(&public_url),
            recorder: Arc::clone(&recorder),
            host_info: host_info.clone(),
        });

        Ok(Self {
            project: Arc::clone(project),
            log_buffer: Arc::clone(log_buffer),
            closing: CancellationToken::new(),
            host_info,
            supervisor,
            slots,
            store,
            credentials,
            refresher,
            files,
            limits,
            metrics,
            runs,
            public_url,
            recorder,
            calls,
        })
    }
}
