//! The one kv client: typed operations over any way of sending a [`KvOp`].

use std::sync::Arc;

use serde_json::value::RawValue;

use super::{KvAnswer, KvCall, KvEntry, KvOp, Store};
use crate::{CallError, code};

/// Somewhere to send kv operations. Implement [`send`](Self::send), and call the rest.
pub trait KvClient: Sync {
    /// Why an operation failed.
    type Error: From<CallError>;

    /// Performs one operation.
    fn send(&self, op: KvOp) -> impl Future<Output = Result<KvAnswer, Self::Error>> + Send;

    /// The value of `key`, unless it is unset.
    fn get(
        &self,
        key: &str,
    ) -> impl Future<Output = Result<Option<Box<RawValue>>, Self::Error>> + Send {
        ask(self, KvOp::Get { key: key.into() }, |answer| match answer {
            KvAnswer::Got(value) => Some(value),
            _ => None,
        })
    }

    /// Writes `value`, whatever was there.
    fn set(
        &self,
        key: &str,
        value: Box<RawValue>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        ask(self, KvOp::Set { key: key.into(), value }, |_| Some(()))
    }

    /// Unsets `key`, and says whether it was set.
    fn delete(&self, key: &str) -> impl Future<Output = Result<bool, Self::Error>> + Send {
        ask(self, KvOp::Delete { key: key.into() }, |answer| match answer {
            KvAnswer::Deleted(was_set) => Some(was_set),
            _ => None,
        })
    }

    /// Writes `value` only if `key` holds `expected`, and says whether it did. `None` is unset.
    fn compare_and_set(
        &self,
        key: &str,
        expected: Option<Box<RawValue>>,
        value: Box<RawValue>,
    ) -> impl Future<Output = Result<bool, Self::Error>> + Send {
        ask(self, KvOp::CompareAndSet { key: key.into(), expected, value }, |answer| match answer {
            KvAnswer::Compared { wrote } => Some(wrote),
            _ => None,
        })
    }

    /// One page of the entries under `prefix`, and the `after` of the next page if there is one.
    fn page(
        &self,
        prefix: &str,
        after: Option<String>,
        limit: Option<usize>,
    ) -> impl Future<Output = Result<(Vec<KvEntry>, Option<String>), Self::Error>> + Send {
        ask(self, KvOp::List { prefix: prefix.into(), after, limit }, |answer| match answer {
            KvAnswer::Listed { entries, next } => Some((entries, next)),
            _ => None,
        })
    }

    /// Every entry under `prefix`. It is read a page at a time, so it is not a snapshot.
    fn list(&self, prefix: &str) -> impl Future<Output = Result<Vec<KvEntry>, Self::Error>> + Send {
        async move {
            let (mut all, mut after) = self.page(prefix, None, None).await?;
            while after.is_some() {
                let (entries, next) = self.page(prefix, after, None).await?;
                all.extend(entries);
                after = next;
            }
            Ok(all)
        }
    }
}

async fn ask<C: KvClient + ?Sized, T>(
    client: &C,
    op: KvOp,
    read: fn(KvAnswer) -> Option<T>,
) -> Result<T, C::Error> {
    let message = "the store answered another operation than it was asked";
    read(client.send(op).await?).ok_or_else(|| CallError::new(code::INVALID_RESULT, message).into())
}

/// One install's keys in a [`Store`].
#[derive(Clone)]
pub struct InstallKv {
    store: Arc<dyn Store>,
    install: String,
}

impl InstallKv {
    /// The host keeps its own records under names that start with `@lf/`, which no module can have.
    pub fn new(store: Arc<dyn Store>, install: impl Into<String>) -> Self {
        Self { store, install: install.into() }
    }
}

impl KvClient for InstallKv {
    type Error = CallError;

    async fn send(&self, op: KvOp) -> Result<KvAnswer, CallError> {
        op.check().map_err(|error| CallError::new(code::BAD_REQUEST, error.to_string()))?;
        self.store.kv(KvCall { install: self.install.clone(), op }).await
    }
}
