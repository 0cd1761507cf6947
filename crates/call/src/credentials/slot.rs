//! Keeps records in the `secrets` slot. A connection's ref is its name, and its entry holds its
//! fields and nothing else. The rest of its record is a `note` in the store.
//!
//! A record that the slot cannot take stays in the store, and counts until the slot has an entry.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use lf_base::{Backoff, clock};
use lf_protocol::slots::{
    AssertWritable, Binding, CreateSecret, DeleteSecret, KvClient, ListSecrets, ListedSecret,
    LockSecret, ReadOnly, ReplaceSecret, ResolveSecret, SecretEntry, Secrets, UnlockSecret,
    WriteBack, WrittenBack,
};
use lf_protocol::{CallError, code};
use serde_json::value::RawValue;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use super::keeper::{Author, Keeper, Kept, NotWritable, Place, SlotVersion, Task, Version};
use super::note::{self, NOTES, Note, Unsaved};
use super::record::Record;
use super::vault::{Unreadable, Vault};

/// A lock cannot be renewed, so this covers a refresh, which may take 30 s, and its write-back.
const LOCK_TTL: Duration = Duration::from_secs(60);
/// Outlasts the lock of a holder that has died.
const LOCK_TIMEOUT: Duration = Duration::from_secs(75);
/// A waiter polls, because `secrets.lock` never waits.
const LOCK_BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
const MAX_CONCURRENT_READS: usize = 8;
const TURNS: usize = 32;

pub struct SlotKeeper {
    slot: Arc<dyn Secrets>,
    /// The name of the module that fills the slot.
    module: String,
    vault: Arc<Vault>,
    /// An entry and its note are two writes, so a record's changes take turns.
    turns: [Mutex<()>; TURNS],
    hasher: RandomState,
}

impl SlotKeeper {
    pub fn new(slot: Arc<dyn Secrets>, module: String, vault: Arc<Vault>) -> Self {
        Self { slot, module, vault, turns: Default::default(), hasher: RandomState::new() }
    }

    fn store(&self) -> &dyn Keeper {
        &*self.vault
    }

    async fn turn(&self, place: &Place) -> MutexGuard<'_, ()> {
        self.turns[self.hasher.hash_one(place) as usize % TURNS].lock().await
    }

    fn failed(&self, error: CallError) -> anyhow::Error {
        anyhow!("module `{}`, which keeps the secrets, failed: {}", self.module, error.message)
    }

    fn allowed(&self, place: &Place, answer: Result<Option<ReadOnly>, CallError>) -> Result<()> {
        let Some(ReadOnly { reason }) = answer.map_err(|error| self.failed(error))? else {
            return Ok(());
        };
        Err(NotWritable { module: self.module.clone(), place: place.clone(), reason }.into())
    }

    async fn list(&self) -> Result<Vec<ListedSecret>> {
        self.slot.list(ListSecrets {}).await.map_err(|error| self.failed(error))
    }

    /// Only the list says which module an entry is for, so no entry is read without it.
    async fn find(&self, place: &Place) -> Result<Option<ListedSecret>> {
        let mut found = self.list().await?.into_iter().filter(|entry| place_of(entry) == *place);
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => bail!(
                "module `{}` has two entries for {place}, `{}` and `{}`; merge them",
                self.module,
                first.r#ref,
                second.r#ref
            ),
            (first, _) => Ok(first),
        }
    }

    /// The ref that the record has, or would be created with.
    async fn ref_of(&self, place: &Place) -> Result<String> {
        let listed = if place.name.is_none() { self.find(place).await? } else { None };
        Ok(listed.map_or_else(|| new_ref(place), |listed| listed.r#ref))
    }

    /// The note is read first. If a change comes between the two reads, a swap then finds another
    /// note than it expects.
    async fn open(&self, listed: ListedSecret) -> Result<Option<Kept>> {
        let (place, ListedSecret { r#ref, binding, version, .. }) = (place_of(&listed), listed);
        let (credential, note) = match binding {
            Binding::Install => (None, None),
            Binding::Credential(name) => {
                (Some(name), Vault::read::<Note>(&self.vault, &note_path(&place)).await?)
            }
        };
        let stored = note.as_ref().map(|note| note.stored.clone());
        let mut seen =
            SlotVersion { r#ref, version, fields: BTreeMap::new(), note: stored, unsaved: None };
        let contents = match self.slot.resolve(ResolveSecret { r#ref: seen.r#ref.clone() }).await {
            Ok(None) => return Ok(None),
            Ok(Some(entry)) => note.map(|note| note.contents).transpose().map(|note| {
                let (record, unsaved) = note::combine(credential, &entry.fields, note);
                (seen.fields, seen.version, seen.unsaved) = (entry.fields, entry.version, unsaved);
                record
            }),
            // One malformed entry must not take the others with it.
            Err(error) if error.code == code::INVALID_RESULT => {
                Err(Unreadable::Damaged(seen.r#ref.clone()))
            }
            Err(error) => return Err(self.failed(error)),
        };
        Ok(Some(Kept { contents, version: Version::Slot(Box::new(seen)) }))
    }

    async fn create(&self, place: &Place, record: &Record) -> Result<()> {
        let r#ref = new_ref(place);
        if let Some(other) = self.list().await?.iter().find(|other| other.r#ref == r#ref) {
            let (module, owner) = (&self.module, &other.external);
            bail!("module `{module}` already has an entry `{ref}`, for `{owner}`", ref = r#ref);
        }
        self.allowed(place, self.slot.create(CreateSecret(entry(r#ref, place, record)?)).await)
    }

    async fn replace(&self, r#ref: String, place: &Place, record: &Record) -> Result<()> {
        self.allowed(place, self.slot.replace(ReplaceSecret(entry(r#ref, place, record)?)).await)
    }

    async fn note(&self, place: &Place, record: &Record, unsaved: Option<Unsaved>) -> Result<()> {
        if place.name.is_none() {
            return Ok(());
        }
        self.vault.overwrite(&note_path(place), &Note::new(record, unsaved)).await
    }

    /// Keeps the first change to a connection of the secrets file.
    async fn begin_override(&self, place: &Place, record: &Record, author: Author) -> Result<bool> {
        if self.find(place).await?.is_some() {
            return Ok(false);
        }
        match self.create(place, record).await {
            Ok(()) => self.note(place, record, None).await.map(|()| true),
            Err(error)
                if author == Author::Provider
                    && (error.is::<NotWritable>() || record.credential.is_none()) =>
            {
                tracing::warn!("the store keeps a change to {place}, encrypted, since {error}");
                self.store().swap(place, None, record, author).await
            }
            Err(error) => Err(error),
        }
    }

    async fn change(
        &self,
        place: &Place,
        seen: SlotVersion,
        record: &Record,
        author: Author,
    ) -> Result<bool> {
        let SlotVersion { r#ref, version, fields: before, note, mut unsaved } = seen;
        let current = self.vault.kv.get(&note_path(place)).await?;
        if current.as_deref().map(RawValue::get) != note.as_deref().map(RawValue::get) {
            return Ok(false);
        }
        let after = note::plain(&record.fields);
        let mut fields = note::difference(&before, &after);
        if fields.is_empty() {
            // Only the note changes, which even a read-only slot allows.
        } else if author == Author::User {
            // `secrets.replace` expects no version, and other hosts write back without the lock.
            let now = self.slot.resolve(ResolveSecret { r#ref: r#ref.clone() }).await;
            if now.map_err(|error| self.failed(error))?.is_none_or(|now| now.version != version) {
                return Ok(false);
            }
            self.replace(r#ref, place, record).await?;
            unsaved = None;
        } else {
            if unsaved.is_some() {
                fields.extend(after);
            }
            let request = WriteBack { r#ref, fields, expected_version: version };
            match self.slot.write_back(request).await.map_err(|error| self.failed(error))? {
                WrittenBack::Conflict { .. } | WrittenBack::Missing => return Ok(false),
                WrittenBack::Written { .. } => unsaved = None,
                WrittenBack::NotPersisted { why, .. } => {
                    if unsaved.is_none() {
                        tracing::warn!(
                            "the store keeps a change to {place}, encrypted, since module `{}` \
                             cannot make it durable: {why}",
                            self.module
                        );
                    }
                    unsaved = Some(Unsaved::new(&record.fields, &before, unsaved.as_ref()));
                }
            }
        }
        self.note(place, record, unsaved).await.map(|()| true)
    }
}

impl Keeper for SlotKeeper {
    fn read<'a>(&'a self, place: &'a Place) -> Task<'a, Option<Kept>> {
        Box::pin(async move {
            // A record only ever moves from the store to the slot, so in this order none is missed.
            let left = self.store().read(place).await?;
            let Some(listed) = self.find(place).await? else { return Ok(left) };
            Ok(self.open(listed).await?.or(left))
        })
    }

    fn connections<'a>(&'a self, module: Option<&'a str>) -> Task<'a, Vec<(Place, Kept)>> {
        Box::pin(async move {
            let mut all = BTreeMap::from_iter(self.store().connections(module).await?);
            let mut listed = self.list().await?;
            listed.retain(|entry| {
                entry.binding != Binding::Install && module.is_none_or(|own| entry.external == own)
            });
            let reads = stream::iter(listed).map(|listed: ListedSecret| async move {
                let place = place_of(&listed);
                anyhow::Ok(self.open(listed).await?.map(|kept| (place, kept)))
            });
            let read: Vec<_> = reads.buffer_unordered(MAX_CONCURRENT_READS).try_collect().await?;
            all.extend(read.into_iter().flatten());
            Ok(all.into_iter().collect())
        })
    }

    fn swap<'a>(
        &'a self,
        place: &'a Place,
        expected: Option<Version>,
        record: &'a Record,
        author: Author,
    ) -> Task<'a, bool> {
        Box::pin(async move {
            let _turn = self.turn(place).await;
            match expected {
                Some(Version::Slot(seen)) => self.change(place, *seen, record, author).await,
                Some(Version::Sealed(_)) => {
                    self.store().swap(place, expected, record, author).await
                }
                None => self.begin_override(place, record, author).await,
            }
        })
    }

    fn put<'a>(&'a self, place: &'a Place, record: &'a Record) -> Task<'a, ()> {
        Box::pin(async move {
            let _turn = self.turn(place).await;
            match self.find(place).await? {
                Some(listed) => self.replace(listed.r#ref, place, record).await?,
                None => self.create(place, record).await?,
            }
            self.note(place, record, None).await?;
            self.store().delete(place).await.map(drop)
        })
    }

    fn delete<'a>(&'a self, place: &'a Place) -> Task<'a, bool> {
        Box::pin(async move {
            let _turn = self.turn(place).await;
            let listed = self.find(place).await?;
            let was_listed = listed.is_some();
            if let Some(ListedSecret { r#ref, .. }) = listed {
                self.allowed(place, self.slot.delete(DeleteSecret { r#ref }).await)?;
            }
            Vault::delete(&self.vault, &note_path(place)).await?;
            Ok(self.store().delete(place).await? || was_listed)
        })
    }

    fn check_writable<'a>(&'a self, place: &'a Place) -> Task<'a, ()> {
        Box::pin(async move {
            let request = AssertWritable { r#ref: self.ref_of(place).await? };
            self.allowed(place, self.slot.assert_writable(request).await)
        })
    }

    fn lock<'a>(&'a self, place: &'a Place) -> Task<'a, Option<BoxFuture<'a, ()>>> {
        Box::pin(async move {
            let (r#ref, deadline) = (self.ref_of(place).await?, Instant::now() + LOCK_TIMEOUT);
            let mut refusals = 0;
            let token = loop {
                let request = LockSecret { r#ref: r#ref.clone(), ttl_ms: clock::millis(LOCK_TTL) };
                if let Some(lock) = self.slot.lock(request).await.map_err(|e| self.failed(e))? {
                    break lock.token;
                }
                let module = &self.module;
                ensure!(
                    Instant::now() < deadline,
                    "module `{module}` has {place} locked; try again"
                );
                refusals += 1;
                sleep(LOCK_BACKOFF.jittered(refusals)).await;
            };
            // If this fails, the lock times out.
            let unlock: BoxFuture<'a, ()> = Box::pin(async move {
                let _ = self.slot.unlock(UnlockSecret { r#ref, token }).await;
            });
            Ok(Some(unlock))
        })
    }

    fn adopt<'a>(&'a self, place: &'a Place) -> Task<'a, ()> {
        Box::pin(async move {
            let (_turn, module) = (self.turn(place).await, &self.module);
            let Some(left) = self.store().read(place).await? else { return Ok(()) };
            let record = left.contents?;
            ensure!(place.module != *module, "that module's settings come from the secrets file");
            let held = match self.find(place).await? {
                Some(listed) => self.open(listed).await?,
                None => None,
            };
            match held {
                Some(held) => ensure!(
                    held.contents?.fields == record.fields,
                    "module `{module}` has other values for it, and those are used"
                ),
                None => self.create(place, &record).await?,
            }
            self.note(place, &record, None).await?;
            self.store().delete(place).await?;
            tracing::info!("moved {place} from the store to module `{module}`");
            Ok(())
        })
    }
}

fn place_of(entry: &ListedSecret) -> Place {
    match entry.binding {
        Binding::Install => Place::install(&entry.external),
        Binding::Credential(_) => Place::connection(&entry.external, &entry.r#ref),
    }
}

fn new_ref(place: &Place) -> String {
    place.name.clone().unwrap_or_else(|| format!("{}-install", place.module))
}

fn note_path(place: &Place) -> String {
    format!("{NOTES}{}", place.path())
}

fn entry(r#ref: String, place: &Place, record: &Record) -> Result<SecretEntry> {
    let binding = match (&place.name, &record.credential) {
        (None, _) => Binding::Install,
        (Some(_), Some(credential)) => Binding::Credential(credential.clone()),
        (Some(name), None) => bail!("`{name}` names no `credential` in the secrets file"),
    };
    let (external, fields) = (place.module.clone(), note::plain(&record.fields));
    Ok(SecretEntry { r#ref, external, binding, fields })
}
