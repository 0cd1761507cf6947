//! Encrypted records in the store's kv, under an install name that no module can have. A record's
//! kv key is called its path here, to tell it from the encryption key.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use lf_base::json;
use lf_config::KeySource;
use lf_protocol::CallError;
use lf_protocol::slots::{InstallKv, KvAnswer, KvClient, KvEntry, KvOp, Store};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use super::key::Key;

const INSTALL: &str = "@lf/credentials";
pub const VERSION: u32 = 1;
/// The path of an empty record. A key that decrypts it is the store's key.
const KEY_CHECK: &str = "key";

pub struct Vault {
    /// Reads and writes values without encrypting them.
    pub(super) kv: VaultKv,
    source: KeySource,
    key: OnceCell<Key>,
}

/// A record's contents, and the stored text that a change to it must expect.
pub struct Opened<T> {
    pub contents: T,
    pub stored: Box<RawValue>,
}

/// The vault's values as they are stored, with errors that say that the store is at fault.
pub struct VaultKv(InstallKv);

impl KvClient for VaultKv {
    type Error = anyhow::Error;

    async fn send(&self, op: KvOp) -> Result<KvAnswer> {
        op.check()?;
        self.0.send(op).await.map_err(|error| anyhow!("the store failed: {}", error.message))
    }
}

#[derive(Deserialize, Serialize)]
struct Sealed {
    version: u32,
    sealed: String,
}

impl Vault {
    pub(super) fn new(store: Arc<dyn Store>, source: KeySource) -> Self {
        Self { kv: VaultKv(InstallKv::new(store, INSTALL)), source, key: OnceCell::new() }
    }

    /// Whether an entry of the store is only the record that the encryption key is checked against.
    pub fn is_key_check(install: &str, path: &str) -> bool {
        (install, path) == (INSTALL, KEY_CHECK)
    }

    pub async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<Option<Opened<T>>> {
        let Some(stored) = self.kv.get(path).await? else { return Ok(None) };
        open(self.key().await?, path, stored).map(Some)
    }

    /// Every record whose path starts with `prefix`, each with the rest of its path.
    pub async fn read_all<T: DeserializeOwned>(
        &self,
        prefix: &str,
    ) -> Result<Vec<(String, Opened<T>)>> {
        let mut records = Vec::new();
        for KvEntry { key: path, value } in self.kv.list(prefix).await? {
            let opened = open(self.key().await?, &path, value)?;
            records.push((path.strip_prefix(prefix).unwrap_or(&path).to_owned(), opened));
        }
        Ok(records)
    }

    /// Writes only if `path` still holds `expected`, and returns whether it wrote.
    pub async fn replace(
        &self,
        path: &str,
        expected: Option<Box<RawValue>>,
        contents: &impl Serialize,
    ) -> Result<bool> {
        let sealed = seal(self.key().await?, path, contents)?;
        self.kv.compare_and_set(path, expected, sealed).await
    }

    /// Reads first, so that a record which a newer `lf` wrote is refused and left alone.
    pub(super) async fn overwrite(&self, path: &str, contents: &impl Serialize) -> Result<()> {
        loop {
            let stored = self.read::<IgnoredAny>(path).await?.map(|opened| opened.stored);
            if self.replace(path, stored, contents).await? {
                return Ok(());
            }
        }
    }

    pub async fn delete(&self, path: &str) -> Result<bool> {
        self.kv.delete(path).await
    }

    /// The key, once it is known to be the key that the store's records were encrypted with. A new
    /// key is made only for a store that has no records.
    pub async fn key(&self) -> Result<&Key> {
        let source = &self.source;
        let advice =
            "restore the key that the store's secrets were encrypted with; nothing was changed";
        let load = async || loop {
            let (check, key) = (self.kv.get(KEY_CHECK).await?, Key::read(source)?);
            if let Some(check) = check {
                let key = key
                    .with_context(|| format!("the encryption key {source} is missing; {advice}"))?;
                let is_right = key.open(KEY_CHECK, &ciphertext(KEY_CHECK, &check)?).is_some();
                ensure!(is_right, "the encryption key {source} is the wrong one; {advice}");
                return Ok(key);
            }
            let key = key.map_or_else(|| Key::create(source), Ok)?;
            if self.kv.compare_and_set(KEY_CHECK, None, seal(&key, KEY_CHECK, &())?).await? {
                return Ok(key);
            }
        };
        self.key.get_or_try_init(load).await
    }

    /// Fails if the store has secrets that the configured key cannot decrypt. Creates no key.
    pub(super) async fn check_key(&self) -> Result<()> {
        if !self.key.initialized() && self.kv.get(KEY_CHECK).await?.is_some() {
            self.key().await?;
        }
        Ok(())
    }
}

fn seal(key: &Key, path: &str, contents: &impl Serialize) -> Result<Box<RawValue>> {
    let sealed = key.seal(path, &serde_json::to_vec(contents)?)?;
    Ok(json::raw(&Sealed { version: VERSION, sealed }))
}

fn open<T: DeserializeOwned>(key: &Key, path: &str, stored: Box<RawValue>) -> Result<Opened<T>> {
    let plain = key.open(path, &ciphertext(path, &stored)?);
    // The parser's error is dropped, because it might quote a secret.
    let contents = plain.and_then(|plain| serde_json::from_slice(&plain).ok());
    Ok(Opened { contents: contents.with_context(|| damaged(path))?, stored })
}

fn ciphertext(path: &str, stored: &RawValue) -> Result<String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    // The version is read alone first, because another version's record may have any shape.
    let Versioned { version } = Versioned::deserialize(stored).with_context(|| damaged(path))?;
    ensure!(
        version == VERSION,
        "the stored secret `{path}` has format version {version}, and this lf reads {VERSION}; \
         upgrade lf"
    );
    Ok(Sealed::deserialize(stored).with_context(|| damaged(path))?.sealed)
}

fn damaged(path: &str) -> String {
    format!("the stored secret `{path}` is damaged; restore the store from a backup")
}

/// A failure of the store or the key, as a call's error.
pub fn unavailable(error: impl Into<anyhow::Error>) -> CallError {
    crate::dispatch::unavailable(format_args!("{:#}", error.into()))
}
