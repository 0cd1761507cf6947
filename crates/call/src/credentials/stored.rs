//! The stored connections and installs, and the connections in the secrets file that they override.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use lf_api::connections::{Connection, Health, Source};
use lf_config::{Entry, KeySource};
use lf_protocol::CallError;
use lf_protocol::slots::Store;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::fields::{self, Fields};
use super::record::Record;
use super::vault::{Vault, unavailable};

/// The longest name of a connection, which must fit in a key of the store.
pub const MAX_NAME_LEN: usize = 200;
const CONNECTIONS: &str = "connection/";

/// Records by module and name.
type Records = BTreeMap<(String, String), Record>;

pub struct Credentials {
    vault: Vault,
    /// The connections in the secrets file and the environment, by name.
    file_entries: RwLock<BTreeMap<String, Entry>>,
}

#[derive(Deserialize, Serialize)]
struct Install {
    #[serde(with = "fields")]
    fields: Fields,
}

#[derive(Debug, thiserror::Error)]
#[error("the connection `{0}` has been deleted")]
pub struct Deleted(String);

/// Checks that a stored connection may have this name.
pub fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-.@+".contains(c);
    ensure!(
        (1..=MAX_NAME_LEN).contains(&name.len()) && name.chars().all(is_plain),
        "a connection's name is up to {MAX_NAME_LEN} letters, digits and `_-.@+`"
    );
    Ok(())
}

/// Where a connection is in the vault.
pub fn connection_path(module: &str, name: &str) -> String {
    format!("{CONNECTIONS}{module}/{name}")
}

impl Credentials {
    pub fn new(store: Arc<dyn Store>, key: KeySource, entries: BTreeMap<String, Entry>) -> Self {
        Self { vault: Vault::new(store, key), file_entries: entries.into() }
    }

    /// The vault also keeps the other secrets that the host is given.
    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    pub fn set_file_entries(&self, entries: BTreeMap<String, Entry>) {
        *self.file_entries.write() = entries;
    }

    /// The stored part of a module's install.
    pub async fn install(&self, module: &str) -> Result<Fields, CallError> {
        let install = self.vault.read::<Install>(&format!("install/{module}")).await;
        Ok(install.map_err(unavailable)?.map(|opened| opened.contents.fields).unwrap_or_default())
    }

    pub async fn save_install(&self, module: &str, fields: Fields) -> Result<(), CallError> {
        let path = format!("install/{module}");
        let saved = match fields.is_empty() {
            true => self.vault.delete(&path).await.map(drop),
            false => self.vault.overwrite(&path, &Install { fields }).await,
        };
        saved.map_err(unavailable)
    }

    pub async fn connection(&self, name: &str) -> Result<Option<Entry>, CallError> {
        let mut all = self.load_all(None).await.map_err(unavailable)?.into_iter();
        Ok(all.find(|((_, other), _)| other == name).map(|((module, _), record)| {
            let Record { credential, default, fields, .. } = record;
            Entry { module, credential, default, fields }
        }))
    }

    pub async fn list(&self) -> Result<Vec<Connection>, CallError> {
        let describe = |((module, name), record): (_, Record)| Connection {
            name,
            module,
            default: record.default,
            source: if record.basis.is_some() { Source::File } else { Source::Store },
            health: match record.refused_at {
                Some(_) => Health::Refused,
                None if record.is_usable(Timestamp::now()) => Health::Ok,
                None => Health::Expired,
            },
            expires_at: record.expires_at(),
            credential: record.credential,
            fields: record.fields.into_keys().collect(),
        };
        Ok(self.load_all(None).await.map_err(unavailable)?.into_iter().map(describe).collect())
    }

    /// If the secrets file has `name` too, this overrides that entry until the user edits it.
    pub async fn save(&self, name: &str, entry: Entry) -> Result<(), CallError> {
        let save = async {
            if self.file_entry(&entry.module, name).is_none() {
                check_name(name)?;
            }
            let mut all = self.load_all(None).await?.into_keys();
            if let Some((owner, _)) = all.find(|id| id.1 == name && id.0 != entry.module) {
                bail!("`{name}` is a connection of module `{owner}`; choose another name");
            }
            let record = Record::new(&entry, self.overridden(name, &entry)?.as_ref());
            let now = Some(Timestamp::now());
            let record = Record { entered_at: now, renewed_at: now, ..record };
            self.vault.overwrite(&connection_path(&entry.module, name), &record).await?;
            self.clear_other_defaults(name, &entry).await
        };
        save.await.map_err(unavailable)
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
                (record.entered_at, record.refused_at) = (Some(Timestamp::now()), None);
            }
            record.default = after.default;
        };
        self.change(&after.module, name, edit).await.map_err(unavailable)?;
        self.clear_other_defaults(name, after).await.map_err(unavailable)
    }

    /// Deletes what the store has under `name`, and returns whether there was anything.
    pub async fn delete(&self, name: &str) -> Result<bool, CallError> {
        // `load_all` would leave out the override of an entry that has since left the file.
        let records = self.vault.read_all::<Record>(CONNECTIONS).await.map_err(unavailable)?;
        let ids = records.iter().filter_map(|(id, _)| id.split_once('/'));
        let mut had_any = false;
        for (module, _) in ids.filter(|&(_, other)| other == name) {
            let path = connection_path(module, name);
            had_any |= self.vault.delete(&path).await.map_err(unavailable)?;
        }
        Ok(had_any)
    }

    /// A connection's effective record.
    pub(super) async fn load(&self, module: &str, name: &str) -> Result<Option<Record>> {
        let stored = self.vault.read(&connection_path(module, name)).await?;
        let stored = stored.map(|opened| opened.contents);
        Ok(Record::effective(self.file_entry(module, name).as_ref(), stored))
    }

    /// The effective records of one module or of all.
    pub(super) async fn load_all(&self, only: Option<&str>) -> Result<Records> {
        let prefix = only.map_or(CONNECTIONS.to_owned(), |module| connection_path(module, ""));
        let mut all = BTreeMap::new();
        for (rest, opened) in self.vault.read_all(&prefix).await? {
            let id = only.map(|module| (module, &*rest)).or_else(|| rest.split_once('/'));
            if let Some((module, name)) = id {
                all.insert((module.to_owned(), name.to_owned()), Some(opened.contents));
            }
        }
        for (name, entry) in self.file_entries.read().iter() {
            if only.is_none_or(|module| entry.module == module) {
                all.entry((entry.module.clone(), name.clone())).or_default();
            }
        }
        let effective = all.into_iter().filter_map(|((module, name), stored)| {
            let record = Record::effective(self.file_entry(&module, &name).as_ref(), stored)?;
            Some(((module, name), record))
        });
        Ok(effective.collect())
    }

    /// Edits a connection's effective record without losing a concurrent change.
    pub(super) async fn change(
        &self,
        module: &str,
        name: &str,
        edit: impl Fn(&mut Record),
    ) -> Result<Record> {
        loop {
            let opened = self.vault.read(&connection_path(module, name)).await?;
            let (record, stored) = opened.map(|opened| (opened.contents, opened.stored)).unzip();
            let record = Record::effective(self.file_entry(module, name).as_ref(), record);
            let mut record = record.ok_or_else(|| Deleted(name.into()))?;
            edit(&mut record);
            if self.vault.replace(&connection_path(module, name), stored, &record).await? {
                return Ok(record);
            }
        }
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
                if other != name && record.default && record.basis.is_none() {
                    self.change(&module, &other, |record| record.default = false).await?;
                }
            }
        }
        Ok(())
    }
}
