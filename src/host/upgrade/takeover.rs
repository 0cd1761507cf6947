//! The start of a binary that has been handed a host, until it serves or falls back.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Context, anyhow};
use futures_util::future::join_all;
use lf_api::upgrade::{Upgrade, UpgradeState};
use lf_protocol::display_duration;
use parking_lot::Mutex;

use super::handover::{Descriptors, Handover, Notes, monotonic_now};
use super::launch::Launch;
use crate::host::commands::ModuleCommands;

pub struct Takeover {
    notes: Notes,
    lock: &'static File,
    launch: Arc<Launch>,
    /// Taken by whichever comes first: the commit, a failure or the deadline.
    handover: Arc<Mutex<Option<Handover>>>,
    /// Dropping it ends the thread that waits for the deadline.
    deadline: Mutex<Option<mpsc::Sender<()>>>,
}

impl Takeover {
    pub fn new(handover: Handover, launch: &Arc<Launch>) -> Self {
        Self {
            notes: handover.notes.clone(),
            lock: handover.lock,
            launch: Arc::clone(launch),
            handover: Arc::new(Mutex::new(Some(handover))),
            deadline: Mutex::default(),
        }
    }

    /// Starts the deadline, on a thread that runs even if the host's is stuck. SIGHUP must have its
    /// handler by now.
    pub fn begin(&self) -> anyhow::Result<()> {
        self.handover.lock().as_ref().map(Handover::settle).transpose()?;
        let (sender, cancelled) = mpsc::channel();
        *self.deadline.lock() = Some(sender);
        let (handover, launch) = (Arc::clone(&self.handover), Arc::clone(&self.launch));
        let timeout = self.notes.timeout;
        thread::Builder::new().name("lf-deadline".into()).spawn(move || {
            if cancelled.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout) {
                let late = anyhow!("it was not ready within {}", display_duration(timeout));
                if let Some(error) = fall_back(&handover, &launch, &late) {
                    tracing::error!("upgrade: {error:#}");
                    std::process::exit(1);
                }
            }
        })?;
        Ok(())
    }

    pub fn project_file(&self) -> &Path {
        &self.notes.project_file
    }

    pub fn state_dir(&self) -> &Path {
        &self.notes.state_dir
    }

    pub fn lock(&self) -> &'static File {
        self.lock
    }

    pub fn control_path(&self) -> &Path {
        &self.notes.control_path
    }

    /// The upgrade as it stands until [`commit`](Self::commit).
    pub fn upgrade(&self) -> Upgrade {
        self.notes.upgrade.clone()
    }

    /// The handover keeps the originals, in case it falls back.
    pub fn copy_listeners(&self) -> io::Result<Descriptors> {
        let handover = self.handover.lock();
        let listeners = handover.iter().flat_map(|handover| &handover.listeners);
        listeners.map(|(role, listener)| Ok((*role, listener.try_clone()?))).collect()
    }

    /// Starts the modules that were ready before. Fails if one does not start and the previous
    /// binary can take over. That one cannot once the store is open, if it has been migrated.
    pub async fn start_modules(&self, modules: &ModuleCommands) -> anyhow::Result<()> {
        let can_fall_back = self.handover.lock().as_mut().is_some_and(|handover| {
            handover.previous.take_if(|_| !self.notes.upgrade.migrates.is_empty());
            handover.previous.is_some()
        });
        let known = self.notes.ready.iter().filter(|name| modules.get(name).is_ok());
        let started = join_all(known.map(|name| modules.start(name))).await;
        let started = started.into_iter().filter(|_| can_fall_back).collect::<Result<(), _>>();
        started.context("a module that was ready did not start")
    }

    /// Gives up the previous binary. Returns the parked connections, and how the upgrade has ended.
    pub fn commit(&self) -> (Descriptors, Upgrade) {
        self.deadline.lock().take();
        let connections = self.handover.lock().take().map(|handover| handover.connections);
        let paused = monotonic_now().saturating_sub(self.notes.paused_at);
        let upgrade = self.upgrade();
        let state = if upgrade.error.is_some() { UpgradeState::Failed } else { UpgradeState::Done };
        let paused_ms = Some(lf_base::clock::millis(paused));
        (connections.unwrap_or_default(), Upgrade { state, paused_ms, ..upgrade })
    }

    /// Runs the previous binary in place of this one, if that is still possible.
    pub fn fail(&self, cause: anyhow::Error) -> anyhow::Error {
        fall_back(&self.handover, &self.launch, &cause).unwrap_or(cause)
    }
}

/// Returns `None` if there is no binary to fall back to, and an error if it cannot run.
fn fall_back(
    handover: &Mutex<Option<Handover>>,
    launch: &Launch,
    cause: &anyhow::Error,
) -> Option<anyhow::Error> {
    // The lock is held to the end, so that the host cannot begin to serve meanwhile.
    let mut handover = handover.lock();
    Some(handover.take_if(|handover| handover.previous.is_some())?.fall_back(launch, cause))
}
