//! Takes a project's state folder, and wires a host's parts together.

use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use lf_call::credentials::{Credentials, Refresher};
use lf_call::dispatch::ReadManifest;
use lf_call::files::FileStore;
use lf_call::limits::Limits;
use lf_call::modules::{HostInfo, Supervisor};
use lf_call::path::{CallPath, CallPathParts};
use lf_call::runs::Runs;
use lf_call::slots::{BundledStore, Slots};
use lf_config::Project;
use lf_discovery::{Lock, state};
use lf_features::connectors::Connectors;
use lf_features::events::Events;
use lf_features::records::Records;
use lf_http::listen;
use lf_http::tls::Identity;
use lf_protocol::Slot;
use lf_supervisor::Protected;
use lf_supervisor::logs::LogBuffer;
use tokio::time::Instant;

use super::installs::StoredInstalls;
use super::{Host, SocketDir};

impl Host {
    /// Takes the state folder and opens the store, but starts no module.
    /// Fails with [`AlreadyRunning`](super::AlreadyRunning) if a host has it.
    ///
    /// A process opens one host, on its main thread: children die with the thread that spawned them.
    pub async fn open(project: Project, log_buffer: Arc<LogBuffer>) -> anyhow::Result<Arc<Self>> {
        Self::open_within(project, log_buffer, Duration::ZERO).await
    }

    /// As [`open`](Self::open), for a host that stays. A database that is starting too has as long
    /// to come up as a module has. The first host on a shared store sets the key that all must have.
    pub async fn open_to_serve(
        project: Project,
        log_buffer: Arc<LogBuffer>,
    ) -> anyhow::Result<Arc<Self>> {
        let patience = project.start_timeout;
        let host = Self::open_within(project, log_buffer, patience).await?;
        if host.store.is_shared() {
            host.credentials.vault().key().await?;
        }
        Ok(host)
    }

    async fn open_within(
        project: Project,
        log_buffer: Arc<LogBuffer>,
        patience: Duration,
    ) -> anyhow::Result<Arc<Self>> {
        let state_dir = &project.location.state_dir;
        state::prepare(&project.location)?;
        let lock = Lock::acquire(state_dir).await?;
        let api_token = state::api_token(state_dir)?;
        let bundled_store = BundledStore::of(&project, patience).await?;
        // Hosts that share a store are one team. A store that is a module must be told a team to start.
        let team = project.team.clone().or(bundled_store.as_ref().map(|it| it.tenant.clone()));
        let team = team.map_or_else(|| state::team(state_dir), Ok)?;
        let sockets = SocketDir::create(state_dir)?;
        let door_listener = listen((Ipv4Addr::LOCALHOST, 0).into())
            .map(Arc::new)
            .context("cannot listen on loopback")?;
        let host_info = HostInfo {
            team: team.parse().context("the team's id is not a UUID; set `team`")?,
            socket_dir: sockets.path().into(),
            host_url: format!("http://{}", door_listener.local_addr()?),
            has_browser: project.core.contains_key(&Slot::Browser),
            protected: Protected::of(&project).and(sockets.path()),
        };
        let installs = StoredInstalls::default();
        let supervisor = Supervisor::new(
            Arc::clone(&log_buffer),
            ReadManifest,
            installs.clone(),
            host_info.clone(),
        )
        .context("cannot start the guardian process")?;
        project.modules.iter().for_each(|spec| drop(supervisor.add(Arc::clone(spec))));
        let slots = Arc::new(Slots::open(&project, bundled_store, &supervisor).await?);
        let store = Arc::clone(&slots.store);
        let (key, written) = (project.key.clone(), project.connections.clone());
        let credentials = Arc::new(Credentials::new(Arc::clone(&store), key, written));
        installs.0.get_or_init(|| Arc::downgrade(&credentials));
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
        let records = Records::new(Arc::clone(&slots), Arc::clone(&runs));
        let connectors = Connectors::new(
            &project,
            Arc::clone(&calls),
            Arc::clone(&credentials),
            Arc::clone(&supervisor),
        );
        let events = Events::new(
            &project,
            Arc::clone(&store),
            Arc::clone(&calls),
            Arc::clone(&credentials),
            Arc::clone(&public_url),
            Arc::clone(&connectors),
            Arc::clone(&records),
            Arc::clone(&supervisor),
        );
        let identity = project.tls.as_ref().map(Identity::load).transpose()?.map(Arc::new);
        let (opened, (url, reloading, closing)) = (Instant::now(), Default::default());
        Ok(Arc::new(Self {
            project,
            identity,
            api_token,
            tickets: Default::default(),
            log_buffer,
            calls,
            credentials,
            refresher,
            files,
            limits,
            metrics,
            runs,
            public_url,
            recorder,
            host_info,
            connectors,
            events,
            records,
            store,
            slots,
            supervisor,
            door_listener,
            desk: Default::default(),
            url,
            opened,
            reloading,
            reloads: Default::default(),
            closing,
            sockets,
            lock,
        }))
    }
}
