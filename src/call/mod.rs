//! The call path: what happens to an application's request between the gateway and a dispatch.

mod owned;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lf_protocol::{Answer, CallError, Malformed, NO_SCOPE, Request, code};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::Instant;

use crate::dispatch::{self, Flight, dispatch, refusal};
use crate::limits::{Limits, Pass};
use crate::supervisor::{Module, Surroundings};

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
    pub surroundings: Surroundings,
}

impl CallPath {
    /// The body of the answer to the request in `body`, unless that is no envelope.
    ///
    /// Dropping the future withdraws a call that is still waiting. One that has been sent runs on
    /// until it is answered or reaches `callTimeout`.
    pub async fn call(
        self: &Arc<Self>,
        module: &Arc<Module>,
        body: Bytes,
        options: Options,
    ) -> Result<Vec<u8>, Malformed> {
        let limit = module.view().spec.timeouts.call;
        let patience = options.timeout.map_or(limit, |timeout| timeout.min(limit));
        let (flight, start) = (Arc::<Flight>::default(), Instant::now());
        let work = {
            let (path, module, flight) =
                (Arc::clone(self), Arc::clone(module), Arc::clone(&flight));
            async move {
                let answer = path
                    .answer(&module, Request::parse(&body)?, &options, &flight, start + patience)
                    .await;
                Ok(answer.unwrap_or_else(|error| error.to_answer()))
            }
        };
        (owned::run(work, &flight, start + patience, start + limit).await).unwrap_or_else(|| {
            Ok(dispatch::timed_out(module.name(), patience, &flight).to_answer())
        })
    }

    async fn answer(
        &self,
        module: &Module,
        asked: Request<'_>,
        options: &Options,
        flight: &Flight,
        deadline: Instant,
    ) -> Result<Vec<u8>, CallError> {
        let request = vet(&asked, options)?;
        let pass = self.admit(module, &request, deadline).await?;
        let door = self.door(module, &pass);
        let request = Request { host_limits: door.as_deref(), ..request };
        let delivery = dispatch(module, &request, flight, self.max_body_size).await?;
        let answer = delivery.answer(&request.method)?;
        if let Some(quiet) = answer.retry_after.and_then(|it| Duration::try_from_secs_f64(it).ok())
        {
            // Before the pass is dropped, which lets the next call go.
            self.limits.throttle(delivery.instance(), quiet);
        }
        delivery.check_result(&answer)?;
        let masked = answer.outcome.err().and_then(|error| delivery.instance().mask.json(error));
        let outcome = masked.as_deref().map_or(answer.outcome, Err);
        Ok(Answer { outcome, credential_update: None, ..answer }.to_vec())
    }

    async fn admit(
        &self,
        module: &Module,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Result<Pass, CallError> {
        let instance = module.ready().await.map_err(dispatch::unavailable)?;
        if !self.limits.apply_to(&instance) {
            return Ok(Pass::Free);
        }
        // A request that would be refused takes no place in the queue or the window.
        dispatch::admit(&instance, request)?;
        Box::pin(self.limits.admit(module, &instance, deadline)).await
    }

    /// The request's `hostLimits`, for a module that counts its own requests.
    fn door(&self, module: &Module, pass: &Pass) -> Option<Box<RawValue>> {
        let Pass::Door(ticket) = pass else { return None };
        let url = self.surroundings.door_url(module.name(), "limits");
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
