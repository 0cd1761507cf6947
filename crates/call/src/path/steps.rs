//! One call's steps, in order: vet, adapt, cap, credential, limits, dispatch, and what the answer brings.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join;
use lf_protocol::methods::{InvokePlugin, Method};
use lf_protocol::{Answer, CallError, Malformed, NO_SCOPE, Request, code};
use parking_lot::Mutex;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::Instant;

use super::record::Recorded;
use super::{CallPath, Options, adapt};
use crate::credentials::{Carried, is_refusal};
use crate::dispatch;
use crate::dispatch::{Delivery, DispatchState, dispatch, refusal};
use crate::limits::Pass;
use crate::metrics::{MODULE_ERROR, Outcome, Series};
use crate::modules::{Instance, Module};

/// One call, shared by its caller and by the task that finishes it if the caller leaves.
pub struct Call {
    pub path: Arc<CallPath>,
    pub module: Arc<Module>,
    pub options: Options,
    pub deadline: Instant,
    pub dispatch_state: DispatchState,
    pub series: Mutex<Option<Arc<Series>>>,
    pub recorded: Mutex<Option<Box<Recorded>>>,
}

/// A module's answer and how it counts, or the failure that `lf` found.
pub type Ending = Result<(Outcome, Bytes), CallError>;

/// A module's answer to one sending of the request.
struct Attempt {
    counts_as: Outcome,
    body: Bytes,
    /// The credential that the provider refused, if a refresh may help.
    refused: Option<Box<Carried>>,
}

impl Call {
    pub async fn run(self: Arc<Self>, body: Bytes) -> Result<Ending, Malformed> {
        let asked = Request::parse(&body)?;
        Ok(self.answer(&asked).await)
    }

    async fn answer(&self, asked: &Request<'_>) -> Ending {
        let was_running = self.count_as(&asked.method);
        let request = vet(asked, &self.options)?;
        self.begin_recording(&request);
        let instance = self.module.ready().await.map_err(dispatch::unavailable)?;
        if !was_running {
            self.count_as(&request.method);
        }
        let adapted = match adapt::applies(&request) && !instance.spec.is_replay() {
            true => self.adapt(&instance, &request).await?,
            false => None,
        };
        let request = Request { params: adapted.as_deref().unwrap_or(request.params), ..request };
        let mut attempt = self.attempt(&instance, &request).await?;
        if let Some(refused) = attempt.refused {
            // Boxed here and below, so that a call without a credential or limits stays small.
            let again = Box::pin(async {
                self.path.refresher.0.refresh(&self.module, &refused).await?;
                self.attempt(&instance, &request).await
            });
            attempt = again.await.map_err(|error| CallError { dispatched: Some(true), ..error })?;
        }
        Ok((attempt.counts_as, attempt.body))
    }

    /// Says whether there was a manifest to vouch for the method.
    fn count_as(&self, method: &str) -> bool {
        let serving = &self.module.view().serving;
        let is_real = || {
            lf_protocol::signature(method).is_some()
                || serving.iter().any(|it| it.manifest.offers(method))
        };
        *self.series.lock() = Some(self.path.metrics.series(self.module.name(), method, is_real));
        !serving.is_empty()
    }

    async fn attempt(
        &self,
        instance: &Instance,
        request: &Request<'_>,
    ) -> Result<Attempt, CallError> {
        self.check_cap().await?;
        let takes_credential =
            self.options.using.is_some() || !instance.manifest.credentials.is_empty();
        let takes_credential =
            takes_credential && request.method != "manifest" && !instance.spec.is_replay();
        let (pass, carried) = match takes_credential || self.path.limits.apply_to(instance, None) {
            true => Box::pin(self.prepare(instance, request, takes_credential)).await?,
            false => (Pass::Free, None),
        };
        let (door, credential) = (self.door(&pass), carried.as_deref().map(Carried::to_wire));
        let request = Request {
            host_limits: door.as_deref(),
            credential: credential.as_deref(),
            ..request.clone()
        };
        let delivery =
            dispatch(&self.module, &request, &self.dispatch_state, self.path.max_body_size).await?;
        // The pass is still held, so the next call in the queue meets any throttle.
        self.read(&delivery, &request.method, carried).await
    }

    /// Finds the credential to carry, and waits for the limits.
    async fn prepare(
        &self,
        instance: &Instance,
        request: &Request<'_>,
        takes_credential: bool,
    ) -> Result<(Pass, Option<Box<Carried>>), CallError> {
        let CallPath { limits, metrics, .. } = &*self.path;
        // A request that would be refused spends no token, and no place in the queue or the window.
        dispatch::admit(instance, request)?;
        let carried = match takes_credential {
            true => Some(self.credential(instance, self.options.using.as_deref()).await?),
            false => None,
        };
        let connection = carried.as_ref().map(|carried| carried.name.as_str());
        if !limits.apply_to(instance, connection) {
            return Ok((Pass::Free, carried));
        }
        let queued = Instant::now();
        let pass = limits.admit(&self.module, instance, connection, self.deadline).await?;
        metrics.record_limiter_wait(self.module.name(), queued.elapsed());
        // The calls that were ahead in the queue may have spent the rest.
        self.check_cap().await?;
        match connection {
            // The wait may have outlasted its token.
            Some(_) => Ok((pass, Some(self.credential(instance, connection).await?))),
            None => Ok((pass, None)),
        }
    }

    async fn credential(
        &self,
        instance: &Instance,
        using: Option<&str>,
    ) -> Result<Box<Carried>, CallError> {
        let credentials = &self.path.credentials;
        let carried = credentials
            .freshen(&self.module, instance, credentials.choose(instance, using).await?)
            .await?;
        self.dispatch_state.carry(carried.secrets());
        Ok(carried.into())
    }

    /// The request's `hostLimits`, for a module that counts its own requests.
    fn door(&self, pass: &Pass) -> Option<Box<RawValue>> {
        let Pass::Door(ticket) = pass else { return None };
        let url = self.path.host_info.door_url(self.module.name(), "limits");
        to_raw_value(&serde_json::json!({ "url": url, "ticket": ticket.secret.expose() })).ok()
    }

    /// What rides beside the result is acted on first: it counts even if the result is wrong.
    async fn read(
        &self,
        delivery: &Delivery,
        method: &str,
        carried: Option<Box<Carried>>,
    ) -> Result<Attempt, CallError> {
        let (instance, answer) = (delivery.instance(), delivery.answer(method)?);
        if let Some(quiet) = answer.retry_after.and_then(|it| Duration::try_from_secs_f64(it).ok())
        {
            self.path.limits.throttle(instance, carried.as_ref().map(|it| it.name.as_str()), quiet);
        }
        if let Some((carried, update)) = carried.as_ref().zip(answer.credential_update) {
            // Side by side, so that neither is lost if the other fails or stalls.
            let absorbing = self.path.credentials.absorb(carried, update, delivery);
            let (absorbed, charged) =
                Box::pin(join(absorbing, self.charge(method, delivery, &answer))).await;
            absorbed.and(charged)?;
        } else {
            self.charge(method, delivery, &answer).await?;
        }
        delivery.check_result(&answer)?;

        let is_refused =
            || answer.outcome.is_err_and(|error| is_refusal(&delivery.error(error).code));
        let refused = carried.filter(|carried| is_refused() && carried.can_refresh(instance));
        if let Ok(result) = answer.outcome
            && method == InvokePlugin::NAME
            && result.get().contains("\"files\"")
            && let Some(result) = Box::pin(self.store_files(result, delivery)).await?
        {
            let body = Answer { outcome: Ok(&result), credential_update: None, ..answer }.to_vec();
            return Ok(Attempt { counts_as: Outcome::OK, body: body.into(), refused });
        }
        let masked = answer.outcome.err().and_then(|error| instance.mask.json(error));
        let outcome = masked.as_deref().map_or(answer.outcome, Err);
        let counts_as = if outcome.is_ok() { Outcome::OK } else { Outcome::named(MODULE_ERROR) };
        let rewrite = || Answer { outcome, credential_update: None, ..answer }.to_vec().into();
        Ok(Attempt { counts_as, body: delivery.verbatim(&answer).unwrap_or_else(rewrite), refused })
    }
}

/// The request to send, with nothing of the caller's in the keys that are the host's to fill.
fn vet<'a>(asked: &'a Request<'_>, options: &'a Options) -> Result<Request<'a>, CallError> {
    asked.check_version().map_err(|error| refusal(&error.code, error.message))?;
    if asked.method == "refreshCredential" {
        return Err(refusal(
            code::METHOD_NOT_IMPLEMENTED,
            "`refreshCredential` is the host's alone to call",
        ));
    }
    let scope = asked.cache_scope_id.as_deref().filter(|&scope| scope != NO_SCOPE);
    let scope = scope.or(options.run.as_deref()).unwrap_or(NO_SCOPE);
    Ok(Request { cache_scope_id: Some(scope.into()), ..Request::new(&asked.method, asked.params) })
}
