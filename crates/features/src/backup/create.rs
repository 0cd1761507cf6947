//! Writes a backup.
//!
//! The store is read first. A stored file is on disk before anything can refer to it, and never
//! changes, so the files that are read afterwards include all that the store's snapshot names. None
//! may leave the folder for the store in between.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use lf_base::Secret;
use lf_call::credentials::{Key, read_keys};
use lf_call::files::FolderHold;
use lf_call::slots::BundledStore;
use lf_config::{KeySource, Project, SlotBackend};
use lf_discovery::state;
use lf_protocol::Slot;

use super::format::{self, Manifest, Summary, Writer};
use super::sealed::Keyring;
use super::selection::{Options, Selection};
use super::tree::{self, Choice};
use super::working_files::refuse_unfinished_restore;
use super::{encryption, store};

/// The store as it was at one instant, in a file that has no name.
pub struct Snapshot<'a> {
    project: &'a Project,
    options: Options<'a>,
    export: Option<File>,
    /// The files of the store's database, which the export stands for.
    database: Vec<PathBuf>,
    keys: Vec<Key>,
    summary: Summary,
    _hold: FolderHold,
}

impl<'a> Snapshot<'a> {
    /// Hosts may be running.
    pub async fn take(project: &'a Project, options: Options<'a>) -> Result<Self> {
        let (location, secrets) = (&project.location, options.passphrase.is_some());
        refuse_unfinished_restore(location)?;
        if !location.state_dir.exists() {
            state::prepare(location)?;
        }
        let keys = if secrets { read_keys(&project.key)? } else { Vec::new() };
        let summary = Summary { secrets, ..Summary::default() };
        let mut snapshot = Self {
            project,
            options,
            export: None,
            database: Vec::new(),
            keys,
            summary,
            _hold: FolderHold::take(&location.state_dir),
        };
        if let Some(bundled) = BundledStore::of(project, Duration::ZERO).await? {
            snapshot.read_store(&bundled).await?;
        }
        Ok(snapshot)
    }

    async fn read_store(&mut self, bundled: &BundledStore) -> Result<()> {
        let folder = &self.project.location.state_dir;
        let failed = || format!("cannot write in {}", folder.display());
        let file = tempfile::tempfile_in(folder).with_context(failed)?;
        let mut keyring = Keyring::new(self.keys.drain(..));
        // A record in a newer format is copied like any other.
        let survey = |part: &_, _| drop(keyring.survey(part));
        self.summary.store = store::write(bundled, &mut BufWriter::new(&file), survey).await?;
        if self.summary.secrets {
            keyring.check(&self.project.key)?;
        }
        // The other keys in the file may be other projects'.
        (self.keys, self.export) = (keyring.into_used(), Some(file));
        for file in bundled.file.iter().filter_map(|file| file.canonicalize().ok()) {
            self.database.extend(["", "-journal", "-shm", "-wal"].map(|suffix| {
                let mut path = file.clone().into_os_string();
                path.push(suffix);
                path.into()
            }));
        }
        Ok(())
    }

    pub fn write(mut self, out: &mut dyn Write) -> Result<Summary> {
        match self.options.passphrase {
            None => self.write_tar(out)?,
            Some(passphrase) => {
                let mut encrypted = encryption::encrypt(out, passphrase)?;
                self.write_tar(&mut encrypted)?;
                encrypted.finish()?.flush()?;
            }
        }
        self.summary.warnings.extend(kept_elsewhere(self.project));
        Ok(self.summary)
    }

    fn write_tar(&mut self, out: &mut dyn Write) -> Result<()> {
        let Project { location, secrets_file, key, .. } = self.project;
        let mut writer = Writer::new(out);
        let config = location.file.file_name().unwrap_or_default();
        writer.manifest(&Manifest::new(config.into(), self.summary.secrets))?;
        if let Some(mut export) = self.export.take() {
            export.rewind()?;
            writer.private(format::STORE, export.metadata()?.len(), &mut export)?;
        }
        let mut selection = Selection::new(self.project, &self.options, &self.database);
        let unsettled = selection.add_state(&mut writer)?;
        selection.add_project(&mut writer)?;
        if secrets_file.exists() && selection.admit_secret(secrets_file) {
            tree::add(&mut writer, secrets_file, format::SECRETS.as_ref(), &mut |_, _| {
                Choice::Follow
            })?;
        }
        if let Some(file) = key.file().filter(|file| file.exists()) {
            selection.admit_secret(file);
        } else if matches!(key, KeySource::Variable(_)) {
            selection.admit_secret("LF_SECRETS_KEY".as_ref());
        }
        if !self.keys.is_empty() {
            let text = Secret::new(format!("{}\n", Key::join(&self.keys).expose()));
            writer.private(
                format::KEY,
                text.expose().len() as u64,
                &mut text.expose().as_bytes(),
            )?;
        }
        self.summary.warnings = selection.warnings(&unsettled);
        self.summary.files = writer.finish()?;
        Ok(())
    }
}

/// Says what the project relies on that no file of it holds.
fn kept_elsewhere(project: &Project) -> Vec<String> {
    let mut warnings = Vec::new();
    for slot in [Slot::Store, Slot::Files, Slot::Secrets] {
        if let Some(name) = project.core.get(&slot).and_then(SlotBackend::installed) {
            warnings.push(format!(
                "`{name}` fills the {slot} slot, and only its own state folder is in the backup; \
                 back up what it keeps elsewhere with its own tools"
            ));
        }
    }
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let secrets = names.filter(|name| name.starts_with("LF_SECRET__") || name == "LF_API_TOKEN");
    let secrets = Vec::from_iter(BTreeSet::from_iter(secrets)).join(", ");
    if !secrets.is_empty() {
        warnings.push(format!(
            "these come from the environment, so set them again to restore: {secrets}"
        ));
    }
    warnings
}
