//! Encrypted records in the store's kv, under an install name that no module can have.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use lf_config::KeySource;
use lf_protocol::slots::{KvAnswer, KvCall, KvEntry, KvOp, Store};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::OnceCell;

use super::key::Key;

const INSTALL: &str = "@lf/credentials";
pub const VERSION: u32 = 1;
/// A record that holds nothing. That it opens shows that the key is the store's.
const WITNESS: &str = "key";

pub struct Vault {
    store: Arc<dyn Store>,
    source: KeySource,
    key: OnceCell<Key>,
}

/// A record's contents, and the stored text that a change to it must expect.
pub struct Opened<T> {
    pub contents: T,
    pub stored: Box<RawValue>,
}

#[derive(Deserialize, Serialize)]
struct Sealed {
    version: u32,
    sealed: String,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Vault {
    pub fn new(store: Arc<dyn Store>, source: KeySource) -> Self {
        Self { store, source, key: OnceCell::new() }
    }

    /// Whether a key of the store is only the record that shows whose key is right.
    pub fn is_key_check(install: &str, key: &str) -> bool {
        (install, key) == (INSTALL, WITNESS)
    }

    pub async fn read<T: DeserializeOwned>(
        &self,
        place: &str,
    ) -> anyhow::Result<Option<Opened<T>>> {
        let Some(stored) = self.get(place).await? else { return Ok(None) };
        Ok(Some(Opened { contents: open(self.key().await?, place, &stored)?, stored }))
    }

    /// Every record whose place starts with `prefix`, each with the rest of its place.
    pub async fn read_all<T: DeserializeOwned>(
        &self,
        prefix: &str,
    ) -> anyhow::Result<Vec<(String, Opened<T>)>> {
        let (mut records, mut after) = (Vec::new(), None);
        loop {
            let listed = self.kv(KvOp::List { prefix: prefix.into(), after, limit: None }).await?;
            let KvAnswer::Listed { entries, next } = listed else {
                bail!("the store gave no list")
            };
            for KvEntry { key: place, value: stored } in entries {
                let opened = Opened { contents: open(self.key().await?, &place, &stored)?, stored };
                records.push((place.strip_prefix(prefix).unwrap_or(&place).to_owned(), opened));
            }
            match next {
                Some(_) => after = next,
                None => return Ok(records),
            }
        }
    }

    /// Writes only if `place` still holds `expected`, and says whether it did.
    pub async fn replace(
        &self,
        place: &str,
        expected: Option<Box<RawValue>>,
        contents: &impl Serialize,
    ) -> anyhow::Result<bool> {
        self.swap(place, expected, seal(self.key().await?, place, contents)?).await
    }

    pub async fn delete(&self, place: &str) -> anyhow::Result<bool> {
        Ok(matches!(self.kv(KvOp::Delete { key: place.into() }).await?, KvAnswer::Deleted(true)))
    }

    /// The key, once it is known to be the one that the store's records were made with. A new one
    /// is made only for a store that has none.
    pub async fn key(&self) -> anyhow::Result<&Key> {
        let source = &self.source;
        let load = async || loop {
            let (witness, key) = (self.get(WITNESS).await?, Key::read(source)?);
            if let Some(witness) = witness {
                let advice = "restore the key that the store's secrets were encrypted with; nothing was changed";
                let key = key
                    .with_context(|| format!("the encryption key {source} is missing; {advice}"))?;
                let is_right = key.open(WITNESS, &unwrap(WITNESS, &witness)?).is_some();
                ensure!(is_right, "the encryption key {source} is the wrong one; {advice}");
                return Ok(key);
            }
            let key = key.map_or_else(|| Key::make(source), Ok)?;
            if self.swap(WITNESS, None, seal(&key, WITNESS, &())?).await? {
                return Ok(key);
            }
        };
        self.key.get_or_try_init(load).await
    }

    /// Fails if the store has secrets and this is not their key. Makes no key.
    pub async fn check_key(&self) -> anyhow::Result<()> {
        if !self.key.initialized() && self.get(WITNESS).await?.is_some() {
            self.key().await?;
        }
        Ok(())
    }

    /// A value that is not encrypted.
    pub async fn get(&self, place: &str) -> anyhow::Result<Option<Box<RawValue>>> {
        match self.kv(KvOp::Get { key: place.into() }).await? {
            KvAnswer::Got(value) => Ok(value),
            _ => bail!("the store gave no value"),
        }
    }

    pub async fn swap(
        &self,
        place: &str,
        expected: Option<Box<RawValue>>,
        value: Box<RawValue>,
    ) -> anyhow::Result<bool> {
        let answer = self.kv(KvOp::CompareAndSet { key: place.into(), expected, value }).await?;
        Ok(matches!(answer, KvAnswer::Compared { wrote: true }))
    }

    async fn kv(&self, op: KvOp) -> anyhow::Result<KvAnswer> {
        op.check()?;
        let answer = self.store.kv(KvCall { install: INSTALL.into(), op }).await;
        answer.map_err(|error| anyhow!("the store failed: {}", error.message))
    }
}

fn seal(key: &Key, place: &str, contents: &impl Serialize) -> anyhow::Result<Box<RawValue>> {
    Ok(to_raw_value(&Sealed {
        version: VERSION,
        sealed: key.seal(place, &serde_json::to_vec(contents)?)?,
    })?)
}

fn open<T: DeserializeOwned>(key: &Key, place: &str, stored: &RawValue) -> anyhow::Result<T> {
    // The parser's own message might quote a secret.
    let contents = key
        .open(place, &unwrap(place, stored)?)
        .and_then(|plain| serde_json::from_slice(&plain).ok());
    contents.with_context(|| damaged(place))
}

fn unwrap(place: &str, stored: &RawValue) -> anyhow::Result<String> {
    // The version alone first: another one's record may have any shape.
    let Versioned { version } = Versioned::deserialize(stored).with_context(|| damaged(place))?;
    ensure!(
        version == VERSION,
        "the stored secret `{place}` has format version {version}, and this lf reads {VERSION}; upgrade lf"
    );
    Ok(Sealed::deserialize(stored).with_context(|| damaged(place))?.sealed)
}

fn damaged(place: &str) -> String {
    format!("the stored secret `{place}` is damaged; restore the store from a backup")
}
