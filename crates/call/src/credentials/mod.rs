//! Who a call acts as at the provider: connections, kept encrypted and kept fresh.
//!
//! A connection is written by hand or kept in the `vault`; a `record` says which counts. A call
//! `choose`s one and carries its declared fields, and a `refresh` renews it one at a time. Nothing
//! is cached, so every host on a store sees a change at its next call.

mod carried;
mod choose;
mod entries;
mod key;
mod lease;
pub mod oauth;
mod record;
mod refresh;
mod standing;
mod vault;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub use carried::Carried;
pub use choose::MAX_NAME_LEN;
pub use entries::check_name;
pub use lease::with_lease;
use lf_base::Secret;
use lf_config::{Entry, KeySource};
use lf_protocol::CallError;
use lf_protocol::slots::Store;
use parking_lot::{Mutex, RwLock};
use record::Record;
pub use refresh::is_refusal;
use refresh::{Generation, Refreshing};
use serde_json::value::RawValue;
pub use standing::ResolvedConnection;
use tokio_util::task::TaskTracker;

use crate::modules::Instance;
pub use vault::{Opened, Vault};

pub use self::vault::VERSION as VAULT_VERSION;

pub const ACCESS_TOKEN: &str = "access_token";
pub const REFRESH_TOKEN: &str = "refresh_token";
pub const EXPIRES_AT: &str = "expires_at";

pub type Fields = BTreeMap<String, Secret>;

pub struct Credentials {
    vault: Vault,
    /// The connections in the secrets file and the environment, by name.
    written: RwLock<BTreeMap<String, Entry>>,
    refreshing: Mutex<HashMap<Generation, Refreshing>>,
    tasks: TaskTracker,
    max_body_size: std::sync::OnceLock<usize>,
}

pub struct Refresher(pub(crate) Arc<Credentials>);

impl Refresher {
    pub fn new(credentials: Arc<Credentials>, max_body_size: usize) -> Arc<Self> {
        credentials.max_body_size.get_or_init(|| max_body_size);
        Arc::new(Self(credentials))
    }

    pub async fn settled(&self) {
        self.0.settled().await;
    }
}

pub async fn choose(
    credentials: &Credentials,
    instance: &Instance,
    using: Option<&str>,
) -> Result<Carried, CallError> {
    credentials.choose(instance, using).await
}

pub async fn resolve(
    credentials: &Credentials,
    instance: &Instance,
    using: Option<&str>,
) -> Result<ResolvedConnection, CallError> {
    credentials.standing(instance, using).await
}

impl Credentials {
    pub fn new(store: Arc<dyn Store>, key: KeySource, written: BTreeMap<String, Entry>) -> Self {
        let (refreshing, tasks) = Default::default();
        Self {
            vault: Vault::new(store, key),
            written: written.into(),
            refreshing,
            tasks,
            max_body_size: Default::default(),
        }
    }

    /// Where other secrets that the host is given are kept too.
    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    pub fn set_file_entries(&self, written: BTreeMap<String, Entry>) {
        *self.written.write() = written;
    }

    /// Returns when every refresh and update under way is in the store, or has failed.
    pub async fn settled(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn written(&self, module: &str, name: &str) -> Option<Entry> {
        self.written.read().get(name).filter(|entry| entry.module == module).cloned()
    }

    /// A connection as it stands, and the stored text that a change to it must expect.
    async fn load(
        &self,
        module: &str,
        name: &str,
    ) -> anyhow::Result<(Option<Record>, Option<Box<RawValue>>)> {
        let opened = self.vault.read(&place(module, name)).await?;
        let (kept, stored) = opened.map(|Opened { contents, stored }| (contents, stored)).unzip();
        Ok((Record::standing(self.written(module, name).as_ref(), kept), stored))
    }

    /// The connections of one module or of all, by module and name.
    async fn load_all(
        &self,
        only: Option<&str>,
    ) -> anyhow::Result<BTreeMap<(String, String), Record>> {
        let prefix = only.map_or(CONNECTIONS.to_owned(), |module| place(module, ""));
        let id = |rest: &str| {
            let (module, name) =
                only.map(|module| (module, rest)).or_else(|| rest.split_once('/'))?;
            Some((module.to_owned(), name.to_owned()))
        };
        let kept = self.vault.read_all(&prefix).await?.into_iter();
        let mut all: BTreeMap<_, _> =
            kept.filter_map(|(rest, opened)| Some((id(&rest)?, Some(opened.contents)))).collect();
        for (name, entry) in
            self.written.read().iter().filter(|(_, it)| only.is_none_or(|only| it.module == only))
        {
            all.entry((entry.module.clone(), name.clone())).or_default();
        }
        let standing = |(id, kept): ((String, String), _)| {
            Record::standing(self.written(&id.0, &id.1).as_ref(), kept).map(|record| (id, record))
        };
        Ok(all.into_iter().filter_map(standing).collect())
    }

    /// Changes a connection as it stands, without losing a change that crosses this one.
    async fn change(
        &self,
        module: &str,
        name: &str,
        edit: impl Fn(&mut Record),
    ) -> anyhow::Result<Record> {
        loop {
            let (record, stored) = self.load(module, name).await?;
            let mut record = record.ok_or_else(|| Deleted(name.into()))?;
            edit(&mut record);
            if self.vault.replace(&place(module, name), stored, &record).await? {
                return Ok(record);
            }
        }
    }

    /// As [`change`](Self::change), for what a provider has issued and will not issue again.
    async fn change_patiently(
        &self,
        module: &str,
        name: &str,
        edit: impl Fn(&mut Record),
    ) -> anyhow::Result<Record> {
        for _ in 1..KEEP_ATTEMPTS {
            match self.change(module, name, &edit).await {
                Err(error) if !error.is::<Deleted>() => tokio::time::sleep(KEEP_PAUSE).await,
                outcome => return outcome,
            }
        }
        self.change(module, name, edit).await
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the connection `{0}` has been deleted")]
struct Deleted(String);

/// How long a rotated token, which exists nowhere else, is offered to a failing store.
const KEEP_ATTEMPTS: u32 = 10;
const KEEP_PAUSE: Duration = Duration::from_secs(1);

const CONNECTIONS: &str = "connection/";

fn place(module: &str, name: &str) -> String {
    format!("{CONNECTIONS}{module}/{name}")
}

/// A failure of the store or the key, as a call's error.
fn unavailable(error: anyhow::Error) -> CallError {
    crate::dispatch::unavailable(format_args!("{error:#}"))
}
