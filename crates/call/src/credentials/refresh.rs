//! Keeps credentials fresh. A connection has one refresh at a time, which every call that needs it
//! shares, and which finishes even if they all leave.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use jiff::Timestamp;
use lf_protocol::{CallError, code};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::call_credential::CallCredential;
use super::fields::REFRESH_TOKEN;
use super::lease::with_lease;
use super::oauth::GrantError;
use super::record::Record;
use super::renewal;
use super::stored::{Credentials, Deleted, connection_path};
use super::vault::unavailable;
use crate::dispatch::{Delivery, refusal};
use crate::modules::{Instance, Module};

/// How long a call waits for a refresh while its old token is still good.
const EARLY_REFRESH_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a refresh token that was refused is not tried again.
const REFRESH_COOLDOWN: Duration = Duration::from_secs(60);
/// A rotated token exists nowhere else, so it is offered to a failing store this many times.
const MAX_SAVE_ATTEMPTS: u32 = 10;
const SAVE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// A connection's path in the vault, with its record's `basis` and `renewed_at`. Calls share a
/// refresh only within one generation, because an earlier generation's refresh may return the very
/// token that a later call has just seen refused.
type Generation = (String, Option<String>, Option<Timestamp>);
type SharedRefresh = Shared<BoxFuture<'static, Result<Record, CallError>>>;

pub struct Refresher {
    credentials: Arc<Credentials>,
    in_flight: Mutex<HashMap<Generation, SharedRefresh>>,
    tasks: TaskTracker,
    max_body_size: usize,
}

impl Refresher {
    pub fn new(credentials: Arc<Credentials>, max_body_size: usize) -> Arc<Self> {
        let tasks = TaskTracker::new();
        Arc::new(Self { credentials, in_flight: Mutex::default(), tasks, max_body_size })
    }

    /// Returns when every refresh and update that is under way is in the store, or has failed.
    pub async fn settled(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Refreshes a credential that is about to expire. If the refresh fails or is slow, the old
    /// credential is returned for as long as it is good.
    pub(crate) async fn refresh_if_due(
        self: &Arc<Self>,
        module: &Arc<Module>,
        instance: &Instance,
        credential: CallCredential,
    ) -> Result<CallCredential, CallError> {
        if !credential.record.is_due(Timestamp::now()) || !credential.can_refresh(instance) {
            return Ok(credential);
        }
        let is_usable = || credential.record.is_usable(Timestamp::now());
        let mut refresh = pin!(self.refresh(module, &credential));
        let refreshed = match timeout(EARLY_REFRESH_TIMEOUT, &mut refresh).await {
            Ok(refreshed) => refreshed,
            Err(_) if is_usable() => return Ok(credential.clone()),
            Err(_) => refresh.await,
        };
        if refreshed.is_err() && is_usable() { Ok(credential.clone()) } else { refreshed }
    }

    /// Returns a successor to `stale`, which someone else may have obtained already.
    pub(crate) async fn refresh(
        self: &Arc<Self>,
        module: &Arc<Module>,
        stale: &CallCredential,
    ) -> Result<CallCredential, CallError> {
        let path = connection_path(&stale.module, &stale.connection);
        let lease = format!("lease/{path}");
        let generation = (path, stale.record.basis.clone(), stale.record.renewed_at);
        let start = |generation: &Generation| {
            let (this, module) = (Arc::clone(self), Arc::clone(module));
            let (stale, generation) = (stale.clone(), generation.clone());
            let task = self.tasks.spawn(async move {
                let refresh = this.refresh_under_lease(&module, &stale);
                let outcome = with_lease(this.credentials.vault(), &lease, refresh).await;
                this.in_flight.lock().remove(&generation);
                outcome.map_err(unavailable)?
            });
            task.map(|joined| joined.map_err(unavailable)?).boxed().shared()
        };
        let refresh = self.in_flight.lock().entry(generation).or_insert_with_key(start).clone();
        Ok(CallCredential { record: refresh.await?, ..stale.clone() })
    }

    /// Merges an answer's `credentialUpdate` into the connection that its call carried. The change
    /// is durable on return, and is finished even if this future is dropped.
    pub(crate) async fn save_update(
        self: &Arc<Self>,
        carried: &CallCredential,
        update: &RawValue,
        delivery: &Delivery,
    ) -> Result<(), CallError> {
        let changes = carried.read_update(update, delivery, "credentialUpdate")?;
        let (this, carried) = (Arc::clone(self), carried.clone());
        let task = self.tasks.spawn(async move {
            let merge = |record: &mut Record| record.merge(&changes, Timestamp::now());
            this.save(&carried, merge).await.inspect_err(|error| {
                let CallCredential { module, connection, .. } = &carried;
                tracing::error!(module, "a change to `{connection}` is lost: {error:#}");
            })
        });
        task.await.map_err(anyhow::Error::from).flatten().map(drop).map_err(|error| {
            let message = format!(
                "the call was answered, but its changed credential was not kept: {error:#}"
            );
            CallError {
                dispatched: Some(true),
                ..CallError::new(code::MODULE_UNAVAILABLE, message)
            }
        })
    }

    async fn refresh_under_lease(
        &self,
        module: &Module,
        stale: &CallCredential,
    ) -> Result<Record, CallError> {
        let (owner, name) = (&stale.module, &stale.connection);
        // Check the key before spending the refresh token, whose successor must be saved.
        self.credentials.vault().key().await.map_err(unavailable)?;
        let (Some(record), _) = self.credentials.load(owner, name).await.map_err(unavailable)?
        else {
            return Err(refusal(
                code::CREDENTIAL_MISSING,
                format_args!("`{name}` has been deleted"),
            ));
        };
        if stale.is_renewed_in(&record) {
            return Ok(record);
        }
        let age = |at| Timestamp::now().duration_since(at).unsigned_abs();
        if record.refused_at.is_some_and(|at| age(at) < REFRESH_COOLDOWN) {
            return Err(needs_sign_in(stale, "the provider refused its last refresh"));
        }

        let stale = &CallCredential { record, ..stale.clone() };
        match renewal::request(module, stale, self.max_body_size).await {
            Ok(changes) => {
                self.save_refresh(stale, |record| record.renew(&changes, Timestamp::now())).await
            }
            Err(GrantError::Refused(why)) => {
                let error = needs_sign_in(stale, &why);
                tracing::warn!(module = owner, "{}", error.message);
                self.save_refresh(stale, |record| record.refused_at = Some(Timestamp::now()))
                    .await?;
                Err(error)
            }
            Err(GrantError::Failed(why)) => {
                let message = format!("cannot refresh `{name}` for module `{owner}`: {why}");
                tracing::warn!(module = owner, "{message}");
                Err(CallError { retryable: true, ..refusal(code::TRANSPORT, message) })
            }
        }
    }

    /// As [`save`](Self::save), but also leaves alone a refresh token that was rotated meanwhile.
    async fn save_refresh(
        &self,
        stale: &CallCredential,
        edit: impl Fn(&mut Record),
    ) -> Result<Record, CallError> {
        let unless_rotated = |record: &mut Record| {
            if record.field(REFRESH_TOKEN) == stale.record.field(REFRESH_TOKEN) {
                edit(record);
            }
        };
        self.save(stale, unless_rotated).await.map_err(unavailable)
    }

    /// Edits the connection that `carried` came from, unless the user has replaced its secrets.
    async fn save(
        &self,
        carried: &CallCredential,
        edit: impl Fn(&mut Record),
    ) -> anyhow::Result<Record> {
        let unless_replaced = |record: &mut Record| {
            if !carried.is_replaced_by(record) {
                edit(record);
            }
        };
        let change =
            || self.credentials.change(&carried.module, &carried.connection, &unless_replaced);
        for _ in 1..MAX_SAVE_ATTEMPTS {
            match change().await {
                Err(error) if !error.is::<Deleted>() => sleep(SAVE_RETRY_INTERVAL).await,
                outcome => return outcome,
            }
        }
        change().await
    }
}

fn needs_sign_in(
    CallCredential { module, connection, .. }: &CallCredential,
    why: &str,
) -> CallError {
    let message = format!(
        "`{connection}` is no longer accepted ({why}); sign in again with \
         `lf credential add {module} --name {}`",
        shell_words::quote(connection)
    );
    refusal(code::CREDENTIAL_REFUSED, message)
}
