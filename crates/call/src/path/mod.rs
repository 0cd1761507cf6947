//! The call path: what happens to an application's request between the gateway and a dispatch.

mod adapt;
mod caller;
mod files;
mod owned;
mod plugins;
mod record;
mod spend;
mod steps;
mod tally;
mod types;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
pub use caller::Caller;
use http::HeaderMap;
use lf_api::calls::CallQuery;
use lf_protocol::Malformed;
use parking_lot::Mutex;
pub use record::Redactor;
use record::Witness;
use steps::Call;
use tally::Tally;
use tokio::time::Instant;

use crate::credentials::{Credentials, Refresher};
use crate::dispatch;
use crate::dispatch::DispatchState;
use crate::files::FileStore;
use crate::limits::Limits;
use crate::metrics::{Metrics, Outcome};
use crate::modules::{HostInfo, Module};
use crate::recording::Recorder;
use crate::runs::Runs;

/// What a caller may say about a call beside its envelope.
#[derive(Clone, Default)]
pub struct Options {
    /// The connection to act as.
    pub using: Option<String>,
    /// The run that the call is part of.
    pub run: Option<String>,
    /// How long the caller will wait, if that is less than `callTimeout`.
    pub timeout: Option<Duration>,
    /// Whether no application asked for the call, which is then no part of any recording.
    pub is_internal: bool,
    pub redactor: Option<Arc<dyn Redactor>>,
}

impl From<CallQuery> for Options {
    fn from(CallQuery { using, run, timeout }: CallQuery) -> Self {
        Self { using, run, timeout, ..Self::default() }
    }
}

/// How the outside reaches the doors.
pub struct PublicUrl {
    pub url: String,
    /// Whether it is only the address that the host listens on.
    pub is_guess: bool,
}

pub struct CallPathParts {
    pub max_body_size: usize,
    pub credentials: Arc<Credentials>,
    pub refresher: Arc<Refresher>,
    pub files: Arc<FileStore>,
    pub limits: Arc<Limits>,
    pub metrics: Arc<Metrics>,
    pub runs: Arc<Runs>,
    pub public_url: Arc<OnceLock<PublicUrl>>,
    pub recorder: Arc<OnceLock<Recorder>>,
    pub host_info: HostInfo,
}

pub struct CallPath {
    max_body_size: usize,
    credentials: Arc<Credentials>,
    refresher: Arc<Refresher>,
    files: Arc<FileStore>,
    limits: Arc<Limits>,
    metrics: Arc<Metrics>,
    runs: Arc<Runs>,
    public_url: Arc<OnceLock<PublicUrl>>,
    recorder: Arc<OnceLock<Recorder>>,
    host_info: HostInfo,
}

impl CallPath {
    pub fn new(parts: CallPathParts) -> Arc<Self> {
        let CallPathParts {
            max_body_size,
            credentials,
            refresher,
            files,
            limits,
            metrics,
            runs,
            public_url,
            recorder,
            host_info,
        } = parts;
        Arc::new(Self {
            max_body_size,
            credentials,
            refresher,
            files,
            limits,
            metrics,
            runs,
            public_url,
            recorder,
            host_info,
        })
    }

    /// The body of the answer to the request in `body`, unless that is no envelope. `headers` go to
    /// the module with it.
    ///
    /// Dropping the future withdraws a call that is still waiting. One that has been sent runs on
    /// until it is answered or reaches `callTimeout`.
    pub async fn forward(
        self: &Arc<Self>,
        module: &Arc<Module>,
        body: Bytes,
        options: Options,
        headers: HeaderMap,
    ) -> Result<Bytes, Malformed> {
        let (limit, start) = (module.view().spec.timeouts.call, Instant::now());
        let patience = options.timeout.map_or(limit, |timeout| timeout.min(limit));
        let call = Arc::new(Call {
            path: Arc::clone(self),
            module: Arc::clone(module),
            options,
            deadline: start + patience,
            dispatch_state: DispatchState::with_headers(headers),
            series: Mutex::default(),
            recorded: Mutex::default(),
        });
        call.options
            .redactor
            .iter()
            .for_each(|redactor| call.dispatch_state.carry(redactor.secrets()));
        let mut witness = Witness { call: &call, answer: None };
        let mut tally = Tally { series: &call.series, start, outcome: None };
        let work = Arc::clone(&call).run(body);
        let ended = owned::run(work, &call.dispatch_state, call.deadline, start + limit)
            .await
            .transpose()?;
        let ended = ended.unwrap_or_else(|| {
            Err(dispatch::timed_out(module.name(), patience, &call.dispatch_state))
        });
        let (outcome, answer) =
            ended.unwrap_or_else(|error| (Outcome::named(&error.code), error.to_answer().into()));
        tally.outcome = Some(outcome);
        witness.answer = self.recorder.get().map(|_| answer.clone());
        Ok(answer)
    }
}
