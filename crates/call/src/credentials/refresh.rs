//! Keeps credentials fresh. A connection has one refresh at a time, which every call that needs it
//! shares, and which finishes even if they all leave.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use jiff::Timestamp;
use lf_protocol::{CallError, Request, code, empty_params};
use lf_trace::{Span, SpanKind};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::call_credential::{CallCredential, REFRESH_METHOD};
use super::fields::{Fields, REFRESH_TOKEN};
use super::keeper::{Place, connection_path};
use super::oauth::GrantError::{self, Failed, Refused};
use super::oauth::{App, GRANT_TIMEOUT};
use super::prepared::Prepared;
use super::record::{Record, Refusal, sign_in_advice};
use super::retries::Retries;
use super::saves::Saves;
use super::stored::Credentials;
use super::vault::unavailable;
use crate::dispatch::{Delivery, DispatchState, after_dispatch, dispatch, refusal};
use crate::modules::{Instance, Module};

/// How long a call waits for a refresh while its old token is still good.
const EARLY_REFRESH_TIMEOUT: Duration = Duration::from_secs(3);
/// How long an answer waits for the store to take its `credentialUpdate`.
const SAVE_TIMEOUT: Duration = Duration::from_secs(12);
/// How long past its timeout a module's refresh is waited for, unless the host stops. Asking again
/// meanwhile would spend the refresh token twice.
const MAX_REFRESH_OVERRUN: Duration = Duration::from_secs(300);

/// A connection's path in the vault, with its record's `basis` and `renewed_at`. Calls share a
/// refresh only within one generation, because an earlier generation's refresh may return the very
/// token that a later call has just seen refused.
type Generation = (String, Option<String>, Option<Timestamp>);
type SharedRefresh = Shared<BoxFuture<'static, Result<Record, CallError>>>;

pub struct Refresher {
    credentials: Arc<Credentials>,
    in_flight: Mutex<HashMap<Generation, SharedRefresh>>,
    retries: Retries,
    saves: Saves,
    tasks: TaskTracker,
    closing: CancellationToken,
    max_body_size: usize,
}

impl Refresher {
    pub fn new(credentials: Arc<Credentials>, max_body_size: usize) -> Arc<Self> {
        let (saves, tasks) = (Saves::default(), TaskTracker::new());
        let closing = CancellationToken::new();
        Arc::new(Self {
            credentials,
            in_flight: Mutex::default(),
            retries: Retries::default(),
            saves,
            tasks,
            closing,
            max_body_size,
        })
    }

    /// Returns when every refresh and update that is under way is in the store, or has failed.
    pub async fn settled(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Refreshes a credential that is about to expire. If the refresh fails or is slow, the old
    /// credential is returned for as long as it is good.
    pub(crate) async fn refresh_if_due(
        self: &Arc<Self>,
        module: &Arc<Module>,
        instance: &Instance,
        credential: Arc<Prepared>,
    ) -> Result<Arc<Prepared>, CallError> {
        self.saves.check(&credential)?;
        if !credential.can_refresh(instance) || !credential.record.is_due(Timestamp::now()) {
            return Ok(credential);
        }
        let is_usable = || credential.record.is_usable(Timestamp::now());
        let mut refresh = Box::pin(self.refresh(module, &credential));
        let refreshed = match Box::pin(timeout(EARLY_REFRESH_TIMEOUT, &mut refresh)).await {
            Ok(refreshed) => refreshed,
            Err(_) if is_usable() => return Ok(Arc::clone(&credential)),
            Err(_) => refresh.await,
        };
        match refreshed {
            Err(_) if is_usable() => Ok(Arc::clone(&credential)),
            refreshed => refreshed.map(Prepared::new),
        }
    }

    /// Returns a successor to `stale`, which someone else may have obtained already.
    pub(crate) async fn refresh(
        self: &Arc<Self>,
        module: &Arc<Module>,
        stale: &CallCredential,
    ) -> Result<CallCredential, CallError> {
        check_refusal(stale)?;
        self.retries.check(stale)?;
        let path = connection_path(&stale.module, &stale.connection);
        let generation = (path, stale.record.basis.clone(), stale.record.renewed_at);
        let start = |generation: &Generation| {
            let (this, module) = (Arc::clone(self), Arc::clone(module));
            let (stale, generation) = (stale.clone(), generation.clone());
            let span = Span::start(SpanKind::Internal, format_args!("{} refresh", stale.module));
            span.set_text("lf.module", &stale.module);
            span.set_text("lf.connection", &stale.connection);
            let task = self.tasks.spawn(async move {
                let refresh = span.scope(this.renew(&module, &stale));
                let place = Place::connection(&stale.module, &stale.connection);
                let outcome = this.credentials.exclusively(&place, refresh).await;
                this.in_flight.lock().remove(&generation);
                outcome.map_err(unavailable).flatten().inspect_err(|error| span.fail(&error.code))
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
            this.save(&carried, merge).await
        });
        let error = match timeout(SAVE_TIMEOUT, task).await {
            Ok(Ok(Ok(_))) => return Ok(()),
            Ok(Ok(Err(error))) => error,
            Ok(Err(error)) => error.into(),
            Err(_) => anyhow!("the store has not taken it yet; lf keeps trying"),
        };
        let problem = "the call was answered, but its changed credential is not on disk";
        Err(after_dispatch(code::MODULE_UNAVAILABLE, format!("{problem}: {error:#}")))
    }

    /// Takes back the refusal of a connection that has just served a call. If the store fails, the
    /// next such call tries again.
    pub(crate) async fn clear_refusal(&self, carried: &CallCredential) {
        let clear = |record: &mut Record| {
            if record.refused_at == carried.record.refused_at {
                record.clear_refusal();
            }
        };
        let _ = self.credentials.change(&carried.module, &carried.connection, clear).await;
    }

    /// Runs under the connection's lease and lock.
    async fn renew(&self, module: &Module, stale: &CallCredential) -> Result<Record, CallError> {
        let (owner, name) = (&stale.module, &stale.connection);
        // Check the key before spending the refresh token, whose successor must be saved.
        self.credentials.vault().key().await.map_err(unavailable)?;
        let deleted = || refusal(code::CREDENTIAL_MISSING, format!("`{name}` has been deleted"));
        let record = self.credentials.load(owner, name).await?;
        let record = record.ok_or_else(deleted)?;
        if stale.is_renewed_in(&record) {
            return Ok(record);
        }
        let stale = &CallCredential { record, ..stale.clone() };
        check_refusal(stale)?;

        let outcome = match self.obtain(module, stale).await {
            Ok(changes) => Ok(changes),
            Err(Refused(reason)) => {
                tracing::warn!(module = owner, "{}", sign_in_advice(owner, name, &reason));
                Err(Refusal { reason, install: stale.install_digest() })
            }
            Err(Failed { why, retry_after }) => {
                let message = format!("cannot refresh `{name}` for module `{owner}`: {why}");
                tracing::warn!(module = owner, "{message}");
                return Err(self.retries.fail(stale, message, retry_after));
            }
        };
        self.retries.clear(stale);
        let edit = |record: &mut Record| match &outcome {
            // A refresh token that was rotated meanwhile is left alone.
            _ if record.field(REFRESH_TOKEN) != stale.record.field(REFRESH_TOKEN) => {}
            Ok(changes) => record.renew(changes, Timestamp::now()),
            Err(refusal) => {
                record.refused_at = Some(Timestamp::now());
                record.refusal = Some(refusal.clone());
            }
        };
        let saved = self.save(stale, edit).await.map_err(unavailable)?;
        outcome.map(|_| saved).map_err(|refusal| needs_sign_in(stale, &refusal))
    }

    /// Returns the fields that changed, and saves nothing. They come from the module if that offers
    /// `refreshCredential`, and otherwise from the standard OAuth 2 grant.
    async fn obtain(&self, module: &Module, stale: &CallCredential) -> Result<Fields, GrantError> {
        let instance = module.ready().await.map_err(GrantError::failed)?;
        // The token belongs with the token URL and the OAuth app of the old address.
        if instance.spec.address() != stale.recipient.address() {
            return Err(GrantError::failed("a reload has changed the module's address"));
        }
        if instance.manifest.offers(REFRESH_METHOD) {
            let given_up = async {
                sleep(GRANT_TIMEOUT).await;
                let _ = timeout(MAX_REFRESH_OVERRUN, self.closing.cancelled()).await;
            };
            return tokio::select! {
                asked = self.ask(module, stale) => match asked {
                    Ok(changes) => Ok(changes),
                    Err(error) if is_refusal(&error.code) => Err(Refused(error.message)),
                    Err(error) => {
                        Err(Failed { why: error.to_string(), retry_after: error.retry_after })
                    }
                },
                () = given_up => Err(GrantError::failed(format!("`{REFRESH_METHOD}` timed out"))),
            };
        }
        let grant = stale.spec.oauth2.as_ref().zip(stale.record.field(REFRESH_TOKEN));
        let no_token = || Refused("the provider refused it, and it has no refresh token".into());
        let (oauth2, token) = grant.ok_or_else(no_token)?;
        let app = App::new(oauth2, &instance.spec.install).map_err(GrantError::failed)?;
        Ok(app.refresh(token).await?.fields(&stale.spec, instance.spec.connector.as_deref()))
    }

    async fn ask(&self, module: &Module, stale: &CallCredential) -> Result<Fields, CallError> {
        let headers = Span::current().headers().unwrap_or_default();
        let (credential, state) =
            (stale.to_wire(), DispatchState { headers, ..DispatchState::default() });
        state.add_secrets(&stale.secrets().into());
        state.reserve_for(&stale.recipient);
        let settings = stale.settings();
        let request = Request {
            credential: Some(&credential),
            settings: settings.as_deref(),
            ..Request::new(REFRESH_METHOD, empty_params())
        };
        let delivery = dispatch(module, &request, &state, self.max_body_size).await?;
        let answer = delivery.answer(REFRESH_METHOD)?;
        let mut changes = match answer.credential_update {
            Some(update) => stale.read_update(update, &delivery, "credentialUpdate")?,
            None => Fields::new(),
        };
        let result = delivery.check_result(&answer).and_then(|()| {
            let result = answer.outcome.map_err(|error| delivery.error(error))?;
            stale.read_update(result.to_raw(), &delivery, REFRESH_METHOD)
        });
        match result {
            Ok(fields) => changes.extend(fields),
            // A token was rotated before the module failed, which is as good as a refresh.
            Err(_) if !changes.is_empty() => {}
            Err(error) => {
                let retry_after = answer.retry_after.map(Duration::from_secs_f64);
                return Err(CallError { retry_after, ..error });
            }
        }
        Ok(changes)
    }

    async fn save(&self, carried: &CallCredential, edit: impl Fn(&mut Record)) -> Result<Record> {
        let saving = self.saves.save(&self.credentials, carried, edit, || self.tasks.is_closed());
        saving.await.inspect_err(|error| {
            let CallCredential { module, connection, .. } = carried;
            tracing::error!(module, "a change to `{connection}` is lost: {error:#}");
        })
    }
}

/// Whether an error's code says that the provider would not take the credential.
pub fn is_refusal(code: &str) -> bool {
    matches!(code, code::CREDENTIAL_REFUSED | code::UNAUTHORIZED)
}

/// A refusal is final, until the connection or its module's install changes.
fn check_refusal(credential: &CallCredential) -> Result<(), CallError> {
    let refusal = credential.record.refusal.as_ref();
    let standing = refusal.filter(|refusal| refusal.install == credential.install_digest());
    standing.map_or(Ok(()), |refusal| Err(needs_sign_in(credential, refusal)))
}

fn needs_sign_in(credential: &CallCredential, Refusal { reason, .. }: &Refusal) -> CallError {
    let advice = sign_in_advice(&credential.module, &credential.connection, reason);
    refusal(code::CREDENTIAL_REFUSED, advice)
}
