//! The order of a call's steps: check the request, inspect its params, check the run's cap, load
//! the credential, wait for the limits, dispatch, and act on the answer.
//!
//! The steps that most calls skip are boxed, so that the future of a plain call stays small.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join;
use lf_protocol::methods::{InvokePlugin, Method};
use lf_protocol::{Answer, CallError, NO_SCOPE, Request, code};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::call::{Answered, Call};
use super::files::{FileStep, PublicUrl};
use super::limits::LimitStep;
use super::options::Options;
use super::params::{self, TypeLookup};
use super::spend::SpendStep;
use crate::credentials::{self, CallCredential, Credentials, Refresher, is_refusal};
use crate::dispatch::{self, Delivery, dispatch, refusal};
use crate::files::FileStore;
use crate::limits::{Admission, Limits};
use crate::metrics::{Metrics, Outcome};
use crate::modules::{HostInfo, Instance};
use crate::recording::Recorder;
use crate::runs::Runs;

/// What a call path is built from.
pub struct CallPathParts {
    /// The largest answer that is accepted.
    pub max_body_size: usize,
    pub credentials: Arc<Credentials>,
    pub refresher: Arc<Refresher>,
    pub files: Arc<FileStore>,
    pub limits: Arc<Limits>,
    pub metrics: Arc<Metrics>,
    pub runs: Arc<Runs>,
    /// Unset in a host that does not listen.
    pub public_url: Arc<OnceLock<PublicUrl>>,
    /// Set in a host that records.
    pub recorder: Arc<OnceLock<Recorder>>,
    pub host_info: HostInfo,
}

pub struct Pipeline {
    max_body_size: usize,
    credentials: Arc<Credentials>,
    refresher: Arc<Refresher>,
    files: FileStep,
    limits: LimitStep,
    spend: SpendStep,
    metrics: Arc<Metrics>,
    recorder: Arc<OnceLock<Recorder>>,
}

/// Turns a module's answer into what the caller gets. The second argument is the answer's body as
/// it came, if the caller may be given that unchanged.
type Convert<T> = fn(Answer<'_>, Option<Bytes>) -> T;

impl Pipeline {
    pub fn new(parts: CallPathParts) -> Self {
        Self {
            max_body_size: parts.max_body_size,
            credentials: parts.credentials,
            refresher: parts.refresher,
            files: FileStep::new(parts.files, parts.public_url, parts.host_info.host_url.clone()),
            limits: LimitStep::new(parts.limits, Arc::clone(&parts.metrics), parts.host_info),
            spend: SpendStep::new(parts.runs, Arc::clone(&parts.metrics)),
            metrics: parts.metrics,
            recorder: parts.recorder,
        }
    }

    /// The recorder, if calls with these options are being recorded.
    pub fn recorder(&self, options: &Options) -> Option<&Recorder> {
        self.recorder.get().filter(|_| !options.is_internal)
    }

    pub async fn run<T>(
        &self,
        call: &Call,
        asked: &Request<'_>,
        types: &dyn TypeLookup,
        convert: Convert<T>,
    ) -> Result<Answered<T>, CallError> {
        let Call { module, options, .. } = call;
        let was_running = call.timer.label(&self.metrics, module, &asked.method);
        let mut request = sanitize(asked, options)?;
        if let Some(recorder) = self.recorder(options) {
            call.recorder.begin(recorder, module.name(), options, &request);
        }
        let instance = module.ready().await.map_err(dispatch::unavailable)?;
        if !was_running {
            call.timer.label(&self.metrics, module, &request.method);
        }
        let changed;
        if params::need_inspection(&request) && !instance.spec.is_replay() {
            let inspection = params::inspect(call, &instance, &request, &self.files, types);
            changed = Box::pin(inspection).await?;
            request.params = changed.as_deref().unwrap_or(request.params);
        }
        let (answered, refused) = self.send(call, &instance, &request, convert).await?;
        let Some(refused) = refused else { return Ok(answered) };
        let retry = Box::pin(async {
            self.refresher.refresh(module, &refused).await?;
            Ok(self.send(call, &instance, &request, convert).await?.0)
        });
        retry.await.map_err(|error| CallError { dispatched: Some(true), ..error })
    }

    /// Sends the request once. Also returns its credential, if the provider refused that and a
    /// refresh may help.
    async fn send<T>(
        &self,
        call: &Call,
        instance: &Instance,
        request: &Request<'_>,
        convert: Convert<T>,
    ) -> Result<(Answered<T>, Option<Box<CallCredential>>), CallError> {
        self.spend.check_cap(call).await?;
        let needs_credential = (call.options.using.is_some()
            || !instance.manifest.credentials.is_empty())
            && request.method != "manifest"
            && !instance.spec.is_replay();
        let (admission, credential) = match needs_credential || self.limits.applies(instance, None)
        {
            true => Box::pin(self.admit(call, instance, request, needs_credential)).await?,
            false => (Admission::default(), None),
        };
        let host_limits = self.limits.host_limits(call.module.name(), &admission);
        let wire_credential = credential.as_deref().map(CallCredential::to_wire);
        let request = Request {
            host_limits: host_limits.as_deref(),
            credential: wire_credential.as_deref(),
            ..request.clone()
        };
        let delivery =
            dispatch(&call.module, &request, &call.dispatch_state, self.max_body_size).await?;
        let answer = delivery.answer(&request.method)?;
        // The admission is still held, so the next call in the queue meets any throttle.
        self.apply_metadata(call, &request.method, &delivery, &answer, credential.as_deref())
            .await?;
        delivery.check_result(&answer)?;
        let refused = credential.filter(|credential| {
            answer.outcome.is_err_and(|error| is_refusal(&delivery.error(error).code))
                && credential.can_refresh(delivery.instance())
        });
        Ok((self.finish(call, &request.method, &delivery, answer, convert).await?, refused))
    }

    /// Loads the call's credential, and waits for the limits.
    async fn admit(
        &self,
        call: &Call,
        instance: &Instance,
        request: &Request<'_>,
        needs_credential: bool,
    ) -> Result<(Admission, Option<Box<CallCredential>>), CallError> {
        // A request that would be refused must not cost a refresh, or a place in the window.
        dispatch::check_request(instance, request)?;
        let credential = match needs_credential {
            true => Some(self.credential(call, instance, call.options.using.as_deref()).await?),
            false => None,
        };
        let connection = credential.as_deref().map(CallCredential::connection);
        if !self.limits.applies(instance, connection) {
            return Ok((Admission::default(), credential));
        }
        let admission = self.limits.wait(call, instance, connection).await?;
        // During the wait, other calls may have reached the cap, and the token may have expired.
        self.spend.check_cap(call).await?;
        match connection {
            Some(_) => Ok((admission, Some(self.credential(call, instance, connection).await?))),
            None => Ok((admission, None)),
        }
    }

    async fn credential(
        &self,
        call: &Call,
        instance: &Instance,
        using: Option<&str>,
    ) -> Result<Box<CallCredential>, CallError> {
        let chosen = credentials::choose(&self.credentials, instance, using).await?;
        let credential = self.refresher.refresh_if_due(&call.module, instance, chosen).await?;
        call.dispatch_state.add_secrets(credential.secrets());
        Ok(Box::new(credential))
    }

    /// Acts on an answer's `retryAfter`, `cost` and `credentialUpdate`, which count even if the
    /// result turns out to be invalid.
    async fn apply_metadata(
        &self,
        call: &Call,
        method: &str,
        delivery: &Delivery,
        answer: &Answer<'_>,
        credential: Option<&CallCredential>,
    ) -> Result<(), CallError> {
        let connection = credential.map(CallCredential::connection);
        self.limits.throttle(delivery.instance(), connection, answer);
        let charge = || self.spend.charge(call, method, delivery, answer);
        let Some((credential, update)) = credential.zip(answer.credential_update) else {
            return charge().await;
        };
        // The two run side by side, so that neither is lost if the other fails or stalls.
        let save = self.refresher.save_update(credential, update, delivery);
        let (saved, charged) = Box::pin(join(save, charge())).await;
        saved.and(charged)
    }

    /// Makes an answer fit for its caller: files stored, secrets masked, and no `credentialUpdate`.
    async fn finish<T>(
        &self,
        call: &Call,
        method: &str,
        delivery: &Delivery,
        answer: Answer<'_>,
        convert: Convert<T>,
    ) -> Result<Answered<T>, CallError> {
        let rewritten = match answer.outcome {
            Ok(result) if method == InvokePlugin::NAME && result.get().contains("\"files\"") => {
                Box::pin(self.files.store_inline_files(result, delivery)).await?.map(Ok)
            }
            Ok(_) => None,
            Err(error) => delivery.instance().mask.json(error).map(Err),
        };
        let (outcome, verbatim) = match &rewritten {
            Some(Ok(result)) => (Ok(&**result), None),
            Some(Err(error)) => (Err(&**error), None),
            None => (answer.outcome, delivery.verbatim(&answer)),
        };
        let answer = Answer { outcome, credential_update: None, ..answer };
        Ok(Answered {
            value: convert(answer, verbatim),
            outcome: if outcome.is_ok() { Outcome::OK } else { Outcome::MODULE_ERROR },
            recorded: self.recorder(&call.options).and_then(|_| typed_outcome(answer).ok()),
        })
    }
}

/// An answer's result, or its error with the `retryAfter` and `cost` that stood beside it.
pub fn typed_outcome(answer: Answer<'_>) -> serde_json::Result<Result<Box<RawValue>, CallError>> {
    Ok(match answer.outcome {
        Ok(result) => Ok(result.to_owned()),
        Err(error) => Err(CallError {
            retry_after: answer.retry_after.map(Duration::from_secs_f64),
            cost: answer.cost.and_then(|cost| Box::deserialize(cost).ok()),
            ..CallError::deserialize(error)?
        }),
    })
}

/// The request to send, without whatever the caller put in the keys that only the host may fill.
fn sanitize<'a>(asked: &'a Request<'_>, options: &'a Options) -> Result<Request<'a>, CallError> {
    asked.check_version().map_err(|error| refusal(&error.code, error.message))?;
    if asked.method == "refreshCredential" {
        let message = "`refreshCredential` is the host's alone to call";
        return Err(refusal(code::METHOD_NOT_IMPLEMENTED, message));
    }
    let scope = asked.cache_scope_id.as_deref().filter(|&scope| scope != NO_SCOPE);
    let scope = scope.or(options.run.as_deref()).unwrap_or(NO_SCOPE);
    Ok(Request { cache_scope_id: Some(scope.into()), ..Request::new(&asked.method, asked.params) })
}
