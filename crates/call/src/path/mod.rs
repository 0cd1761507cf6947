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
use lf_protocol::Malformed;
use lf_supervisor::{HostInfo, Module};
use parking_lot::Mutex;
pub use record::Redactor;
use record::Witness;
use serde::Deserialize;
use steps::Call;
use tally::Tally;
use tokio::time::Instant;

use crate::credentials::Credentials;
use crate::dispatch;
use crate::dispatch::DispatchState;
use crate::files::FileStore;
use crate::limits::Limits;
use crate::metrics::{Metrics, Outcome};
use crate::recording::Recorder;
use crate::runs::Runs;

/// What a caller may say about a call beside its envelope.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The connection to act as.
    pub using: Option<String>,
    /// The run that the call is part of.
    pub run: Option<String>,
    /// How long the caller will wait, if that is less than `callTimeout`.
    #[serde(default, deserialize_with = "lf_api::wire::optional_duration")]
    pub timeout: Option<Duration>,
    /// Whether no application asked for the call, which is then no part of any recording.
    #[serde(skip)]
    pub is_internal: bool,
    #[serde(skip)]
    pub redactor: Option<Arc<dyn Redactor>>,
}

/// How the outside reaches the doors.
pub struct PublicUrl {
    pub url: String,
    /// Whether it is only the address that the host listens on.
    pub is_guess: bool,
}

/// What every call shares.
pub struct CallPath {
    pub max_body_size: usize,
    pub credentials: Arc<Credentials>,
    pub files: FileStore,
    pub limits: Limits,
    pub metrics: Metrics,
    /// Unset in a host that does not listen.
    pub public_url: OnceLock<PublicUrl>,
    /// Set in a host that records.
    pub recorder: OnceLock<Recorder>,
    pub runs: Arc<Runs>,
    pub host_info: HostInfo,
}

impl CallPath {
    /// The body of the answer to the request in `body`, unless that is no envelope. `headers` go to
    /// the module with it.
    ///
    /// Dropping the future withdraws a call that is still waiting. One that has been sent runs on
    /// until it is answered or reaches `callTimeout`.
    pub async fn call(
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
