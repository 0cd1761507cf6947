//! The call path: what happens to an application's request between the gateway and a dispatch.

mod owned;
mod tally;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use lf_protocol::{Answer, CallError, Malformed, NO_SCOPE, Request, code};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::Instant;

use crate::dispatch::{self, Flight, dispatch, refusal};
use crate::limits::{Limits, Pass};
use crate::metrics::{MODULE_ERROR, Metrics, Outcome, Series};
use crate::supervisor::{Instance, Module, Surroundings};
use tally::Tally;

/// What a caller may say about a call beside its envelope.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The connection to act as.
    pub using: Option<String>,
    /// The run that the call is part of.
    pub run: Option<String>,
    /// How long the caller will wait, if that is less than `callTimeout`.
    #[serde(default, deserialize_with = "crate::wire::optional_duration")]
    pub timeout: Option<Duration>,
}

/// What every call shares.
pub struct CallPath {
    pub max_body_size: usize,
    pub limits: Limits,
    pub metrics: Metrics,
    pub surroundings: Surroundings,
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
            flight: Flight::with_headers(headers),
            series: Mutex::default(),
        });
        let mut tally = Tally { series: &call.series, start, outcome: None };
        let work = Arc::clone(&call).run(body);
        let ended =
            owned::run(work, &call.flight, call.deadline, start + limit).await.transpose()?;
        let ended = ended
            .unwrap_or_else(|| Err(dispatch::timed_out(module.name(), patience, &call.flight)));
        let (outcome, answer) =
            ended.unwrap_or_else(|error| (Outcome::named(&error.code), error.to_answer().into()));
        tally.outcome = Some(outcome);
        Ok(answer)
    }
}

/// One call, shared by its caller and by the task that finishes it if the caller leaves.
struct Call {
    path: Arc<CallPath>,
    module: Arc<Module>,
    options: Options,
    deadline: Instant,
    flight: Flight,
    series: Mutex<Option<Arc<Series>>>,
}

/// A module's answer and how it counts, or the failure that `lf` found.
type Ending = Result<(Outcome, Bytes), CallError>;

impl Call {
    async fn run(self: Arc<Self>, body: Bytes) -> Result<Ending, Malformed> {
        let asked = Request::parse(&body)?;
        self.count_as(&asked.method);
        Ok(self.answer(&asked).await)
    }

    fn count_as(&self, method: &str) {
        let is_real = || {
            let is_offered = |copy: &Arc<Instance>| copy.manifest.offers(method);
            lf_protocol::signature(method).is_some()
                || self.module.view().serving.iter().any(is_offered)
        };
        *self.series.lock() = Some(self.path.metrics.series(self.module.name(), method, is_real));
    }

    async fn answer(&self, asked: &Request<'_>) -> Ending {
        let request = vet(asked, &self.options)?;
        let pass = self.admit(&request).await?;
        let door = self.door(&pass);
        let request = Request { host_limits: door.as_deref(), ..request };
        let delivery =
            dispatch(&self.module, &request, &self.flight, self.path.max_body_size).await?;
        let answer = delivery.answer(&request.method)?;
        if let Some(quiet) = answer.retry_after.and_then(|it| Duration::try_from_secs_f64(it).ok())
        {
            // Before the pass is dropped, which lets the next call go.
            self.path.limits.throttle(delivery.instance(), quiet);
        }
        delivery.check_result(&answer)?;
        let masked = answer.outcome.err().and_then(|error| delivery.instance().mask.json(error));
        let outcome = masked.as_deref().map_or(answer.outcome, Err);
        let counts_as = if outcome.is_ok() { Outcome::OK } else { Outcome::named(MODULE_ERROR) };
        let body = delivery.verbatim(&answer).unwrap_or_else(|| {
            Answer { outcome, credential_update: None, ..answer }.to_vec().into()
        });
        Ok((counts_as, body))
    }

    async fn admit(&self, request: &Request<'_>) -> Result<Pass, CallError> {
        let CallPath { limits, metrics, .. } = &*self.path;
        let instance = self.module.ready().await.map_err(dispatch::unavailable)?;
        // Again, since a module that was not running had no manifest to vouch for the method.
        self.count_as(&request.method);
        if !limits.apply_to(&instance) {
            return Ok(Pass::Free);
        }
        // A request that would be refused takes no place in the queue or the window.
        dispatch::admit(&instance, request)?;
        let queued = Instant::now();
        let pass = Box::pin(limits.admit(&self.module, &instance, self.deadline)).await?;
        metrics.record_limiter_wait(self.module.name(), queued.elapsed());
        Ok(pass)
    }

    /// The request's `hostLimits`, for a module that counts its own requests.
    fn door(&self, pass: &Pass) -> Option<Box<RawValue>> {
        let Pass::Door(ticket) = pass else { return None };
        let url = self.path.surroundings.door_url(self.module.name(), "limits");
        to_raw_value(&serde_json::json!({ "url": url, "ticket": ticket.secret.expose() })).ok()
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
    if let Some(entry) = &options.using {
        let message = format!("there is no connection `{entry}`; leave out `using`");
        return Err(refusal(code::CREDENTIAL_MISSING, message));
    }
    let scope = asked.cache_scope_id.as_deref().filter(|&scope| scope != NO_SCOPE);
    let scope = scope.or(options.run.as_deref()).unwrap_or(NO_SCOPE);
    Ok(Request { cache_scope_id: Some(scope.into()), ..Request::new(&asked.method, asked.params) })
}
