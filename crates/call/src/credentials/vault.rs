//! Encrypted records in the store's kv, under an install name that no module can have. A record's
//! kv key is called its path here, to tell it from the encryption key.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lf_base::json;
use lf_config::KeySource;
use lf_protocol::CallError;
use lf_protocol::slots::{InstallKv, KvAnswer, KvClient, KvEntry, KvOp, Store};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use super::key::Key;
use super::key_file::{create_key, move_former_key, read_keys};

const INSTALL: &str = "@lf/credentials";
pub const VERSION: u32 = 1;
/// The path of an empty record. A key that decrypts it is the store's key.
const KEY_CHECK: &str = "key";
/// How many other records a key is tried on, in case the record at `KEY_CHECK` is damaged.
const KEY_SAMPLE_SIZE: usize = 32;

pub struct Vault {
    /// Reads and writes values without encrypting them.
    pub(super) kv: VaultKv,
    source: KeySource,
    key: OnceCell<Key>,
}

/// A record's contents, and the stored text that a change to it must expect.
pub struct Opened<T> {
    pub contents: Result<T, Unreadable>,
    pub stored: Box<RawValue>,
}

/// Why the store's key does not open the record at a path.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the stored secret `{0}` is damaged")]
    Damaged(String),
    #[error(
        "the stored secret `{0}` has format version {1}, and this lf reads {VERSION}; upgrade lf"
    )]
    Newer(String, u32),
}

impl Unreadable {
    /// The message, followed by a `remedy` such as "run `…`".
    pub fn advising(&self, remedy: impl std::fmt::Display) -> String {
        match self {
            Self::Damaged(_) => format!("{self}; {remedy}"),
            Self::Newer(..) => format!("{self}, or {remedy}"),
        }
    }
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
        move_former_key(&source);
        Self { kv: VaultKv(InstallKv::new(store, INSTALL)), source, key: OnceCell::new() }
    }

    /// Whether an entry of the store is only the record that the encryption key is checked against.
    pub fn is_key_check(install: &str, path: &str) -> bool {
        (install, path) == (INSTALL, KEY_CHECK)
    }

    /// The ciphertext in an entry of the store, if the entry is an encrypted record. Fails if the
    /// record has a newer format.
    pub fn ciphertext_in(install: &str, path: &str, value: &str) -> Result<Option<String>> {
        let stored = (install == INSTALL).then(|| serde_json::from_str::<&RawValue>(value).ok());
        match stored.flatten().map(|stored| ciphertext(path, stored)) {
            Some(Err(newer @ Unreadable::Newer(..))) => bail!(newer),
            found => Ok(found.and_then(Result::ok)),
        }
    }

    pub async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<Option<Opened<T>>> {
        let Some(stored) = self.kv.get(path).await? else { return Ok(None) };
        Ok(Some(open(self.key().await?, path, stored)))
    }

    /// Every record whose path starts with `prefix`, each with the rest of its path.
    pub async fn read_all<T: DeserializeOwned>(
        &self,
        prefix: &str,
    ) -> Result<Vec<(String, Opened<T>)>> {
        let mut records = Vec::new();
        for KvEntry { key: path, value } in self.kv.list(prefix).await? {
            let opened = open(self.key().await?, &path, value);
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

    /// Writes, whatever `path` holds.
    pub async fn overwrite(&self, path: &str, contents: &impl Serialize) -> Result<()> {
        self.kv.set(path, seal(self.key().await?, path, contents)?).await
    }

    pub async fn delete(&self, path: &str) -> Result<bool> {
        self.kv.delete(path).await
    }

    /// The key, once it is known to be the key that the store's records were encrypted with. A new
    /// key is made only for a store that has no records.
    pub async fn key(&self) -> Result<&Key> {
        self.key.get_or_try_init(|| Box::pin(self.load_key())).await
    }

    async fn load_key(&self) -> Result<Key> {
        loop {
            let check = self.kv.get(KEY_CHECK).await?;
            let (others, _) = self.kv.page("", None, Some(KEY_SAMPLE_SIZE)).await?;
            let check_text = check.as_deref().map(|check| ciphertext(KEY_CHECK, check));
            let mut sample = Vec::from_iter(
                check_text.clone().and_then(Result::ok).map(|sealed| (KEY_CHECK, sealed)),
            );
            for KvEntry { key: path, value } in &others {
                sample.extend(ciphertext(path, value).ok().map(|sealed| (path.as_str(), sealed)));
            }
            let key = match check_text {
                Some(Err(newer @ Unreadable::Newer(..))) if sample.is_empty() => bail!(newer),
                Some(Err(Unreadable::Newer(..))) => return self.key_for(&sample),
                _ => self.key_for(&sample)?,
            };
            let is_checked = check
                .clone()
                .is_some_and(|check| open::<()>(&key, KEY_CHECK, check).contents.is_ok());
            if is_checked
                || self.kv.compare_and_set(KEY_CHECK, check, seal(&key, KEY_CHECK, &())?).await?
            {
                return Ok(key);
            }
        }
    }

    /// The key that opens one of these paths' ciphertexts. If there are none, any key will do.
    fn key_for(&self, sample: &[(&str, String)]) -> Result<Key> {
        let (source, keys) = (&self.source, read_keys(&self.source)?);
        if sample.is_empty() {
            return keys.into_iter().next().map_or_else(|| create_key(source), Ok);
        }
        let advice =
            "restore the key that the store's secrets were encrypted with; nothing was changed";
        ensure!(!keys.is_empty(), "the encryption key {source} is missing; {advice}");
        let opens =
            |key: &Key| sample.iter().any(|(path, sealed)| key.open(path, sealed).is_some());
        let key = keys.into_iter().find(opens);
        key.with_context(|| format!("the encryption key {source} is the wrong one; {advice}"))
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

fn open<T: DeserializeOwned>(key: &Key, path: &str, stored: Box<RawValue>) -> Opened<T> {
    let contents = ciphertext(path, &stored).and_then(|sealed| {
        // The parser's error is dropped, because it might quote a secret.
        let contents =
            key.open(path, &sealed).and_then(|plain| serde_json::from_slice(&plain).ok());
        contents.ok_or_else(|| Unreadable::Damaged(path.into()))
    });
    Opened { contents, stored }
}

fn ciphertext(path: &str, stored: &RawValue) -> Result<String, Unreadable> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let damaged = |_| Unreadable::Damaged(path.into());
    // The version is read alone first, because another version's record may have any shape.
    match Versioned::deserialize(stored).map_err(damaged)?.version {
        version if version > VERSION => Err(Unreadable::Newer(path.into(), version)),
        _ => Ok(Sealed::deserialize(stored).map_err(damaged)?.sealed),
    }
}

/// A failure of the store or the key, as a call's error.
pub fn unavailable(error: impl Into<anyhow::Error>) -> CallError {
    crate::dispatch::unavailable(format_args!("{:#}", error.into()))
}
