//! The stored connections and installs, and the connections in the secrets file that they override.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use lf_api::connections::{Connection, Health, Source};
use lf_config::{Entry, KeySource, ModuleSpec};
use lf_protocol::slots::{KvClient, Store};
use lf_protocol::{Address, CallError, code};
use parking_lot::RwLock;

use super::fields::Fields;
use super::keeper::{Author, Keeper, Kept, Place, Version, not_changed};
use super::lease::with_lease;
use super::note::NOTES;
use super::record::Record;
use super::slot::SlotKeeper;
use super::vault::{Vault, unavailable};
use crate::dispatch::refusal;
use crate::slots::ModuleSlot;

/// The longest name of a connection, which must fit in a key of the store.
pub const MAX_NAME_LEN: usize = 200;
/// Each conflict means that another change got through, so this many mean a faulty keeper.
const MAX_CONFLICTS: usize = 100;

/// Records by module and name.
type Records = BTreeMap<(String, String), Result<Record, Damaged>>;

pub struct Credentials {
    store: Arc<dyn Store>,
    vault: Arc<Vault>,
    pub(super) keeper: Arc<dyn Keeper>,
    changes: AtomicU64,
    /// How many of the changes were a user's, which may have chosen another default.
    edits: AtomicU64,
    /// Each module's default connection, with `edits` from before it was looked for.
    defaults: RwLock<BTreeMap<String, (u64, String)>>,
    /// The connections in the secrets file and the environment, by name.
    file_entries: RwLock<BTreeMap<String, Entry>>,
    /// For each file entry that a reload has written, the addresses that its module has been given
    /// since. `None` stands for a local process.
    destinations: RwLock<BTreeMap<String, Vec<Option<Address>>>>,
}

/// An install as it was before it was saved.
pub struct FormerInstall(Option<Kept>);

#[derive(Debug, thiserror::Error)]
#[error("the connection `{0}` has been deleted")]
pub struct Deleted(String);

/// A connection whose stored record cannot be read.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Damaged {
    message: String,
    /// Known only if the secrets file has the connection too.
    pub default: Option<bool>,
}

impl From<Damaged> for CallError {
    fn from(damaged: Damaged) -> Self {
        refusal(code::MODULE_UNAVAILABLE, damaged)
    }
}

pub(super) fn is_default(record: &Result<Record, Damaged>) -> bool {
    record.as_ref().map_or_else(|damaged| damaged.default == Some(true), |record| record.default)
}

/// Checks that a stored connection may have this name.
pub fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-.@+".contains(c);
    ensure!(
        (1..=MAX_NAME_LEN).contains(&name.len()) && name.chars().all(is_plain),
        "a connection's name is up to {MAX_NAME_LEN} letters, digits and `_-.@+`"
    );
    Ok(())
}

impl Credentials {
    pub fn new(store: Arc<dyn Store>, key: KeySource, entries: BTreeMap<String, Entry>) -> Self {
        let vault = Arc::new(Vault::new(Arc::clone(&store), key));
        Self {
            keeper: vault.clone(),
            vault,
            store,
            changes: AtomicU64::new(0),
            edits: AtomicU64::new(0),
            defaults: RwLock::default(),
            file_entries: entries.into(),
            destinations: RwLock::default(),
        }
    }

    /// Keeps the connections and installs in the `secrets` slot, if a module fills it.
    pub fn kept_in(self, slot: Option<Arc<ModuleSlot>>) -> Self {
        let Some(slot) = slot else { return self };
        let module = slot.module().name().to_owned();
        Self { keeper: Arc::new(SlotKeeper::new(slot, module, Arc::clone(&self.vault))), ..self }
    }

    /// Runs `work` under the record's lock, as a change of a whole entry needs.
    async fn locked<T>(&self, place: &Place, work: impl Future<Output = T>) -> Result<T> {
        let unlock = self.keeper.lock(place).await?;
        let outcome = work.await;
        if let Some(unlock) = unlock {
            unlock.await;
        }
        Ok(outcome)
    }

    /// Runs `work` while nothing else can refresh the record. Unlike the lock, the lease is renewed
    /// for as long as the work takes.
    pub(super) async fn exclusively<T>(
        &self,
        place: &Place,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        let lease = format!("lease/{}", place.path());
        with_lease(&self.vault, &lease, self.locked(place, Box::pin(work))).await?
    }

    /// Fails if the connection could not be saved, so that nobody signs in for nothing.
    pub async fn check_writable(&self, module: &str, name: &str) -> Result<(), CallError> {
        self.keeper.check_writable(&Place::connection(module, name)).await.map_err(not_changed)
    }

    /// A number that rises whenever this process may have changed a connection.
    pub(super) fn changes(&self) -> u64 {
        self.changes.load(SeqCst)
    }

    pub(super) fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    pub(super) fn note_edit(&self) {
        self.edits.fetch_add(1, SeqCst);
        self.changes.fetch_add(1, SeqCst);
    }

    /// The vault also keeps the other secrets that the host is given.
    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    /// Takes the entries of a reload, and the modules that they were written for.
    pub fn set_file_entries(&self, entries: BTreeMap<String, Entry>, modules: &[Arc<ModuleSpec>]) {
        let addresses: BTreeMap<_, _> =
            modules.iter().map(|spec| (&spec.name, spec.address())).collect();
        let (mut current, mut destinations) =
            (self.file_entries.write(), self.destinations.write());
        destinations.retain(|name, _| entries.contains_key(name));
        for (name, entry) in &entries {
            if current.get(name).is_none_or(|old| old.fields != entry.fields) {
                destinations.insert(name.clone(), Vec::new());
            }
            let address = addresses.get(&entry.module).copied().flatten().cloned();
            if let Some(known) = destinations.get_mut(name).filter(|all| !all.contains(&address)) {
                known.push(address);
            }
        }
        *current = entries;
        self.note_edit();
    }

    /// False if `name` was written for a new address of its module, and `spec` has the old one. An
    /// old instance serves until the new one is ready, and for good if that fails to start.
    pub(super) fn is_meant_for(&self, name: &str, spec: &ModuleSpec) -> bool {
        let destinations = self.destinations.read();
        destinations.get(name).is_none_or(|all| all.iter().any(|to| to.as_ref() == spec.address()))
    }

    /// The stored part of a module's install.
    pub async fn install(&self, module: &str) -> Result<Fields, CallError> {
        let Some(opened) = self.open_install(module).await? else { return Ok(Fields::new()) };
        opened.contents.map(|install| install.fields).map_err(|unreadable| {
            let remedy = format_args!("replace it with `lf connect {module}`");
            refusal(code::MODULE_UNAVAILABLE, unreadable.advising(remedy))
        })
    }

    /// As [`install`](Self::install), but `None` if the record cannot be read.
    pub async fn readable_install(&self, module: &str) -> Result<Option<Fields>, CallError> {
        let Some(opened) = self.open_install(module).await? else { return Ok(Some(Fields::new())) };
        Ok(opened.contents.ok().map(|install| install.fields))
    }

    /// Returns what was kept before, for [`restore_install`](Self::restore_install).
    pub async fn save_install(
        &self,
        module: &str,
        fields: Fields,
    ) -> Result<FormerInstall, CallError> {
        let before = self.open_install(module).await?;
        self.put_install(&Place::install(module), fields).await.map_err(not_changed)?;
        Ok(FormerInstall(before))
    }

    pub async fn restore_install(
        &self,
        module: &str,
        FormerInstall(before): FormerInstall,
    ) -> Result<(), CallError> {
        let place = Place::install(module);
        let restore = async {
            match before {
                None => self.put_install(&place, Fields::new()).await,
                Some(Kept { contents: Ok(record), .. }) => {
                    self.put_install(&place, record.fields).await
                }
                // A record that cannot be read goes back as it was, since a newer lf may read it.
                Some(Kept { version: Version::Sealed(stored), .. }) => {
                    self.put_install(&place, Fields::new()).await?;
                    self.vault.kv.set(&place.path(), stored).await
                }
                Some(Kept { version: Version::Slot(_), .. }) => Ok(()),
            }
        };
        restore.await.map_err(not_changed)
    }

    async fn put_install(&self, place: &Place, fields: Fields) -> Result<()> {
        let put = async {
            match fields.is_empty() {
                true => self.keeper.delete(place).await.map(drop),
                false => self.keeper.put(place, &Record { fields, ..Record::default() }).await,
            }
        };
        self.locked(place, put).await?
    }

    async fn open_install(&self, module: &str) -> Result<Option<Kept>, CallError> {
        self.keeper.read(&Place::install(module)).await.map_err(unavailable)
    }

    pub async fn connection(&self, name: &str) -> Result<Option<Entry>, CallError> {
        let Some(((module, _), record)) =
            self.load_named(name).await.map_err(unavailable)?.pop_first()
        else {
            return Ok(None);
        };
        let Record { credential, default, fields, .. } = record?;
        Ok(Some(Entry { module, credential, default, fields }))
    }

    pub async fn list(&self) -> Result<Vec<Connection>, CallError> {
        Ok(self.describe(self.load_all(None).await.map_err(unavailable)?))
    }

    /// One item of the [`list`](Self::list). It finds a damaged connection too.
    pub async fn find(&self, name: &str) -> Result<Option<Connection>, CallError> {
        Ok(self.describe(self.load_named(name).await.map_err(unavailable)?).into_iter().next())
    }

    fn describe(&self, records: Records) -> Vec<Connection> {
        let describe = |((module, name), record): ((String, String), Result<Record, Damaged>)| {
            let error = record.as_ref().err().map(Damaged::to_string);
            let file_entry = self.file_entry(&module, &name);
            let known = || file_entry.as_ref().map(|entry| Record::new(entry, Some(entry)));
            let record = record.ok().or_else(known).unwrap_or_default();
            let advice = record.sign_in_advice(&module, &name);
            Connection {
                name,
                module,
                default: record.default,
                source: if record.basis.is_some() { Source::File } else { Source::Store },
                health: match record.refused_at {
                    _ if error.is_some() => Health::Damaged,
                    Some(_) => Health::Refused,
                    None if record.is_usable(Timestamp::now()) => Health::Ok,
                    None => Health::Expired,
                },
                error: error.or(advice),
                expires_at: record.expires_at(),
                credential: record.credential,
                fields: record.fields.into_keys().collect(),
            }
        };
        records.into_iter().map(describe).collect()
    }

    /// If the secrets file has `name` too, this overrides that entry until the user edits it.
    pub async fn save(&self, name: &str, entry: Entry) -> Result<(), CallError> {
        let save = async {
            if self.file_entry(&entry.module, name).is_none() {
                check_name(name)?;
            }
            let mut named = self.load_named(name).await?.into_keys();
            if let Some((owner, _)) = named.find(|(owner, _)| *owner != entry.module) {
                bail!("`{name}` is a connection of module `{owner}`; choose another name");
            }
            let record = Record::new(&entry, self.overridden(name, &entry)?.as_ref());
            let now = Some(Timestamp::now());
            let record = Record { entered_at: now, renewed_at: now, ..record };
            let place = Place::connection(&entry.module, name);
            self.locked(&place, self.keeper.put(&place, &record)).await??;
            self.clear_other_defaults(name, &entry).await
        };
        let saved = save.await;
        self.note_edit();
        saved.map_err(not_changed)
    }

    /// Applies only what differs between `before` and `after`, so that a concurrent refresh stays.
    pub async fn update(&self, name: &str, before: &Entry, after: &Entry) -> Result<(), CallError> {
        self.overridden(name, after).map_err(unavailable)?;
        let mut changes = after.fields.clone();
        changes.retain(|field, value| before.fields.get(field) != Some(value));
        let is_removed =
            |field: &str| before.fields.contains_key(field) && !after.fields.contains_key(field);
        let edit = |record: &mut Record| {
            record.fields.retain(|field, _| !is_removed(field));
            changes.keys().for_each(|field| drop(record.fields.remove(&field.to_lowercase())));
            record.fields.extend(changes.clone());
            if !changes.is_empty() {
                record.entered_at = Some(Timestamp::now());
                record.clear_refusal();
            }
            record.default = after.default;
        };
        let update = async {
            let place = Place::connection(&after.module, name);
            self.locked(&place, self.change_as(Author::User, &after.module, name, edit)).await??;
            self.clear_other_defaults(name, after).await
        };
        let updated = update.await;
        self.note_edit();
        updated.map_err(not_changed)
    }

    /// Deletes what is kept under `name`, and returns whether there was anything.
    pub async fn delete(&self, name: &str) -> Result<bool, CallError> {
        let is_named = |place: &Place| place.name.as_deref() == Some(name);
        let delete = async {
            let mut had_any = false;
            // `load_named` would leave out the override of an entry that has since left the file.
            for (place, _) in self.keeper.connections_named(name).await? {
                had_any |= self.locked(&place, self.keeper.delete(&place)).await??;
            }
            let noted = Vec::from_iter(self.noted().await?.into_iter().filter(is_named));
            for place in noted {
                had_any |= self.vault.kv.delete(&format!("{NOTES}{}", place.path())).await?;
            }
            Ok(had_any)
        };
        let deleted = delete.await;
        self.note_edit();
        deleted.map_err(not_changed)
    }

    /// A connection's effective record.
    pub(super) async fn load(&self, module: &str, name: &str) -> Result<Option<Record>, CallError> {
        let opened =
            self.keeper.read(&Place::connection(module, name)).await.map_err(unavailable)?;
        Ok(self.effective(module, name, opened)?)
    }

    /// The records among which `module`'s default is. Once a default has been found, only its record
    /// is read for as long as it says that it is the default.
    pub(super) async fn load_for_default(&self, module: &str) -> Result<Records> {
        let edits = self.edits.load(SeqCst);
        let known = self.defaults.read().get(module).filter(|known| known.0 == edits).cloned();
        if let Some((_, name)) = known {
            let opened = self.keeper.read(&Place::connection(module, &name)).await?;
            if let Ok(Some(record)) = self.effective(module, &name, opened)
                && record.default
            {
                return Ok([((module.into(), name), Ok(record))].into());
            }
        }
        let all = self.load_all(Some(module)).await?;
        let mut defaults = all.iter().filter(|(_, record)| is_default(record));
        // A record that names its credential is a candidate whatever the module declares.
        if let (Some(((_, name), Ok(Record { credential: Some(_), .. }))), None) =
            (defaults.next(), defaults.next())
        {
            self.defaults.write().insert(module.into(), (edits, name.clone()));
        }
        Ok(all)
    }

    /// The effective records of one module or of all.
    pub(super) async fn load_all(&self, only: Option<&str>) -> Result<Records> {
        let kept = self.keeper.connections(only).await?;
        Ok(self
            .with_file_entries(kept, |_, entry| only.is_none_or(|module| entry.module == module)))
    }

    async fn load_named(&self, name: &str) -> Result<Records> {
        let kept = self.keeper.connections_named(name).await?;
        Ok(self.with_file_entries(kept, |other, _| other == name))
    }

    /// The effective records of `kept`, and of the file's entries that are wanted.
    fn with_file_entries(
        &self,
        kept: Vec<(Place, Kept)>,
        is_wanted: impl Fn(&str, &Entry) -> bool,
    ) -> Records {
        let mut all = BTreeMap::new();
        for (Place { module, name }, kept) in kept {
            all.extend(name.map(|name| ((module, name), Some(kept))));
        }
        for (name, entry) in self.file_entries.read().iter() {
            if is_wanted(name, entry) {
                all.entry((entry.module.clone(), name.clone())).or_default();
            }
        }
        let effective = all.into_iter().filter_map(|((module, name), opened)| {
            let record = self.effective(&module, &name, opened).transpose()?;
            Some(((module, name), record))
        });
        effective.collect()
    }

    /// Edits a connection's effective record without losing a concurrent change.
    pub(super) async fn change(
        &self,
        module: &str,
        name: &str,
        edit: impl Fn(&mut Record),
    ) -> Result<Record> {
        self.change_as(Author::Provider, module, name, edit).await
    }

    async fn change_as(
        &self,
        author: Author,
        module: &str,
        name: &str,
        edit: impl Fn(&mut Record),
    ) -> Result<Record> {
        let place = Place::connection(module, name);
        for _ in 0..MAX_CONFLICTS {
            let opened = self.keeper.read(&place).await?;
            let version = opened.as_ref().map(|opened| opened.version.clone());
            let record = self.effective(module, name, opened)?;
            let mut record = record.ok_or_else(|| Deleted(name.into()))?;
            edit(&mut record);
            let wrote = self.keeper.swap(&place, version, &record, author).await;
            self.changes.fetch_add(1, SeqCst);
            if wrote? {
                return Ok(record);
            }
        }
        bail!("{MAX_CONFLICTS} writes of {place} in a row met another version")
    }

    /// The file entry does not stand in for a record that cannot be read: its refresh token may
    /// have been spent, and some providers revoke the account if it is offered again.
    fn effective(
        &self,
        module: &str,
        name: &str,
        opened: Option<Kept>,
    ) -> Result<Option<Record>, Damaged> {
        let file_entry = self.file_entry(module, name);
        let stored = opened.map(|opened| opened.contents).transpose().map_err(|unreadable| {
            let name = shell_words::quote(name);
            let message = unreadable.advising(format_args!(
                "run `lf credential add {module} --name {name}` or `lf credential delete {name}`"
            ));
            Damaged { message, default: file_entry.as_ref().map(|entry| entry.default) }
        })?;
        Ok(Record::effective(file_entry.as_ref(), stored))
    }

    /// Whether `record` overrode a file entry that has since been changed or removed.
    pub(super) fn has_ended(&self, place: &Place, record: &Record) -> bool {
        let file_entry = |name| self.file_entry(&place.module, name);
        place.name.as_deref().is_some_and(|name| !record.counts_beside(file_entry(name).as_ref()))
    }

    /// The connections that the store has a note about, because the `secrets` slot has kept them.
    pub(super) async fn noted(&self) -> Result<Vec<Place>> {
        let notes = self.vault.kv.list(NOTES).await?;
        Ok(notes.iter().filter_map(|note| Place::parse(note.key.strip_prefix(NOTES)?)).collect())
    }

    fn file_entry(&self, module: &str, name: &str) -> Option<Entry> {
        self.file_entries.read().get(name).filter(|entry| entry.module == module).cloned()
    }

    /// The file entry that `entry` would override. Fails if that would change its `default`.
    fn overridden(&self, name: &str, entry: &Entry) -> Result<Option<Entry>> {
        let file_entry = self.file_entry(&entry.module, name);
        ensure!(
            file_entry.as_ref().is_none_or(|file_entry| file_entry.default == entry.default),
            "`{name}` comes from the secrets file or the environment; set its `default` there"
        );
        Ok(file_entry)
    }

    async fn clear_other_defaults(&self, name: &str, entry: &Entry) -> Result<()> {
        if entry.default {
            for ((module, other), record) in self.load_all(Some(&entry.module)).await? {
                if other != name
                    && record.is_ok_and(|record| record.default && record.basis.is_none())
                {
                    self.change(&module, &other, |record| record.default = false).await?;
                }
            }
        }
        Ok(())
    }
}
