//! One call: its state, its deadline, and what happens when its caller leaves.
//!
//! A call runs in its caller's task, which costs no spawn. A dispatched call belongs to the host,
//! though: if the caller leaves after dispatch, the work moves to a task of its own and keeps its
//! lease and permit until the module has answered.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use lf_protocol::CallError;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::metrics::CallTimer;
use super::options::Options;
use super::recording::CallRecorder;
use crate::dispatch::{DispatchState, timed_out};
use crate::metrics::Outcome;
use crate::modules::Module;

/// Shared by the caller and by the task that finishes the call if the caller leaves.
pub struct Call {
    pub module: Arc<Module>,
    pub options: Options,
    pub dispatch_state: DispatchState,
    pub timer: CallTimer,
    pub recorder: CallRecorder,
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
    /// A copy for the recording, if the call is being recorded.
    pub recorded: Option<Result<Box<RawValue>, CallError>>,
}

impl Call {
    pub fn new(module: &Arc<Module>, options: Options, headers: HeaderMap) -> Arc<Self> {
        let call_timeout = module.view().spec.timeouts.call;
        let dispatch_state = DispatchState::with_headers(headers);
        if let Some(redactor) = &options.redactor {
            dispatch_state.add_secrets(redactor.secrets());
        }
        Arc::new(Self {
            module: Arc::clone(module),
            timeout: options.timeout.map_or(call_timeout, |timeout| timeout.min(call_timeout)),
            call_timeout,
            options,
            dispatch_state,
            timer: CallTimer::default(),
            recorder: CallRecorder::default(),
            started: Instant::now(),
        })
    }

    pub fn deadline(&self) -> Instant {
        self.started + self.timeout
    }

    /// Runs `work` until the deadline, then counts and records the call as its caller saw it end.
    /// The outer error `E` is for a request that could not be read, and so is no call at all.
    pub async fn run<T: Send, E: Send>(
        &self,
        work: impl Future<Output = Result<Result<Answered<T>, CallError>, E>> + Send + 'static,
    ) -> Result<Result<T, CallError>, E> {
        let mut report = Report { call: self, outcome: Outcome::ABANDONED, recorded: None };
        let ended = self.run_until_deadline(work).await.transpose()?.unwrap_or_else(|| {
            Err(timed_out(self.module.name(), self.timeout, &self.dispatch_state))
        });
        Ok(match ended {
            Ok(Answered { value, outcome, recorded }) => {
                (report.outcome, report.recorded) = (outcome, recorded);
                Ok(value)
            }
            Err(error) => {
                report.outcome = Outcome::named(&error.code);
                report.recorded = self.recorder.has_begun().then(|| Err(error.clone()));
                Err(error)
            }
        })
    }

    async fn run_until_deadline<F>(&self, work: F) -> Option<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let mut guard = DetachOnDrop { call: self, work: Some(Box::pin(work)) };
        let output = timeout_at(self.deadline(), guard.work.as_mut()?).await.ok()?;
        guard.work = None;
        Some(output)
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
        let Call { module, options, dispatch_state, timer, recorder, started, .. } = self.call;
        timer.stop(self.outcome, *started);
        recorder.finish(module, options, dispatch_state, self.recorded.take());
    }
}

/// Moves the unfinished work of a dispatched call to a task of its own.
struct DetachOnDrop<'a, F: Future<Output: Send> + Send + 'static> {
    call: &'a Call,
    work: Option<Pin<Box<F>>>,
}

impl<F: Future<Output: Send> + Send + 'static> Drop for DetachOnDrop<'_, F> {
    fn drop(&mut self) {
        // A future that has panicked must not be polled again.
        if let Some(work) = self.work.take()
            && let Some((instance, number)) = self.call.dispatch_state.sent_to()
            && !std::thread::panicking()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let finishing = timeout_at(self.call.started + self.call.call_timeout, work);
            runtime.spawn(async move {
                // No caller is left to report the timeout, and without that report a hung
                // instance would look merely busy.
                if finishing.await.is_err() {
                    instance.traffic.note_timeout(number);
                }
            });
        }
    }
}
