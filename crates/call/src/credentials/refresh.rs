//! Renews a credential: one refresh at a time, shared by all who need it, and always finished.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use jiff::Timestamp;
use lf_protocol::{CallError, Request, code, empty_params};
use tokio::time::timeout;

use super::oauth::{App, GRANT_TIMEOUT, GrantError};
use super::{
    ACCESS_TOKEN, Carried, Credentials, EXPIRES_AT, Fields, REFRESH_TOKEN, Record, lease, place,
    unavailable,
};
use crate::dispatch::{DispatchState, dispatch, refusal};
use crate::modules::{Instance, Module};

const METHOD: &str = "refreshCredential";
/// How long a call waits for a refresh while the old token is still good.
const SLOW_REFRESH: Duration = Duration::from_secs(3);
/// How long a refused refresh token is not offered again.
const SULK: Duration = Duration::from_secs(60);

/// A connection's place in the vault, and which entry and token it had there. Calls share a refresh
/// only within one: an earlier generation's may end in the very token that a later one has lost.
pub type Generation = (String, Option<String>, Option<Timestamp>);
pub type Refreshing = Shared<BoxFuture<'static, Result<Record, CallError>>>;

impl Carried {
    pub fn can_refresh(&self, instance: &Instance) -> bool {
        instance.manifest.offers(METHOD)
            || (self.spec.oauth2.is_some() && self.record.field(REFRESH_TOKEN).is_some())
    }

    /// For an OAuth 2 credential only a new token counts: a change beside it renews nothing.
    fn is_succeeded_by(&self, current: &Record) -> bool {
        let differs = |name| current.field(name) != self.record.field(name);
        current.credential != self.record.credential
            || match self.spec.oauth2 {
                Some(_) => differs(ACCESS_TOKEN) || differs(EXPIRES_AT),
                None => current.fields != self.record.fields,
            }
    }
}

impl Credentials {
    /// `carried`, refreshed if it is about to expire. If that fails or is slow, it serves for as long as it is good.
    pub async fn freshen(
        self: &Arc<Self>,
        module: &Arc<Module>,
        instance: &Instance,
        carried: Carried,
    ) -> Result<Carried, CallError> {
        if !carried.record.is_due(Timestamp::now()) || !carried.can_refresh(instance) {
            return Ok(carried);
        }
        let refreshed = {
            let mut refresh = pin!(self.refresh(module, &carried));
            match timeout(SLOW_REFRESH, &mut refresh).await {
                Ok(refreshed) => Some(refreshed),
                Err(_) if carried.record.is_usable(Timestamp::now()) => None,
                Err(_) => Some(refresh.await),
            }
        };
        match refreshed {
            Some(outcome) if outcome.is_ok() || !carried.record.is_usable(Timestamp::now()) => {
                outcome
            }
            _ => Ok(carried),
        }
    }

    /// A successor to `stale`. If someone has made one already, that one.
    pub async fn refresh(
        self: &Arc<Self>,
        module: &Arc<Module>,
        stale: &Carried,
    ) -> Result<Carried, CallError> {
        let place = place(&stale.module, &stale.name);
        let Record { basis, renewed_at, .. } = &stale.record;
        let generation = (place.clone(), basis.clone(), *renewed_at);
        let start = || {
            let (this, module, stale, generation) =
                (Arc::clone(self), Arc::clone(module), stale.clone(), generation.clone());
            let errand = self.tasks.spawn(async move {
                let renewal = this.renew(&module, &stale);
                let outcome =
                    lease::with_lease(&this.vault, &format!("lease/{place}"), renewal).await;
                this.refreshing.lock().remove(&generation);
                outcome.map_err(unavailable)?
            });
            errand.map(|joined| joined.map_err(|error| unavailable(error.into()))?).boxed().shared()
        };
        let refreshing =
            self.refreshing.lock().entry(generation.clone()).or_insert_with(start).clone();
        Ok(Carried { record: refreshing.await?, ..stale.clone() })
    }

    /// Runs under the lease.
    async fn renew(&self, module: &Module, stale: &Carried) -> Result<Record, CallError> {
        let (owner, name) = (&stale.module, &stale.name);
        // Before a refresh token is spent: its successor could not be kept without the key.
        self.vault.key().await.map_err(unavailable)?;
        let (record, _) = self.load(owner, name).await.map_err(unavailable)?;
        let record = record.ok_or_else(|| {
            refusal(code::CREDENTIAL_MISSING, format_args!("`{name}` has been deleted"))
        })?;
        if stale.is_succeeded_by(&record) {
            return Ok(record);
        }
        let stale = &Carried { record, ..stale.clone() };
        let sign_in = |why: &str| {
            let how = format!(
                "sign in again with `lf credential add {owner} --name {}`",
                shell_words::quote(name)
            );
            refusal(
                code::CREDENTIAL_REFUSED,
                format_args!("`{name}` is no longer accepted ({why}); {how}"),
            )
        };
        if stale
            .record
            .refused_at
            .is_some_and(|at| Timestamp::now().duration_since(at).unsigned_abs() < SULK)
        {
            return Err(sign_in("the provider refused its last refresh"));
        }

        match self.ask(module, stale).await {
            Ok(changes) => {
                self.keep_changes(stale, |record| record.renew(&changes, Timestamp::now())).await
            }
            Err(GrantError::Refused(why)) => {
                tracing::warn!(module = owner, "{}", sign_in(&why).message);
                self.keep_changes(stale, |record| record.refused_at = Some(Timestamp::now()))
                    .await?;
                Err(sign_in(&why))
            }
            Err(GrantError::Failed(why)) => {
                let message = format!("cannot refresh `{name}` for module `{owner}`: {why}");
                tracing::warn!(module = owner, "{message}");
                Err(CallError { retryable: true, ..refusal(code::TRANSPORT, message) })
            }
        }
    }

    /// Leaves alone a connection that has been replaced or rotated meanwhile.
    async fn keep_changes(
        &self,
        stale: &Carried,
        edit: impl Fn(&mut Record),
    ) -> Result<Record, CallError> {
        let edit = |record: &mut Record| {
            let is_rotated = record.field(REFRESH_TOKEN) != stale.record.field(REFRESH_TOKEN);
            if !is_rotated && !stale.is_replaced_by(record) {
                edit(record);
            }
        };
        self.change_patiently(&stale.module, &stale.name, edit).await.map_err(unavailable)
    }

    /// The changed fields, from the module if it offers to refresh, else from the standard grant.
    async fn ask(&self, module: &Module, stale: &Carried) -> Result<Fields, GrantError> {
        let instance =
            module.ready().await.map_err(|error| GrantError::Failed(error.to_string()))?;
        if instance.manifest.offers(METHOD) {
            let asked = timeout(GRANT_TIMEOUT, self.ask_module(module, stale)).await;
            return asked
                .map_err(|_| GrantError::Failed(format!("`{METHOD}` timed out")))?
                .map_err(|error| match is_refusal(&error.code) {
                    true => GrantError::Refused(error.message),
                    false => GrantError::Failed(error.to_string()),
                });
        }
        let standard = stale.spec.oauth2.as_ref().zip(stale.record.field(REFRESH_TOKEN));
        let (declared, token) =
            standard.ok_or_else(|| GrantError::Refused("it has no refresh token".into()))?;
        let app = App::new(declared, &instance.spec.install)
            .map_err(|error| GrantError::Failed(error.to_string()))?;
        let mut changes = Fields::new();
        app.grant(&[("grant_type", REFRESH_TOKEN), (REFRESH_TOKEN, token.expose())])
            .await?
            .apply_to(&mut changes);
        Ok(changes)
    }

    async fn ask_module(&self, module: &Module, stale: &Carried) -> Result<Fields, CallError> {
        let (credential, dispatch_state) = (stale.to_wire(), DispatchState::default());
        dispatch_state.carry(stale.secrets());
        let request =
            Request { credential: Some(&credential), ..Request::new(METHOD, empty_params()) };
        let delivery =
            dispatch(module, &request, &dispatch_state, *self.max_body_size.wait()).await?;
        let answer = delivery.answer(METHOD)?;
        let beside = answer
            .credential_update
            .map(|update| stale.changes(update, &delivery, "credentialUpdate"));
        let mut changes = beside.transpose()?.unwrap_or_default();
        let result = delivery.check_result(&answer).and_then(|()| {
            let result = answer.outcome.map_err(|error| delivery.error(error))?;
            stale.changes(result, &delivery, METHOD)
        });
        match result {
            Ok(fields) => changes.extend(fields),
            // It failed after the provider had rotated a token, which is as good as a refresh.
            Err(_) if !changes.is_empty() => {}
            Err(error) => return Err(error),
        }
        Ok(changes)
    }
}

/// Whether an error's code says that the provider would not take the credential.
pub fn is_refusal(code: &str) -> bool {
    matches!(code, code::CREDENTIAL_REFUSED | code::UNAUTHORIZED)
}
