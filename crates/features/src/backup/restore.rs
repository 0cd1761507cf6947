//! Makes a project of a backup, all or nothing.
//!
//! The whole backup is unpacked and checked first. Its files are then moved into place, in a way
//! that can be undone. The store's transaction comes last, since it cannot be. A marker keeps hosts
//! off the project meanwhile, and after a kill.

use std::fs::{self, DirBuilder, File};
use std::io::{BufReader, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use lf_base::Secret;
use lf_call::credentials::{Key, read_keys};
use lf_call::slots::FILES_FOLDER;
use lf_config::{Bundle, KeySource, Project};
use lf_discovery::{Location, Lock, state};
use lf_protocol::slots::Part;

use super::format::{self, Summary};
use super::owner::{AsOwner, Owner};
use super::placement::{Placement, give, remove, share};
use super::sealed::Keyring;
use super::selection::UNIT_FOLDERS;
use super::store::Existing;
use super::tree::{below, children, if_found};
use super::working_files::{marker, staging_folder};
use super::{encryption, store};

/// Dropping this before [`finish`](Self::finish) undoes it.
pub struct Restore {
    root: PathBuf,
    staging: PathBuf,
    config: PathBuf,
    replaces: bool,
    /// The store's export, opened while this process can still read the staging folder.
    export: Option<File>,
    /// The keys that the backup holds.
    keys: Vec<Key>,
    summary: Summary,
    placement: Placement,
    /// The project's folder, locked against another restore.
    _lock: File,
}

impl Restore {
    /// Unpacks and checks a backup, in a hidden folder in `root`. `passphrase` is called if the
    /// backup has one.
    pub fn unpack(
        input: &mut dyn Read,
        passphrase: impl FnOnce() -> Result<Secret>,
        root: &Path,
        replaces: bool,
    ) -> Result<Self> {
        let mut input = open(input, passphrase)?;
        let failed = || format!("cannot restore into {}", root.display());
        let mut placement = Placement::new(replaces);
        placement.make_folder(&std::path::absolute(root)?, 0o777, None)?;
        let root = root.canonicalize().with_context(failed)?;
        let lock = File::open(&root).with_context(failed)?;
        lock.try_lock().context("another restore is under way").with_context(failed)?;
        let staging = staging_folder(&root);
        remove(&staging).with_context(failed)?;
        DirBuilder::new().mode(0o700).create(&staging).with_context(failed)?;
        placement.adopt(&staging);

        let (manifest, files) = format::unpack(&mut input, &staging)?;
        let keys = if_found(fs::read_to_string(staging.join(format::KEY)))?.map(Secret::new);
        let keys = keys.map(|text| Key::parse_all(&text).context("the backup's key is damaged"));
        Ok(Self {
            config: root.join(manifest.config),
            export: if_found(File::open(staging.join(format::STORE)))?,
            keys: keys.transpose()?.unwrap_or_default(),
            summary: Summary { files, secrets: manifest.has_secrets, ..Summary::default() },
            root,
            staging,
            replaces,
            placement,
            _lock: lock,
        })
    }

    /// Puts every file in its place, and reads the project that they make.
    pub async fn place(&mut self, bundle: Bundle) -> Result<Project> {
        if let Ok(existing) = Location::find(Some(&self.config)) {
            refuse_running_host(&existing).await?;
        }
        let marker = marker(&self.root);
        if !marker.exists() {
            self.placement.adopt(&marker);
            File::create(&marker).and_then(|_| File::open(&self.root)?.sync_all())?;
        }
        let files = self.staging.join(format::PROJECT);
        give(&files, Owner::of(&self.root))?;
        self.placement.merge(&files, &self.root)?;

        // Only now can it be known where this machine keeps the state, the secrets and the key.
        let location = Location::find(Some(&self.config)).map_err(does_not_load)?;
        let owner = Owner::of(&location.state_dir);
        // A service reads a project that root owns through its group.
        let reader = owner.filter(|_| Owner::of(&self.root).is_none());
        if let Some(Owner { group, .. }) = reader {
            let mut placed = self.placement.placed().filter(|path| *path != self.staging);
            placed.try_for_each(|path| share(path, group))?;
        }
        self.place_state(&location, owner).await?;
        let (Project { secrets_file, key, .. }, _) = Project::inspect(&location, bundle);
        let secrets = self.staging.join(format::SECRETS);
        if secrets.exists() {
            match reader.filter(|_| !secrets_file.starts_with(&location.state_dir)) {
                Some(Owner { group, .. }) => share(&secrets, group)?,
                None => give(&secrets, owner)?,
            }
            self.place_file(&secrets, &secrets_file, owner)?;
        }
        self.place_key(&key, owner)?;
        self.placement.sync()?;
        Project::load(&location, bundle).map_err(does_not_load)
    }

    /// Each entry of the state folder is replaced whole, since a module's files belong together.
    async fn place_state(&mut self, location: &Location, owner: Option<Owner>) -> Result<()> {
        let (from, to) = (self.staging.join(format::STATE), &location.state_dir);
        if !to.exists() {
            self.placement.make_folder(to.parent().unwrap_or(to), 0o777, None)?;
            self.placement.adopt(to);
        }
        AsOwner::of(to).and_then(|_owner| state::prepare(location))?;
        refuse_running_host(location).await?;
        // What the project did not have yet when it was backed up must not outlast its store.
        for name in UNIT_FOLDERS.into_iter().chain([FILES_FOLDER]) {
            if self.replaces && to.join(name).exists() && !from.join(name).exists() {
                DirBuilder::new().mode(0o700).create(from.join(name))?;
            }
        }
        give(&from, owner)?;
        children(&from)?.iter().try_for_each(|from| self.placement.place(from, &below(to, from)))
    }

    /// A key that is here already is never replaced, since other projects may need it.
    fn place_key(&mut self, source: &KeySource, owner: Option<Owner>) -> Result<()> {
        if self.keys.is_empty() || !keys_here(source)?.is_empty() {
            return Ok(());
        }
        let nowhere = "there is no home folder to keep the key in; set LF_SECRETS_KEY_FILE";
        let (from, to) = (self.staging.join(format::KEY), source.file().context(nowhere)?);
        give(&from, owner)?;
        self.place_file(&from, to, owner)
    }

    fn place_file(&mut self, from: &Path, to: &Path, owner: Option<Owner>) -> Result<()> {
        self.placement.make_folder(to.parent().unwrap_or(to), 0o700, owner)?;
        self.placement.place(from, to)
    }

    /// Fills the store, in one transaction. If this machine has another key than the backup, the
    /// store's secrets are encrypted anew with that key.
    pub async fn import(&mut self, project: &Project) -> Result<()> {
        let (source, own) = (&project.key, keys_here(&project.key)?);
        let new = own.first().filter(|_| !self.keys.iter().all(|key| own.contains(key)));
        let Some(export) = self.export.take() else {
            ensure!(
                new.is_none(),
                "the encryption key {source} is not the backup's; name a new file in LF_SECRETS_KEY_FILE"
            );
            return Ok(());
        };
        let mut keyring = Keyring::new(self.keys.iter().chain(&own).cloned());
        let mut visit = |part: &mut Part, _| {
            let Some(new) = new else {
                // A record in a newer format is copied like any other.
                return keyring.survey(part).or(Ok(()));
            };
            match (keyring.reseal(part, new)?, part) {
                (Some(text), Part::Entry { value, .. }) => *value = text,
                (Some(text), Part::Item { item, .. }) => item.body = text,
                _ => {}
            }
            Ok(())
        };
        let mut export = BufReader::new(export);
        let existing = if self.replaces { Existing::Replace } else { Existing::Refuse };
        let imported = store::import_with(project, &mut export, existing, &mut visit);
        self.summary.store = imported.await?;
        if let Err(error) = keyring.check(source) {
            self.summary.warnings.push(error.to_string());
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Summary> {
        // The store has changed, so nothing is undone from here on.
        let cleaned = self.placement.commit().and_then(|()| Ok(remove(&self.staging)?));
        let marker = marker(&self.root);
        let unmarked = remove(&marker).and_then(|()| File::open(&self.root)?.sync_all());
        unmarked.with_context(|| format!("all is restored; now delete {}", marker.display()))?;
        self.summary.warnings.extend(cleaned.err().map(|error| format!("{error:#}")));
        Ok(self.summary)
    }
}

/// The tar file in `input`, decrypted if need be.
fn open<'a>(
    input: &'a mut dyn Read,
    passphrase: impl FnOnce() -> Result<Secret>,
) -> Result<Box<dyn Read + 'a>> {
    let (start, input) = peek(input)?;
    let (start, input): (_, Box<dyn Read>) = match start.starts_with(encryption::MAGIC) {
        true => peek(encryption::decrypt(input, passphrase)?)?,
        false => (start, input),
    };
    if start.starts_with(br#"{"format":"lf-store""#) {
        bail!("this is an export of a store, which `lf store import` reads");
    }
    ensure!(start.starts_with(format::MAGIC), "this is not a file from `lf backup`");
    Ok(input)
}

/// The first bytes of `input`, and a reader of all of it.
fn peek<'a>(mut input: impl Read + 'a) -> Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut start = Vec::new();
    let read = input.by_ref().take(32).read_to_end(&mut start);
    read.context("the backup is cut short or damaged")?;
    Ok((start.clone(), Box::new(std::io::Cursor::new(start).chain(input))))
}

/// The problems become text, since the files that they name are about to be removed.
fn does_not_load(problems: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("the project does not load on this machine: {problems}")
}

fn keys_here(source: &KeySource) -> Result<Vec<Key>> {
    match source {
        KeySource::File(path) if !path.exists() => Ok(Vec::new()),
        _ => read_keys(source),
    }
}

async fn refuse_running_host(Location { state_dir, .. }: &Location) -> Result<()> {
    if state_dir.exists() {
        let _owner = AsOwner::of(state_dir)?;
        Lock::acquire(state_dir).await.context("a restore needs every host stopped")?;
    }
    Ok(())
}
