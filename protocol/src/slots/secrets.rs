//! The `secrets` slot, which keeps connections and installs in place of the store.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Outcome, Settings};
use crate::methods::methods;
use crate::wire::objects;

/// Stores entries of named secrets. Refreshing and signing in stay with the host.
///
/// The last four methods answer `Some` if entries cannot be changed whole. Such a module still takes
/// write-backs.
pub trait Secrets: Send + Sync {
    /// Takes the module's settings. No host calls this: a kit does, before the first request.
    fn open(&self, _settings: Settings) -> Outcome<'_, ()> {
        Box::pin(async { Ok(()) })
    }
    /// Reads an entry, if it exists.
    fn resolve(&self, request: ResolveSecret) -> Outcome<'_, Option<SecretRecord>>;
    /// Names every entry.
    fn list(&self, request: ListSecrets) -> Outcome<'_, Vec<ListedSecret>>;
    /// Merges fields into an entry, if it still has the expected version.
    fn write_back(&self, request: WriteBack) -> Outcome<'_, WrittenBack>;
    /// Takes a ref's lock, unless it is held. It never waits, and the entry need not exist.
    fn lock(&self, request: LockSecret) -> Outcome<'_, Option<SecretLock>>;
    /// Frees a lock. A wrong token frees nothing, and is no error.
    fn unlock(&self, request: UnlockSecret) -> Outcome<'_, ()>;
    /// Adds an entry, and fails if it exists.
    fn create(&self, request: CreateSecret) -> Outcome<'_, Option<ReadOnly>>;
    /// Replaces a whole entry.
    fn replace(&self, request: ReplaceSecret) -> Outcome<'_, Option<ReadOnly>>;
    /// Removes an entry, and fails if it does not exist.
    fn delete(&self, request: DeleteSecret) -> Outcome<'_, Option<ReadOnly>>;
    /// Says whether an entry could be created or replaced. A host asks before a sign-in.
    fn assert_writable(&self, request: AssertWritable) -> Outcome<'_, Option<ReadOnly>>;
}

objects! {
    /// An entry's contents.
    pub struct SecretRecord {
        /// Its values, by name.
        required fields: BTreeMap<String, String> => Masked,
        /// Any JSON that changes whenever the entry does. A host only sends it back.
        required version: Value,
    }

    /// The params of `secrets.resolve`.
    pub struct ResolveSecret {
        /// The entry's name.
        required r#ref: String,
    }

    /// The params of `secrets.list`.
    pub struct ListSecrets {}

    /// One entry in the result of `secrets.list`.
    pub struct ListedSecret {
        /// The entry's name.
        required r#ref: String,
        /// The module that it is for.
        required external: String,
        /// What it is to that module.
        required binding: Binding,
        /// As in [`SecretRecord::version`].
        required version: Value,
    }

    /// The params of `secrets.writeBack`.
    pub struct WriteBack {
        /// The entry's name.
        required r#ref: String,
        /// The values to set. The entry's other fields stay.
        required fields: BTreeMap<String, String> => Masked,
        /// The version that the host has read.
        required expected_version: Value,
    }

    /// The params of `secrets.lock`.
    pub struct LockSecret {
        /// The entry's name.
        required r#ref: String,
        /// How long the lock lasts, unless it is freed.
        required ttl_ms: u64,
    }

    /// A lock that has been taken.
    pub struct SecretLock {
        /// Frees the lock.
        required token: String => Masked,
    }

    /// The params of `secrets.unlock`.
    pub struct UnlockSecret {
        /// The entry's name.
        required r#ref: String,
        /// What `secrets.lock` gave.
        required token: String => Masked,
    }

    /// A whole entry.
    pub struct SecretEntry {
        /// The entry's name.
        required r#ref: String,
        /// The module that it is for.
        required external: String,
        /// What it is to that module.
        required binding: Binding,
        /// Its values, by name.
        required fields: BTreeMap<String, String> => Masked,
    }

    /// The params of `secrets.delete`.
    pub struct DeleteSecret {
        /// The entry's name.
        required r#ref: String,
    }

    /// The params of `secrets.assertWritable`.
    pub struct AssertWritable {
        /// The entry's name.
        required r#ref: String,
    }
}

/// The params of `secrets.create`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CreateSecret(pub SecretEntry);

/// The params of `secrets.replace`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplaceSecret(pub SecretEntry);

/// What an entry is to its module: `"install"`, or `{"credential": NAME}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Binding {
    /// The module's own secret and settings.
    #[default]
    Install,
    /// A connection, which fills the declared credential of this name.
    Credential(String),
}

/// The result of `secrets.writeBack`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum WrittenBack {
    /// The change is durable.
    Written {
        /// The entry with the change.
        record: SecretRecord,
    },
    /// The change was accepted, and will not outlast the module.
    NotPersisted {
        /// The entry with the change.
        record: SecretRecord,
        /// Why it is not durable.
        why: String,
    },
    /// The entry has another version, and was not changed.
    Conflict {
        /// The entry as it is.
        current: SecretRecord,
    },
    /// There is no such entry.
    Missing,
}

/// Why an entry cannot be created, replaced or deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "read_only")]
pub struct ReadOnly {
    /// The reason, for a person to read.
    pub reason: String,
}

methods! {
    "secrets.resolve": ResolveSecret => Option<SecretRecord>,
    "secrets.list": ListSecrets => Vec<ListedSecret>,
    "secrets.writeBack": WriteBack => WrittenBack,
    "secrets.lock": LockSecret => Option<SecretLock>,
    "secrets.unlock": UnlockSecret => (),
    "secrets.create": CreateSecret => Option<ReadOnly>,
    "secrets.replace": ReplaceSecret => Option<ReadOnly>,
    "secrets.delete": DeleteSecret => Option<ReadOnly>,
    "secrets.assertWritable": AssertWritable => Option<ReadOnly>,
}
