//! Where the records of connections and installs are kept. The store keeps them, encrypted, unless
//! a module fills the `secrets` slot.

use std::fmt;

use anyhow::Result;
use futures_util::future::BoxFuture;
use lf_protocol::CallError;
use lf_protocol::slots::{KvClient, KvOp};
use serde_json::Value;
use serde_json::value::RawValue;

use super::note::Unsaved;
use super::record::Record;
use super::vault::{Opened, Unreadable, Vault, unavailable};
use crate::dispatch::refusal;

const CONNECTIONS: &str = "connection/";
const INSTALLS: &str = "install/";
/// The code of the error for a change that the `secrets` slot's module does not allow.
pub const READ_ONLY: &str = "read_only";

pub type Task<'a, T> = BoxFuture<'a, Result<T>>;

/// Names a record. An install's record has only fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub module: String,
    /// The connection's name, or `None` for the module's install.
    pub name: Option<String>,
}

/// A record, and what a change to it must expect.
pub struct Kept {
    pub contents: Result<Record, Unreadable>,
    pub version: Version,
}

#[derive(Clone)]
pub enum Version {
    /// The text in the store.
    Sealed(Box<RawValue>),
    Slot(Box<SlotVersion>),
}

/// An entry as the slot gave it, with what the store had noted about it.
#[derive(Clone)]
pub struct SlotVersion {
    pub r#ref: String,
    pub version: Value,
    pub fields: std::collections::BTreeMap<String, String>,
    pub note: Option<Box<RawValue>>,
    pub unsaved: Option<Unsaved>,
}

/// Who has made a change.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// A command, which may be refused.
    User,
    /// A refresh or a module's answer. The new token exists nowhere else, so it must be kept.
    Provider,
}

#[derive(Debug, thiserror::Error)]
#[error("module `{module}` keeps the secrets, and cannot change {place}: {reason}")]
pub struct NotWritable {
    pub module: String,
    pub place: Place,
    pub reason: String,
}

pub trait Keeper: Send + Sync {
    fn read<'a>(&'a self, place: &'a Place) -> Task<'a, Option<Kept>>;

    /// The connections of one module, or of all.
    fn connections<'a>(&'a self, module: Option<&'a str>) -> Task<'a, Vec<(Place, Kept)>>;

    /// The connections that have this name. Only an outside edit gives one name to several.
    fn connections_named<'a>(&'a self, name: &'a str) -> Task<'a, Vec<(Place, Kept)>> {
        Box::pin(async move {
            let mut all = self.connections(None).await?;
            all.retain(|(place, _)| place.name.as_deref() == Some(name));
            Ok(all)
        })
    }

    /// Writes only if the record still has the `expected` version, and returns whether it wrote.
    fn swap<'a>(
        &'a self,
        place: &'a Place,
        expected: Option<Version>,
        record: &'a Record,
        author: Author,
    ) -> Task<'a, bool>;

    /// Writes, whatever is there.
    fn put<'a>(&'a self, place: &'a Place, record: &'a Record) -> Task<'a, ()>;

    /// Returns whether there was a record.
    fn delete<'a>(&'a self, place: &'a Place) -> Task<'a, bool>;

    /// Fails if [`put`](Self::put) would be refused.
    fn check_writable<'a>(&'a self, _: &'a Place) -> Task<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Waits for the lock that other users of the same records respect, if there is such a lock.
    /// The returned future frees it.
    fn lock<'a>(&'a self, _: &'a Place) -> Task<'a, Option<BoxFuture<'a, ()>>> {
        Box::pin(async { Ok(None) })
    }

    /// Takes over a record that the store has. The caller holds the lock.
    fn adopt<'a>(&'a self, _: &'a Place) -> Task<'a, ()> {
        Box::pin(async { Ok(()) })
    }
}

impl Place {
    pub fn connection(module: &str, name: &str) -> Self {
        Self { module: module.into(), name: Some(name.into()) }
    }

    pub fn install(module: &str) -> Self {
        Self { module: module.into(), name: None }
    }

    /// Where the record is in the vault.
    pub fn path(&self) -> String {
        match &self.name {
            Some(name) => connection_path(&self.module, name),
            None => format!("{INSTALLS}{}", self.module),
        }
    }

    pub fn parse(path: &str) -> Option<Self> {
        let connection = || path.strip_prefix(CONNECTIONS)?.split_once('/');
        let connection = connection().map(|(module, name)| Self::connection(module, name));
        connection.or_else(|| path.strip_prefix(INSTALLS).map(Self::install))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "the connection `{name}`"),
            None => write!(f, "the install of `{}`", self.module),
        }
    }
}

/// Where a connection is in the vault.
pub fn connection_path(module: &str, name: &str) -> String {
    format!("{CONNECTIONS}{module}/{name}")
}

/// A failed change, as a command's error.
pub fn not_changed(error: anyhow::Error) -> CallError {
    if error.is::<NotWritable>() { refusal(READ_ONLY, error) } else { unavailable(error) }
}

impl From<Opened<Record>> for Kept {
    fn from(Opened { contents, stored }: Opened<Record>) -> Self {
        Self { contents, version: Version::Sealed(stored) }
    }
}

impl Vault {
    pub(super) async fn installs(&self) -> Result<Vec<(Place, Kept)>> {
        self.records(INSTALLS).await
    }

    async fn records(&self, prefix: &str) -> Result<Vec<(Place, Kept)>> {
        let placed = |(rest, opened): (String, Opened<Record>)| {
            Some((Place::parse(&format!("{prefix}{rest}"))?, opened.into()))
        };
        Ok(self.read_all(prefix).await?.into_iter().filter_map(placed).collect())
    }
}

impl Keeper for Vault {
    fn read<'a>(&'a self, place: &'a Place) -> Task<'a, Option<Kept>> {
        Box::pin(async { Ok(Vault::read::<Record>(self, &place.path()).await?.map(Kept::from)) })
    }

    fn connections<'a>(&'a self, module: Option<&'a str>) -> Task<'a, Vec<(Place, Kept)>> {
        let prefix = module.map_or(CONNECTIONS.to_owned(), |module| connection_path(module, ""));
        Box::pin(async move { self.records(&prefix).await })
    }

    /// Looks once in each module that has connections, so the cost does not grow with their number.
    fn connections_named<'a>(&'a self, name: &'a str) -> Task<'a, Vec<(Place, Kept)>> {
        Box::pin(async move {
            let (mut found, mut after) = (Vec::new(), None);
            while name.len() <= KvOp::MAX_KEY / 2
                && let Some(first) = self.kv.page(CONNECTIONS, after, Some(1)).await?.0.pop()
            {
                let Some(Place { module, .. }) = Place::parse(&first.key) else {
                    after = Some(first.key);
                    continue;
                };
                let place = Place::connection(&module, name);
                found.extend(Keeper::read(self, &place).await?.map(|kept| (place, kept)));
                after = Some(connection_path(&module, &char::MAX.to_string()).max(first.key));
            }
            Ok(found)
        })
    }

    fn swap<'a>(
        &'a self,
        place: &'a Place,
        expected: Option<Version>,
        record: &'a Record,
        _: Author,
    ) -> Task<'a, bool> {
        let expected = match expected {
            Some(Version::Sealed(stored)) => Some(stored),
            Some(Version::Slot(_)) | None => None,
        };
        Box::pin(async move { self.replace(&place.path(), expected, record).await })
    }

    fn put<'a>(&'a self, place: &'a Place, record: &'a Record) -> Task<'a, ()> {
        Box::pin(async move { self.overwrite(&place.path(), record).await })
    }

    fn delete<'a>(&'a self, place: &'a Place) -> Task<'a, bool> {
        Box::pin(async { Vault::delete(self, &place.path()).await })
    }
}
