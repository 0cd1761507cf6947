//! The files that a process must stop without, since what it wrote would be lost, or since nothing
//! could find it or keep a second one out.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use lf_base::{FileIdentity, Secret};
use lf_call::slots::BundledStore;
use lf_discovery::{Location, Lock, state};
use lf_protocol::slots::{InstallKv, KvClient, Store};

use super::folder_watch::FolderWatch;

#[derive(Default)]
pub struct StateFiles {
    files: Vec<FileIdentity>,
    /// The store, if it has files.
    store: Option<Arc<dyn Store>>,
    /// The state folder, and the API token that commands must read there.
    token: Option<(PathBuf, Secret)>,
}

impl StateFiles {
    pub fn of_store(bundled: Option<&BundledStore>) -> anyhow::Result<Self> {
        let Some(BundledStore { store, file: Some(file), .. }) = bundled else {
            return Ok(Self::default());
        };
        let files = lf_sqlite_store::paths(file)
            .and_then(|paths| paths.into_iter().map(FileIdentity::at).collect())
            .with_context(|| format!("cannot find the files of the store {}", file.display()))?;
        Ok(Self { files, store: Some(Arc::clone(store)), token: None })
    }

    /// Adds the files by which commands find and call a host.
    pub fn with_host(mut self, location: &Location, lock: &Lock, api_token: &Secret) -> Self {
        self.files.push(lock.identity().clone());
        let is_stored = !state::is_api_token_given(location);
        Self { token: is_stored.then(|| (location.state_dir.clone(), api_token.clone())), ..self }
    }

    /// Fails if a file has been lost. Otherwise `watch` wakes when one is.
    pub async fn check(&self, watch: &mut FolderWatch) -> anyhow::Result<()> {
        let folders = self.files.iter().filter_map(|file| file.path().parent());
        folders.for_each(|folder| watch.add(folder));
        let Err(lost) = self.find_loss() else { return Ok(()) };
        if let Some(store) = &self.store {
            // A store that is asked to write finds its own loss, and saves what it can.
            let _ = InstallKv::new(Arc::clone(store), "@lf/probe").delete("none").await;
        }
        Err(lost)
    }

    fn find_loss(&self) -> anyhow::Result<()> {
        self.files.iter().try_for_each(FileIdentity::check)?;
        let Some((state_dir, token)) = &self.token else { return Ok(()) };
        ensure!(
            !state::has_lost_api_token(state_dir, token),
            "the api-token in {} has been deleted or changed",
            state_dir.display()
        );
        Ok(())
    }
}
