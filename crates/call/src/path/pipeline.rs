//! The order of a call's steps: check the request, inspect its params, check the run's cap, load
//! the credential, wait for the limits, dispatch, and act on the answer.
//!
//! The steps that most calls skip are boxed, so that the future of a plain call stays small.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, join};
use lf_base::json;
use lf_config::ModuleSpec;
use lf_protocol::methods::{CheckInbound, InvokeAction, InvokePlugin, Method, Poll};
use lf_protocol::{Answer, CallError, Kind, NO_SCOPE, Payload, Request, Slot, code};
use lf_trace::{Span, SpanKind};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::call::{Answered, Call, Options};
use super::files::{Linker, PublicUrl, store_inline_files};
use super::fill::filled;
use super::inbound::inbound;
use super::params::{self, Inspector, TypeLookup};
use crate::authorizer::Authorizer;
use crate::credentials::{Credentials, Prepared, Refresher, is_refusal};
use crate::dispatch::{self, Delivery, Phase, dispatch, refusal};
use crate::files::{BLOB_PREFIX, FileStore};
use crate::history::History;
use crate::limits::{Admission, Limits};
use crate::metrics::{Metrics, Outcome};
use crate::modules::{HostInfo, Instance};
use crate::recording::{DIVERGED, Recorder};
use crate::runs::{BoundedSpend, Runs};

/// How deeply an application's params and results may be nested. `lf` could pass on any depth, but
/// most parsers recurse, and some then crash.
const MAX_DEPTH: usize = 1000;

/// After a shorter wait for the limits, a credential is as fresh as that of a call without limits.
const BRIEF_WAIT: Duration = Duration::from_millis(1);

/// The services that the steps use.
pub struct Pipeline {
    /// The largest answer that is accepted.
    pub max_body_size: usize,
    pub authorizer: Arc<Authorizer>,
    pub credentials: Arc<Credentials>,
    pub refresher: Arc<Refresher>,
    pub files: Arc<FileStore>,
    pub history: Arc<History>,
    pub limits: Arc<Limits>,
    pub metrics: Arc<Metrics>,
    pub runs: Arc<Runs>,
    /// Unset in a host that does not listen.
    pub public_url: Arc<OnceLock<PublicUrl>>,
    /// Set in a host that records.
    pub recorder: Arc<OnceLock<Recorder>>,
    /// Set in a host that delivers events.
    pub after_replayed: OnceLock<AfterReplayed>,
    pub host_info: HostInfo,
}

/// Brings about what followed a call in its recording, before the caller gets the answer.
pub type AfterReplayed = Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// Turns a module's answer into what the caller gets. The second argument is the answer's body as
/// it came, if the caller may be given that unchanged.
pub type Convert<T> = fn(Answer<'_>, Option<Bytes>) -> T;

impl Pipeline {
    /// The recorder, if calls with these options are being recorded.
    pub(super) fn recorder(&self, options: &Options) -> Option<&Recorder> {
        self.recorder.get().filter(|_| !options.is_internal)
    }

    pub(super) async fn run<T>(
        &self,
        call: &Call,
        asked: &Request<'_>,
        types: &dyn TypeLookup,
        convert: Convert<T>,
    ) -> Result<Answered<T>, CallError> {
        let (Call { module, options, .. }, timings) = (call, &call.dispatch_state.timings);
        let was_running = call.label(&self.metrics, &asked.method);
        keep_secrets_slot_private(&module.spec(), &asked.method)?;
        let mut request = sanitize(asked, options)?;
        if let Some(recorder) = self.recorder(options) {
            call.begin_recording(recorder, &request);
        }
        // The host's own calls carry what a module has asked not to have stored, such as raw requests.
        let is_captured = self.history.is_capturing() && !options.is_internal;
        if is_captured {
            call.begin_capture(&request);
        }
        if !was_running {
            timings.open(Phase::Waiting);
        }
        let instance = module.ready().await.map_err(dispatch::unavailable)?;
        if !was_running {
            timings.close(Phase::Waiting);
            call.label(&self.metrics, &request.method);
        }
        let (whole, changed);
        if options.fills && !instance.spec.is_replay() {
            let adapter_type = instance.manifest.adapter_type.as_deref().unwrap_or(module.name());
            whole = filled(adapter_type, &request.method, request.params.get());
            request.params = whole.as_ref().map_or(request.params, Payload::from);
        }
        if params::need_inspection(&request) && !instance.spec.is_replay() {
            let (public_url, host_url) = (self.public_url.get(), &self.host_info.host_url);
            let Self { authorizer, files, .. } = self;
            let linker = Linker { call, authorizer, files, public_url, host_url };
            let inspector = Inspector { call, instance: &instance, linker, types };
            changed = Box::pin(inspector.inspect(&request)).await?;
            request.params = changed.as_ref().map_or(request.params, Payload::from);
            if changed.as_ref().is_some_and(|params| params.get().contains(BLOB_PREFIX)) {
                call.dispatch_state.reserve_for(&instance.spec);
            }
        }
        if holds_secrets(call, &request, &instance) {
            call.dispatch_state.reserve_for(&instance.spec);
        }
        let sender =
            Sender { pipeline: self, call, instance: &instance, request, convert, is_captured };
        let (answered, refused) = sender.send().await?;
        let Some(refused) = refused else { return Ok(answered) };
        Box::pin(async {
            let refresh = pin!(self.refresher.refresh(module, &refused));
            match timings.during(Phase::Refresh, refresh).await {
                Ok(_) => Ok(sender.send().await?.0),
                // The refusal has only been noted, and the module's error says more about it.
                Err(_) if !refused.can_refresh(&instance) => Ok(answered),
                Err(error) => Err(error),
            }
        })
        .await
    }
}

/// The `secrets` slot would hand any caller every secret, so only the host calls it. This comes
/// before a call is recorded.
fn keep_secrets_slot_private(spec: &ModuleSpec, method: &str) -> Result<(), CallError> {
    let is_private = spec.slot == Some(Slot::Secrets) || method.starts_with("secrets.");
    if spec.kind != Some(Kind::Core) || !is_private || method == "manifest" {
        return Ok(());
    }
    Err(dispatch::bad_request(format_args!(
        "module `{}` keeps secrets, so only lf calls it; use `lf credential` and `lf connect`",
        spec.name
    )))
}

/// The steps that are repeated if a call is retried with a refreshed credential.
struct Sender<'a, T> {
    pipeline: &'a Pipeline,
    call: &'a Call,
    instance: &'a Instance,
    request: Request<'a>,
    convert: Convert<T>,
    is_captured: bool,
}

impl<T> Sender<'_, T> {
    /// Also returns the request's credential, if it needs a refresh or a new sign-in.
    async fn send(&self) -> Result<(Answered<T>, Option<Arc<Prepared>>), CallError> {
        let (Call { module, dispatch_state, .. }, pipeline) = (self.call, self.pipeline);
        self.check_cap().await?;
        let must_admit = self.needs_credential() || pipeline.limits.apply_to(self.instance, None);
        let (admission, credential) =
            if must_admit { self.admit().await? } else { (Admission::default(), None) };
        let host_limits = admission.host_limits(&pipeline.host_info, module.name());
        if host_limits.is_some() {
            dispatch_state.reserve_for(&self.instance.spec);
        }
        let inbound = pipeline.public_url.get().and_then(|own| inbound(self.instance, &own.url));
        let mut request = Request { host_limits: host_limits.as_deref(), ..self.request.clone() };
        request.inbound = inbound.as_deref();
        request.credential = credential.as_deref().map(|credential| &*credential.wire);
        request.settings = credential.as_deref().and_then(|chosen| chosen.settings.as_deref());
        let delivery = dispatch(module, &request, dispatch_state, pipeline.max_body_size).await?;
        let answer = delivery.answer(&request.method)?;
        if let Some(on_answer) = &self.call.options.on_answer {
            on_answer.send_replace(());
        }
        if let Some(playback) = &delivery.instance.playback
            && !answer.outcome.is_err_and(|error| delivery.error(error).code == DIVERGED)
        {
            playback.count_call(&request.method, request.params.to_raw());
            if let Some(after_replayed) = pipeline.after_replayed.get() {
                after_replayed().await;
            }
        }
        // The admission is still held, so the next call in the queue meets any throttle.
        self.apply_metadata(&delivery, &answer, credential.as_deref()).await?;
        match self.call.options.is_internal {
            true => delivery.check_batch(&answer)?,
            false => {
                delivery.check_result(&answer)?;
                let depth =
                    answer.outcome.map_or(Ok(()), |result| check_depth(&request, "result", result));
                depth.map_err(|problem| delivery.invalid(problem))?;
            }
        }
        if let Some(credential) = credential.as_deref()
            && answer.outcome.is_ok()
            && credential.has_unconfirmed_refusal(&delivery.instance)
        {
            Box::pin(pipeline.refresher.clear_refusal(credential)).await;
        }
        let mut refused = None;
        if let (Some(credential), Err(error)) = (&credential, answer.outcome)
            && let CallError { code, .. } = delivery.error(error)
            && is_refusal(&code)
        {
            match credential.can_refresh(&delivery.instance) || credential.is_spent(&code) {
                true => refused = Some(Arc::clone(credential)),
                false => pipeline.metrics.record_credential_refusal(self.call.module.name()),
            }
        }
        Ok((self.finish(&delivery, answer).await?, refused))
    }

    async fn check_cap(&self) -> Result<(), CallError> {
        let Some(run) = &self.call.options.run else { return Ok(()) };
        Box::pin(self.pipeline.runs.admit(run)).await
    }

    fn needs_credential(&self) -> bool {
        (self.call.options.using.is_some() || !self.instance.manifest.credentials.is_empty())
            && self.request.method != "manifest"
            && !self.instance.spec.is_replay()
    }

    /// Loads the call's credential, and waits for the limits.
    async fn admit(&self) -> Result<(Admission, Option<Arc<Prepared>>), CallError> {
        let Self { pipeline: Pipeline { limits, metrics, .. }, call, instance, .. } = self;
        // A request that would be refused must not cost a refresh, or a place in the window.
        dispatch::check_request(instance, &self.request)?;
        let credential = self.credential(call.options.using.as_deref()).await?;
        let connection = credential.as_ref().map(|credential| &*credential.connection);
        if !limits.apply_to(instance, connection) {
            return Ok((Admission::default(), credential));
        }
        let queued = Instant::now();
        let admission = {
            let span =
                Span::start(SpanKind::Internal, format_args!("{} limiter", call.module.name()));
            span.set_text("lf.module", call.module.name());
            let admitting = pin!(limits.admit(&call.module, instance, connection, call.deadline()));
            let admitted = call.dispatch_state.timings.during(Phase::Limiter, admitting).await;
            admitted.inspect_err(|error| span.fail(&error.code))?
        };
        let waited = queued.elapsed();
        metrics.record_limiter_wait(call.module.name(), waited);
        // During the wait, other calls may have reached the cap, and the token may have expired.
        self.check_cap().await?;
        let credential =
            if waited < BRIEF_WAIT { credential } else { self.credential(connection).await? };
        Ok((admission, credential))
    }

    async fn credential(&self, using: Option<&str>) -> Result<Option<Arc<Prepared>>, CallError> {
        if !self.needs_credential() {
            return Ok(None);
        }
        let Self { pipeline, call, instance, .. } = self;
        let chosen = Prepared::choose(&pipeline.credentials, instance, using).await?;
        call.note_connection(&chosen.connection);
        let refresh = pin!(pipeline.refresher.refresh_if_due(&call.module, instance, chosen));
        let credential = call.dispatch_state.timings.during(Phase::Refresh, refresh).await?;
        call.dispatch_state.add_secrets(&credential.secrets);
        call.dispatch_state.reserve_for(&instance.spec);
        Ok(Some(credential))
    }

    /// Acts on an answer's `retryAfter`, `cost` and `credentialUpdate`, which count even if the
    /// result turns out to be invalid.
    async fn apply_metadata(
        &self,
        delivery: &Delivery,
        answer: &Answer<'_>,
        credential: Option<&Prepared>,
    ) -> Result<(), CallError> {
        if let Some(Ok(pause)) = answer.retry_after.map(Duration::try_from_secs_f64) {
            let connection = credential.map(|credential| &*credential.connection);
            self.pipeline.limits.throttle(&delivery.instance, connection, pause);
        }
        let Some((credential, update)) = credential.zip(answer.credential_update) else {
            return self.charge(delivery, answer).await;
        };
        // The two run side by side, so that neither is lost if the other fails or stalls.
        let save = self.pipeline.refresher.save_update(credential, update, delivery);
        let (saved, charged) = Box::pin(join(save, self.charge(delivery, answer))).await;
        saved.and(charged)
    }

    async fn charge(&self, delivery: &Delivery, answer: &Answer<'_>) -> Result<(), CallError> {
        let spend = BoundedSpend::reported(&self.request.method, delivery, answer)?;
        if !spend.is_empty() {
            self.pipeline.metrics.record_cost(self.call.module.name(), spend.microdollars());
            if let Some(run) = &self.call.options.run {
                Box::pin(self.pipeline.runs.add(run, &spend)).await;
            }
        }
        Ok(())
    }

    /// Makes an answer fit for its caller: files stored, secrets masked, and no `credentialUpdate`.
    async fn finish(&self, from: &Delivery, answer: Answer<'_>) -> Result<Answered<T>, CallError> {
        let Self { pipeline, call, request: Request { method, .. }, convert, .. } = self;
        // The result of an internal call reaches no application, so nothing could use its files.
        let may_store = method == InvokePlugin::NAME && !call.options.is_internal;
        let mut upload = None;
        let rewritten = match answer.outcome {
            Ok(result) if may_store && result.get().contains("\"files\"") => {
                let owner = call.options.token.as_deref();
                let stored =
                    Box::pin(store_inline_files(&pipeline.files, owner, result, from)).await?;
                stored.map(|(result, files)| {
                    upload = Some(Box::new(files));
                    Ok(result)
                })
            }
            Ok(_) => None,
            Err(error) => Some(Err(from.clean_error(error)?)),
        };
        let (outcome, verbatim) = match &rewritten {
            Some(Ok(result)) => (Ok(result.into()), None),
            Some(Err(error)) => (Err(&**error), None),
            None => (answer.outcome, from.verbatim(&answer)),
        };
        if self.is_captured {
            call.capture_answer(outcome);
        }
        let answer = Answer { outcome, credential_update: None, ..answer };
        Ok(Answered {
            value: convert(answer, verbatim),
            error: outcome.err().map(|error| Box::new(from.error(error))),
            outcome: if outcome.is_ok() { Outcome::OK } else { Outcome::MODULE_ERROR },
            recorded: pipeline.recorder(&call.options).and_then(|_| typed_outcome(answer).ok()),
            upload,
        })
    }
}

/// Whether the params hold a webhook's key, an install's fields, or sensitive values.
fn holds_secrets(call: &Call, request: &Request<'_>, instance: &Instance) -> bool {
    let has = |key| json::at(request.params.to_raw(), [key]).is_some();
    match &*request.method {
        CheckInbound::NAME => has("secret"),
        InvokeAction::NAME | Poll::NAME => {
            !call.dispatch_state.secrets.lock().is_empty()
                || (!instance.spec.install.is_empty() && has("connection"))
        }
        _ => false,
    }
}

/// An answer's result, or its error with the `retryAfter` and `cost` that stood beside it.
pub fn typed_outcome(answer: Answer<'_>) -> serde_json::Result<Result<Box<RawValue>, CallError>> {
    Ok(match answer.outcome {
        Ok(result) => Ok(result.to_raw().to_owned()),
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
    if asked.method == CheckInbound::NAME && !options.is_internal {
        params::refuse_replayed(asked)?;
    }
    check_depth(asked, "params", asked.params).map_err(dispatch::bad_request)?;
    let scope = asked.cache_scope_id.as_deref().filter(|&scope| scope != NO_SCOPE);
    let scope = match (scope, &options.token) {
        // A module may cache by this alone, so a token must not be able to give another's.
        (Some(scope), Some(token)) => token.qualify(scope).into(),
        _ => scope.or(options.run.as_deref()).unwrap_or(NO_SCOPE).into(),
    };
    Ok(Request { cache_scope_id: Some(scope), ..Request::new(&asked.method, asked.params) })
}

fn check_depth(request: &Request<'_>, key: &str, payload: Payload<'_>) -> Result<(), String> {
    if payload.depth() <= MAX_DEPTH {
        return Ok(());
    }
    let method = &request.method[..request.method.floor_char_boundary(100)];
    Err(format!(
        "{method}: {key}: nested over {MAX_DEPTH} levels deep; flatten it, or send it as text"
    ))
}
