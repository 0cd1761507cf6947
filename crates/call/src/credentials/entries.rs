//! The entries that commands keep in the store: installs, and connections.

use anyhow::ensure;
use jiff::Timestamp;
use lf_api::connections::{Connection, Health, Source};
use lf_config::Entry;
use lf_protocol::CallError;
use serde::{Deserialize, Serialize};

use super::choose::MAX_NAME_LEN;
use super::record::exposed;
use super::{CONNECTIONS, Credentials, Fields, Record, place, unavailable};

#[derive(Deserialize, Serialize)]
struct Install {
    #[serde(with = "exposed")]
    fields: Fields,
}

/// Whether a connection that is kept in the store may have this name.
pub fn check_name(name: &str) -> anyhow::Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-.@+".contains(c);
    match (1..=MAX_NAME_LEN).contains(&name.len()) && name.chars().all(is_plain) {
        true => Ok(()),
        false => Err(anyhow::anyhow!(
            "a connection's name is up to {MAX_NAME_LEN} letters, digits and `_-.@+`"
        )),
    }
}

impl Credentials {
    /// The stored part of a module's install.
    pub async fn install(&self, module: &str) -> Result<Fields, CallError> {
        let opened =
            self.vault.read::<Install>(&format!("install/{module}")).await.map_err(unavailable)?;
        Ok(opened.map(|opened| opened.contents.fields).unwrap_or_default())
    }

    pub async fn save_install(&self, module: &str, fields: Fields) -> Result<(), CallError> {
        let place = format!("install/{module}");
        let kept = match fields.is_empty() {
            true => self.vault.delete(&place).await.map(drop),
            false => self.overwrite(&place, &Install { fields }).await,
        };
        kept.map_err(unavailable)
    }

    pub async fn connection(&self, name: &str) -> Result<Option<Entry>, CallError> {
        let found = self
            .load_all(None)
            .await
            .map_err(unavailable)?
            .into_iter()
            .find(|(id, _)| id.1 == name);
        Ok(found.map(|((module, _), Record { credential, default, fields, .. })| Entry {
            module,
            credential,
            default,
            fields,
        }))
    }

    /// For a hand-written name, this overrides the entry until the user changes that.
    pub async fn save(&self, name: &str, entry: Entry) -> Result<(), CallError> {
        self.try_keep(name, &entry).await.map_err(unavailable)
    }

    /// Applies only what differs between the two, so that a refresh which crosses it is not undone.
    pub async fn update(&self, name: &str, before: &Entry, after: &Entry) -> Result<(), CallError> {
        self.try_amend(name, before, after).await.map_err(unavailable)
    }

    /// Deletes what the store has under `name`, and says whether it had anything.
    pub async fn delete(&self, name: &str) -> Result<bool, CallError> {
        // Not by its connection: what overrode an entry that has since left the file is none.
        let kept = self.vault.read_all::<Record>(CONNECTIONS).await.map_err(unavailable)?;
        let mut had_any = false;
        for (module, _) in
            kept.iter().filter_map(|it| it.0.split_once('/')).filter(|it| it.1 == name)
        {
            had_any |= self.vault.delete(&place(module, name)).await.map_err(unavailable)?;
        }
        Ok(had_any)
    }

    pub async fn list(&self) -> Result<Vec<Connection>, CallError> {
        let now = Timestamp::now();
        let describe = |((module, name), record): (_, Record)| Connection {
            name,
            module,
            default: record.default,
            source: if record.basis.is_some() { Source::File } else { Source::Store },
            health: match record.refused_at {
                Some(_) => Health::Refused,
                None if record.is_usable(now) => Health::Ok,
                None => Health::Expired,
            },
            expires_at: record.expires_at(),
            credential: record.credential,
            fields: record.fields.into_keys().collect(),
        };
        Ok(self.load_all(None).await.map_err(unavailable)?.into_iter().map(describe).collect())
    }

    async fn try_keep(&self, name: &str, entry: &Entry) -> anyhow::Result<()> {
        if self.written(&entry.module, name).is_none() {
            check_name(name)?;
        }
        let all = self.load_all(None).await?;
        if let Some((owner, _)) = all.keys().find(|id| id.1 == name && id.0 != entry.module) {
            anyhow::bail!("`{name}` is a connection of module `{owner}`; choose another name");
        }
        let record = Record::of(entry, self.overridden(name, entry)?.as_ref());
        let now = Some(Timestamp::now());
        let record = Record { entered_at: now, renewed_at: now, ..record };
        self.overwrite(&place(&entry.module, name), &record).await?;
        self.displace_defaults(name, entry).await
    }

    async fn try_amend(&self, name: &str, before: &Entry, after: &Entry) -> anyhow::Result<()> {
        self.overridden(name, after)?;
        let mut changes = after.fields.clone();
        changes.retain(|field, value| before.fields.get(field) != Some(value));
        let edit = |record: &mut Record| {
            record
                .fields
                .retain(|it, _| after.fields.contains_key(it) || !before.fields.contains_key(it));
            changes.keys().for_each(|name| drop(record.fields.remove(&name.to_lowercase())));
            record.fields.extend(changes.clone());
            if !changes.is_empty() {
                (record.entered_at, record.refused_at) = (Some(Timestamp::now()), None);
            }
            record.default = after.default;
        };
        self.change(&after.module, name, edit).await?;
        self.displace_defaults(name, after).await
    }

    /// The hand-written entry that `entry` would override, whose `default` is not ours to change.
    fn overridden(&self, name: &str, entry: &Entry) -> anyhow::Result<Option<Entry>> {
        let written = self.written(&entry.module, name);
        ensure!(
            written.as_ref().is_none_or(|written| written.default == entry.default),
            "`{name}` comes from the secrets file or the environment; set its `default` there"
        );
        Ok(written)
    }

    async fn displace_defaults(&self, name: &str, entry: &Entry) -> anyhow::Result<()> {
        if entry.default {
            for ((module, other), record) in self.load_all(Some(&entry.module)).await? {
                if other != name && record.default && record.basis.is_none() {
                    self.change(&module, &other, |record| record.default = false).await?;
                }
            }
        }
        Ok(())
    }

    async fn overwrite(&self, place: &str, contents: &impl Serialize) -> anyhow::Result<()> {
        // Read first, so that a record which a newer `lf` wrote is refused and left alone.
        let stored = async || {
            anyhow::Ok(self.vault.read::<serde::de::IgnoredAny>(place).await?.map(|it| it.stored))
        };
        while !self.vault.replace(place, stored().await?, contents).await? {}
        Ok(())
    }
}
