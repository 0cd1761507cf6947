//! One call: its state, its deadline, and what happens when its caller leaves.
//!
//! A call runs in its caller's task, which costs no spawn. A dispatched call belongs to the host,
//! though: if the caller leaves after dispatch, the work moves to a task of its own and keeps its
//! lease and permit until the module has answered.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use lf_api::calls::CallQuery;
use lf_base::{Mask, Secret, display_duration};
use lf_protocol::{CallError, Request, code, signatures};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::dispatch::{DispatchState, log_failure, timed_out};
use crate::files::Upload;
use crate::metrics::{Metrics, Outcome, Series};
use crate::modules::Module;
use crate::recording::{RecordedCall, Recorder};
use crate::scope::ScopedToken;

/// How long the host's own work waits for a late answer, before it takes the call for lost.
pub const MAX_OVERRUN: Duration = Duration::from_secs(3600);

/// What a caller may say about a call, beside its method and params.
#[derive(Clone, Default)]
pub struct Options {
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

/// Keeps a call's own secrets out of logs and recordings. Its module's secrets are masked anyway.
pub trait Redactor: Send + Sync {
    fn secrets(&self) -> Vec<Secret>;
    /// The params as they may be recorded.
    fn args(&self) -> Box<RawValue>;
    /// The result as it may be recorded.
    fn result(&self, result: &RawValue) -> Box<RawValue>;
}

/// Shared by the caller and by the task that finishes the call if the caller leaves.
pub struct Call {
    pub module: Arc<Module>,
    pub options: Options,
    pub dispatch_state: DispatchState,
    /// A body that is no envelope gets no series, and is not counted.
    series: Mutex<Option<Arc<Series>>>,
    recording: Mutex<Option<Box<RecordedCall>>>,
    started: Instant,
    /// How long the caller waits.
    timeout: Duration,
    /// How long the call may run once it has been dispatched, even with no caller.
    call_timeout: Duration,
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
        let dispatch_state = DispatchState { headers, ..DispatchState::default() };
        if let Some(redactor) = &options.redactor {
            dispatch_state.add_secrets(&redactor.secrets().into());
        }
        Arc::new(Self {
            module: Arc::clone(module),
            timeout: options.timeout.map_or(call_timeout, |timeout| timeout.min(call_timeout)),
            call_timeout,
            options,
            dispatch_state,
            series: Mutex::default(),
            recording: Mutex::default(),
            started: Instant::now(),
        })
    }

    pub fn deadline(&self) -> Instant {
        self.started + self.timeout
    }

    /// Picks the series that the call counts in. Returns false if no instance is running, in which
    /// case there was no manifest to show that `method` exists.
    pub fn label(&self, metrics: &Metrics, method: &str) -> bool {
        let serving = &self.module.view().serving;
        let is_offered = || serving.iter().any(|instance| instance.manifest.offers(method));
        let exists = || lf_protocol::signature(method).is_some() || is_offered();
        *self.series.lock() = Some(metrics.series(self.module.name(), method, exists));
        !serving.is_empty()
    }

    pub fn begin_recording(&self, recorder: &Recorder, request: &Request<'_>) {
        let Options { run, redactor, .. } = &self.options;
        let redacted = redactor.as_ref().map(|redactor| redactor.args());
        let args = redacted.unwrap_or_else(|| request.params.to_raw().to_owned());
        let recording = recorder.begin(run.clone(), self.module.name(), &request.method, args);
        *self.recording.lock() = recording.map(Box::new);
    }

    /// Runs `work` until the deadline, then counts and records the call as its caller saw it end.
    /// The outer error `E` is for a request that could not be read, and so is no call at all.
    /// `method` is asked for only if the call fails, for the log.
    pub async fn run<T: Send, E: Send>(
        &self,
        work: Pin<
            Box<impl Future<Output = Result<Result<Answered<T>, CallError>, E>> + Send + 'static>,
        >,
        method: impl FnOnce() -> String,
    ) -> Result<Result<T, CallError>, E> {
        let mut report = Report { call: self, outcome: Outcome::ABANDONED, recorded: None };
        let call_deadline = self.started + self.call_timeout;
        let deadline = self.deadline() + self.options.overrun;
        let running = self.dispatch_state.run(work, deadline, call_deadline);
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
                if let Some(error) = error {
                    self.log(method, &error);
                }
                (report.outcome, report.recorded) = (outcome, recorded);
                Ok(value)
            }
            Err(mut error) => {
                // The error may be that of another call, such as one to a slot, made for this one.
                error.dispatched = Some(self.dispatch_state.sent_to().is_some());
                self.log(method, &error);
                report.outcome = Outcome::named(&error.code);
                report.recorded = self.recording.lock().is_some().then(|| Err(error.clone()));
                Err(error)
            }
        })
    }

    fn log(&self, method: impl FnOnce() -> String, error: &CallError) {
        // The host tries optional methods, and has another way if a module lacks one.
        let is_expected = self.options.is_internal && error.code == code::METHOD_NOT_IMPLEMENTED;
        if !is_expected && !self.options.logs_failure {
            log_failure(&self.module, &method(), error);
        }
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
        let instance = self.dispatch_state.sent_to().map(|(instance, _)| instance);
        let instance = instance.or_else(|| self.module.view().serving.first().cloned());
        let mask = instance.as_ref().map(|instance| instance.mask.clone());
        let mask = mask.unwrap_or_else(|| Mask::new(self.module.spec().install.values()));
        let listed = instance.iter().flat_map(|instance| &instance.manifest.methods);
        let required = signatures().filter(|method| method.required).map(|method| method.name);
        let served = listed.map(String::as_str).chain(required);
        let outcome = match (outcome, &self.options.redactor) {
            (Some(Ok(result)), Some(redactor)) => Some(Ok(redactor.result(&result))),
            (outcome, _) => outcome,
        };
        recording.finish(outcome, &mask, &served.collect::<Vec<_>>());
    }
}

/// Counts and records a call when dropped, so that a caller who hangs up is reported too.
struct Report<'a> {
    call: &'a Call,
    outcome: Outcome,
    recorded: Option<Result<Box<RawValue>, CallError>>,
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        if let Some(series) = &*self.call.series.lock() {
            series.record(self.outcome, self.call.started.elapsed());
        }
        self.call.finish_recording(self.recorded.take());
    }
}
