//! One call: its state, its deadline, and what happens when its caller leaves.
//!
//! A call runs in its caller's task, which costs no spawn. A dispatched call belongs to the host,
//! though: if the caller leaves after dispatch, the work moves to a task of its own and keeps its
//! lease and permit until the module has answered.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use lf_api::calls::CallQuery;
use lf_api::history::{CallFailure, Captured};
use lf_base::{Mask, Secret, display_duration};
use lf_protocol::{CallError, Payload, Request, code, signatures};
use lf_trace::{Span, SpanKind};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::dispatch::{DispatchState, log_failure, timed_out};
use crate::files::Upload;
use crate::history::{self, CallId, Capture, Entry, Extras, History, Unmasked};
use crate::metrics::{CallName, Metrics, Outcome, Series};
use crate::modules::{Instance, Module};
use crate::recording::{RecordedCall, Recorder, learn_webhook_keys, mask_twice};
use crate::scope::ScopedToken;

/// How long the host's own work waits for a late answer, before it takes the call for lost.
pub const MAX_OVERRUN: Duration = Duration::from_secs(3600);

/// What a caller may say about a call, beside its method and params.
#[derive(Clone, Default)]
pub struct Options {
    /// The id of the one call that these options are for. By default each call gets a new one.
    pub id: Option<CallId>,
    /// The connection to act as.
    pub using: Option<String>,
    /// The scoped token that the call is made for. The API token and the host have none.
    pub token: Option<Arc<ScopedToken>>,
    /// The run that the call is part of.
    pub run: Option<String>,
    /// How long the caller will wait, if that is less than `callTimeout`.
    pub timeout: Option<Duration>,
    /// How much longer to wait for a call that the module has by then. Work that must not overlap
    /// itself needs this, since a timeout does not stop the module.
    pub overrun: Duration,
    /// Whether to add the params that strict modules require, where the caller left them out.
    pub fills: bool,
    /// Set if no application asked for the call. Such a call is never recorded.
    pub is_internal: bool,
    /// Set if the caller logs a failure itself, with its method and code.
    pub logs_failure: bool,
    pub redactor: Option<Arc<dyn Redactor>>,
    /// Notified when the module answers, even if the caller has left. It is held until the call ends.
    pub on_answer: Option<watch::Sender<()>>,
}

impl From<CallQuery> for Options {
    fn from(CallQuery { using, run, timeout }: CallQuery) -> Self {
        Self { using, run, timeout, ..Self::default() }
    }
}

/// Keeps a call's own secrets out of logs, recordings and the history. Its module's secrets are masked anyway.
pub trait Redactor: Send + Sync {
    fn secrets(&self) -> Vec<Secret>;
    /// The params as they may be recorded.
    fn args(&self) -> Box<RawValue>;
    /// The result as it may be recorded.
    fn result(&self, result: &RawValue) -> Box<RawValue>;
}

/// Shared by the caller and by the task that finishes the call if the caller leaves.
pub struct Call {
    id: CallId,
    span: Span,
    pub module: Arc<Module>,
    pub options: Options,
    pub dispatch_state: DispatchState,
    learnt: Mutex<Learnt>,
    recording: Mutex<Option<Box<RecordedCall>>>,
    /// How long the caller waits.
    timeout: Duration,
    /// How long the call may run once it has been dispatched, even with no caller.
    call_timeout: Duration,
}

/// What is reported of a call, as far as the call's steps have found it out.
#[derive(Default)]
struct Learnt {
    /// A call that is refused before its first step gets no series, and is not counted.
    series: Option<Arc<Series>>,
    name: Option<Arc<CallName>>,
    connection: Option<Box<str>>,
    capture: Option<Box<Capture<Unmasked>>>,
}

/// A module's answer to a call.
pub struct Answered<T> {
    /// The answer in the form that the caller asked for.
    pub value: T,
    pub outcome: Outcome,
    /// The module's own error, for the log.
    pub error: Option<Box<CallError>>,
    /// A copy for the recording, if the call is being recorded.
    pub recorded: Option<Result<Box<RawValue>, CallError>>,
    /// The files that were stored for the answer. They are deleted if no caller gets the answer.
    pub upload: Option<Box<Upload>>,
}

impl Call {
    pub fn new(module: &Arc<Module>, options: Options, headers: HeaderMap) -> Arc<Self> {
        let call_timeout = module.view().spec.timeouts.call;
        let kind = if options.is_internal { SpanKind::Client } else { SpanKind::Server };
        let span = Span::of_request(&headers).child(kind, module.name());
        let headers = span.headers().unwrap_or(headers);
        let dispatch_state = DispatchState { headers, ..DispatchState::default() };
        if let Some(redactor) = &options.redactor {
            dispatch_state.add_secrets(&redactor.secrets().into());
        }
        Arc::new(Self {
            id: options.id.unwrap_or_else(CallId::next),
            span,
            learnt: Mutex::default(),
            module: Arc::clone(module),
            timeout: options.timeout.map_or(call_timeout, |timeout| timeout.min(call_timeout)),
            call_timeout,
            options,
            dispatch_state,
            recording: Mutex::default(),
        })
    }

    fn started(&self) -> Instant {
        self.dispatch_state.timings.started
    }

    pub fn deadline(&self) -> Instant {
        self.started() + self.timeout
    }

    /// Picks the series that the call counts in. Returns false if no instance is running, in which
    /// case there was no manifest to show that `method` exists.
    pub fn label(&self, metrics: &Metrics, method: &str) -> bool {
        let serving = &self.module.view().serving;
        let is_offered = || serving.iter().any(|instance| instance.manifest.offers(method));
        let exists = || lf_protocol::signature(method).is_some() || is_offered();
        let series = metrics.series(self.module.name(), method, exists);
        let shared = Some(&series.name).filter(|name| name.method == method).cloned();
        let name = shared.unwrap_or_else(|| self.name(method));
        let learnt = &mut *self.learnt.lock();
        (learnt.series, learnt.name) = (Some(series), Some(name));
        !serving.is_empty()
    }

    fn name(&self, method: &str) -> Arc<CallName> {
        Arc::new(CallName { module: self.module.name().into(), method: history::name(method) })
    }

    pub fn note_connection(&self, name: &str) {
        self.learnt.lock().connection = Some(name.into());
    }

    pub fn begin_recording(&self, recorder: &Recorder, request: &Request<'_>) {
        let (run, params) = (self.options.run.clone(), self.redacted_params(request));
        let recording = recorder.begin(run, self.module.name(), &request.method, params);
        *self.recording.lock() = recording.map(Box::new);
    }

    pub fn begin_capture(&self, request: &Request<'_>) {
        let params = Unmasked::new(request.params.get().len(), || self.redacted_params(request));
        self.learnt.lock().capture = Some(Box::new(Capture { params, result: None }));
    }

    /// Keeps a result, or the module's error, if the call's params have been kept.
    pub fn capture_answer(&self, outcome: Result<Payload<'_>, &RawValue>) {
        let Some(capture) = &mut self.learnt.lock().capture else { return };
        capture.result = Some(match outcome {
            Ok(result) => {
                Unmasked::new(result.get().len(), || self.redacted_result(result.to_raw()))
            }
            Err(error) => Unmasked::new(error.get().len(), || error.to_owned()),
        });
    }

    fn redacted_params(&self, request: &Request<'_>) -> Box<RawValue> {
        let redacted = self.options.redactor.as_ref().map(|redactor| redactor.args());
        redacted.unwrap_or_else(|| request.params.to_raw().to_owned())
    }

    fn redacted_result(&self, result: &RawValue) -> Box<RawValue> {
        let redacted = self.options.redactor.as_ref().map(|redactor| redactor.result(result));
        redacted.unwrap_or_else(|| result.to_owned())
    }

    /// Runs `work` until the deadline, then reports the call as its caller saw it end.
    /// The outer error `E` is for a request that could not be read, and so is no call at all.
    pub async fn run<T: Send, E: Send>(
        &self,
        history: &History,
        work: Pin<
            Box<impl Future<Output = Result<Result<Answered<T>, CallError>, E>> + Send + 'static>,
        >,
    ) -> Result<Result<T, CallError>, E> {
        let mut report = Report::new(self, history);
        let call_deadline = self.started() + self.call_timeout;
        let deadline = self.deadline() + self.options.overrun;
        let running = self.dispatch_state.run(self.span.scope(work), deadline, call_deadline);
        let outcome = match self.options.overrun.is_zero() {
            true => running.await.ok(),
            false => tokio::select! {
                biased;
                outcome = running => outcome.ok(),
                () = Box::pin(self.watch_overrun()) => None,
            },
        };
        let ended = match outcome {
            Some(ended) => ended?,
            None => Err(timed_out(self.module.name(), self.timeout, &self.dispatch_state)),
        };
        Ok(match ended {
            Ok(Answered { value, outcome, error, recorded, upload }) => {
                if let Some(upload) = upload {
                    upload.delivered();
                }
                (report.outcome, report.error, report.recorded) = (outcome, error, recorded);
                Ok(value)
            }
            Err(error) => Err(report.fail(error)),
        })
    }

    /// Reports a call that is refused before its first step. It is in no metric.
    pub fn refuse(&self, history: &History, method: &str, error: CallError) -> CallError {
        self.learnt.lock().name = Some(self.name(method));
        Report::new(self, history).fail(error)
    }

    /// Counts the call, logs it if it has failed, and adds it to the history. A body that is no
    /// envelope is no call.
    fn finish(&self, history: &History, outcome: Outcome, error: Option<&CallError>) {
        let Learnt { series, name, connection, capture } = std::mem::take(&mut *self.learnt.lock());
        let Some(name) = name else { return };
        let spent = self.dispatch_state.timings.spent();
        if let Some(series) = series {
            series.record(outcome, Duration::from_nanos(spent.total));
        }
        let Options { using, token, run, is_internal, logs_failure, .. } = &self.options;
        // The host tries optional methods, and has another way if a module lacks one. It also drops
        // calls whose answers it no longer needs.
        let is_expected =
            *is_internal && error.is_none_or(|error| error.code == code::METHOD_NOT_IMPLEMENTED);
        if let Some(error) = error.filter(|_| !is_expected && !logs_failure) {
            log_failure(&self.module, &name.method, error, Some(&self.id));
        }
        let is_dispatched = self.dispatch_state.sent_to.lock().is_some();
        let is_plain = token.is_none() && run.is_none() && error.is_none() && capture.is_none();
        let extras = (!is_plain).then(|| {
            Box::new(Extras {
                token: token.clone(),
                run: run.as_deref().map(history::name),
                error: error.map(|error| self.masked_failure(history, error)),
                capture: capture
                    .map(|capture| self.masked_capture(history, &name.method, *capture)),
            })
        });
        let entry = Entry {
            id: self.id,
            ended_at: SystemTime::now(),
            spent,
            name,
            connection: connection.or_else(|| Some(history::name(using.as_deref()?).into())),
            is_internal: *is_internal,
            is_dispatched,
            outcome,
            extras,
        };
        let is_failure = outcome != Outcome::OK && !is_expected;
        entry.end_span(&self.span, is_failure);
        history.push(entry, is_failure);
        self.id.note_as_last();
    }

    fn masked_failure(&self, history: &History, error: &CallError) -> CallFailure {
        let mask = self.mask();
        let [code, message] = [&*error.code, &error.message]
            .map(|text| history.mask.text(&mask.text(text)).into_owned());
        history::failure(&code, &message)
    }

    fn masked_capture(
        &self,
        history: &History,
        method: &str,
        capture: Capture<Unmasked>,
    ) -> Capture<Captured> {
        let (Capture { params, result }, mask) = (capture, self.mask());
        let values = [Some(&params), result.as_ref()].into_iter().flatten();
        learn_webhook_keys(&mask, method, values.filter_map(|value| value.json.as_deref()));
        let masked = |json: &RawValue| mask_twice(&mask, &history.mask, json);
        Capture {
            params: params.finish(masked),
            result: result.map(|result| result.finish(masked)),
        }
    }

    /// The instance that got the call, or else one that would have.
    fn instance(&self) -> Option<Arc<Instance>> {
        let sent_to = self.dispatch_state.sent_to().map(|(instance, _)| instance);
        sent_to.or_else(|| self.module.view().serving.first().cloned())
    }

    /// Hides the module's secrets and the call's own, even if the call was never sent.
    fn mask(&self) -> Mask {
        let mask = self.instance().map(|instance| instance.mask.clone());
        let mask = mask.unwrap_or_else(|| Mask::new(self.module.spec().install.values()));
        self.dispatch_state.teach_secrets_to(&mask);
        mask
    }

    /// Returns at the deadline if the call has not been sent by then, and otherwise never.
    async fn watch_overrun(&self) {
        sleep_until(self.deadline()).await;
        let Some((instance, number)) = self.dispatch_state.sent_to() else { return };
        let (module, timeout) = (self.module.name(), display_duration(self.timeout));
        tracing::warn!(module, "has not answered within {timeout}; waiting for a late answer");
        loop {
            // Health probes go on, so an instance that has hung is replaced, which ends the call.
            instance.traffic.note_timeout(number);
            sleep(self.call_timeout).await;
        }
    }

    /// `outcome` is what the caller was given, or `None` if the caller left first.
    fn finish_recording(&self, outcome: Option<Result<Box<RawValue>, CallError>>) {
        let Some(recording) = self.recording.lock().take() else { return };
        let (instance, mask) = (self.instance(), self.mask());
        let listed = instance.iter().flat_map(|instance| &instance.manifest.methods);
        let required = signatures().filter(|method| method.required).map(|method| method.name);
        let served = listed.map(String::as_str).chain(required);
        let outcome = outcome.map(|outcome| outcome.map(|result| self.redacted_result(&result)));
        recording.finish(outcome, &mask, &served.collect::<Vec<_>>());
    }
}

/// Counts, logs and records a call when dropped, so that a caller who hangs up is reported too.
struct Report<'a> {
    call: &'a Call,
    history: &'a History,
    outcome: Outcome,
    error: Option<Box<CallError>>,
    recorded: Option<Result<Box<RawValue>, CallError>>,
}

impl<'a> Report<'a> {
    fn new(call: &'a Call, history: &'a History) -> Self {
        Self { call, history, outcome: Outcome::ABANDONED, error: None, recorded: None }
    }

    /// Takes note of the host's own error, and returns it as the caller gets it.
    fn fail(&mut self, mut error: CallError) -> CallError {
        // The error may be that of another call, such as one to a slot, made for this one.
        error.dispatched = Some(self.call.dispatch_state.sent_to().is_some());
        (self.outcome, self.error) = (Outcome::named(&error.code), Some(Box::new(error.clone())));
        self.recorded = self.call.recording.lock().is_some().then(|| Err(error.clone()));
        error
    }
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        self.call.finish(self.history, self.outcome, self.error.as_deref());
        self.call.finish_recording(self.recorded.take());
    }
}
