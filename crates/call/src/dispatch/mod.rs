//! One envelope to one module: wait for an instance, check the params, send once, check the answer.

mod failure;
mod log;
mod state;
mod timings;

use std::io;
use std::pin::pin;

use bytes::Bytes;
pub use failure::after_dispatch;
pub(crate) use failure::bad_request;
pub use failure::{overloaded, refusal, timed_out, unavailable};
use lf_base::json::{self, Object};
use lf_config::{ModuleSpec, Source};
use lf_http::descriptors::Priority;
use lf_http::{ExchangeError, Reply, budget};
use lf_protocol::{Answer, CallError, Request, Signature, code};
pub use log::log_failure;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
pub use state::DispatchState;
pub(crate) use timings::{Phase, Spent};

use crate::modules::{Instance, Lease, Module, await_recovery_or_exit, host_release, open_slot};

/// How many new connections may close before a byte is written, before the call gives up.
const MAX_FRESH_ATTEMPTS: usize = 3;

/// Sends `request`, with the install's settings beneath its own, to an instance of `module`. The
/// caller sets the deadline.
///
/// The request is sent again only if not one byte was written, so a module sees it at most once.
pub(crate) async fn dispatch(
    module: &Module,
    request: &Request<'_>,
    dispatch_state: &DispatchState,
    max_answer_size: usize,
) -> Result<Delivery, CallError> {
    let (mut fresh_attempts, mut reopened, timings) = (0, false, &dispatch_state.timings);
    loop {
        let instance = timings.during(Phase::Waiting, pin!(module.lease())).await;
        let instance = instance.map_err(failure::unavailable)?;
        let signature = check_request(&instance, request)?;
        if let Some(recipient) = dispatch_state.recipient.get() {
            check_recipient(&instance, recipient, request)?;
        }
        let endpoint = &instance.endpoint;
        // Calls wait for the core slots, so they must not be able to take all of the descriptors.
        let is_slot = instance.manifest.slot.is_some();
        let priority = if is_slot { Priority::High } else { Priority::Normal };
        let connected = timings.during(Phase::Waiting, pin!(endpoint.connect_with(priority))).await;
        let connection = match connected {
            Ok(connection) => connection,
            Err(error) if instance.report_if_dead(&error) => continue,
            Err(error) => return Err(failure::unreachable(&instance, &error)),
        };
        if connection.is_fresh() && !reopened && may_have_restarted(&instance) {
            reopened = true;
            let opened = Box::pin(open_slot(&instance, connection)).await;
            let describe = |error| format!("module `{}` {error:#}", instance.spec.name);
            opened.map_err(|error| unavailable(instance.mask.text(&describe(error))))?;
            continue;
        }
        let merged = request.settings.map(|own| instance.settings_with(own));
        let settings = merged.as_deref().or(instance.settings.as_deref());
        let body =
            Request { settings, host_release: host_release(&instance.spec), ..request.clone() };
        let body = body.to_spliced();
        dispatch_state.teach_secrets_to(&instance.mask);
        // A call that is repeated with a refreshed credential has been sent once already.
        let sent_before = dispatch_state.sent_to.lock().replace(instance.receipt());
        let (headers, share) = (&dispatch_state.headers, Some(&budget::ANSWERS));
        // The module may do all of its work during the write, so its time starts before that.
        timings.open(Phase::Module);
        let exchanged =
            endpoint.call(connection, headers, body.slices(), max_answer_size, share).await;
        timings.close(Phase::Module);
        match exchanged {
            Ok(Reply { status, body, .. }) if status.is_success() => {
                instance.traffic.note_answer();
                return Ok(Delivery { instance, signature, body });
            }
            Ok(reply) => return Err(failure::bad_status(&instance, &reply)),
            Err(error @ ExchangeError::Unsent { reused }) => {
                *dispatch_state.sent_to.lock() = sent_before;
                fresh_attempts += usize::from(!reused);
                if fresh_attempts == MAX_FRESH_ATTEMPTS {
                    return Err(failure::unreachable(&instance, &io::Error::other(error)));
                }
            }
            Err(error @ ExchangeError::Broken(_)) => {
                Box::pin(await_recovery_or_exit(&instance)).await;
                return Err(failure::broken(&instance, request, &error));
            }
            Err(error @ ExchangeError::TooLarge(_)) => {
                let problem = format!("{}: {error}", request.method);
                return Err(failure::invalid(&instance, problem));
            }
        }
    }
}

/// Refuses what the module would refuse. A listed method that `lf` does not know has no signature.
pub(crate) fn check_request(
    instance: &Instance,
    request: &Request<'_>,
) -> Result<Option<&'static Signature>, CallError> {
    // A replayed module refuses for itself, because its recording includes the refusals.
    if instance.spec.is_replay() {
        return Ok(None);
    }
    if !instance.manifest.offers(&request.method) {
        return Err(failure::not_offered(instance, &request.method));
    }
    let signature = lf_protocol::signature(&request.method);
    let checked = signature.map_or(Ok(()), |signature| signature.check_params(request.params));
    checked.map(|()| signature).map_err(bad_request)
}

/// Checks that a request with secrets for `recipient` may go to `instance`, which a reload may have
/// put in its place while the call waited.
fn check_recipient(
    instance: &Instance,
    recipient: &ModuleSpec,
    request: &Request<'_>,
) -> Result<(), CallError> {
    let module = &recipient.name;
    if !instance.endpoint.address().is_confidential() {
        let message = format!(
            "the call holds a secret or a file's link, which cannot go to module `{module}` in \
             plain HTTP; give it an https:// `url`"
        );
        return Err(refusal(code::CREDENTIAL_MISSING, message));
    }
    let is_undeclared = request.credential.is_some() && instance.manifest.credentials.is_empty();
    if is_undeclared || instance.spec.address() != recipient.address() {
        return Err(unavailable(format_args!(
            "module `{module}` changed while the call waited, so the call's secrets were not sent; \
             send the call again"
        )));
    }
    Ok(())
}

pub(crate) fn encode_params(params: &impl Serialize) -> Result<Box<RawValue>, CallError> {
    to_raw_value(params).map_err(bad_request)
}

/// A remote core module must be opened after each restart, and a new connection is the only sign.
fn may_have_restarted(instance: &Instance) -> bool {
    instance.manifest.slot.is_some() && matches!(instance.spec.source, Source::Remote { .. })
}

/// A module's 2xx response, not yet read.
pub(crate) struct Delivery {
    pub instance: Lease,
    signature: Option<&'static Signature>,
    body: Bytes,
}

impl Delivery {
    /// Checks the envelope but not the result, because a cost counts even if the result is invalid.
    pub fn answer(&self, method: &str) -> Result<Answer<'_>, CallError> {
        Answer::parse_for(self.signature, &self.body)
            .map_err(|malformed| self.invalid(format_args!("{method}: the answer's {malformed}")))
    }

    /// The body as it came, with no copy, if it is a plain result that a caller may see whole.
    pub fn verbatim(&self, answer: &Answer<'_>) -> Option<Bytes> {
        // A result of null may have been left out, and a byte order mark must not be passed on.
        let has_result = answer.outcome.is_ok_and(|result| result.get() != "null");
        (has_result && answer.credential_update.is_none() && self.body.starts_with(b"{"))
            .then(|| self.body.clone())
    }

    /// The module's own `error` as a caller may see it: with its secrets masked, and without
    /// `dispatched`, which only the host may set. A recording holds what the host once set.
    pub fn clean_error(&self, error: &RawValue) -> Result<Box<RawValue>, CallError> {
        let error = self.instance.mask.json(error).unwrap_or_else(|| error.to_owned());
        if self.instance.spec.is_replay() {
            return Ok(error);
        }
        let keys = Object::deserialize(&*error).map_err(|problem| self.invalid(problem))?;
        // Some JSON readers, such as Go's, match keys in any case.
        let is_own = |(key, _): &(&str, &RawValue)| key.to_uppercase() != "DISPATCHED";
        if keys.iter().all(|entry| is_own(&entry)) {
            return Ok(error);
        }
        Ok(json::object(keys.iter().filter(is_own)))
    }

    /// As [`clean_error`](Self::clean_error), decoded.
    pub fn error(&self, error: &RawValue) -> CallError {
        let decode = |error: Box<RawValue>| {
            CallError::deserialize(&*error).map_err(|problem| self.invalid(problem))
        };
        self.clean_error(error).and_then(decode).unwrap_or_else(|invalid| invalid)
    }

    /// An `invalid_result` for a fault that the caller has found in the answer.
    pub fn invalid(&self, problem: impl std::fmt::Display) -> CallError {
        failure::invalid(&self.instance, problem)
    }

    /// As [`check_result`](Self::check_result), but passes a fault in one of the result's `events`.
    /// The host sets such an event aside, so that it does not hold back the rest of its batch.
    pub fn check_batch(&self, answer: &Answer<'_>) -> Result<(), CallError> {
        let (Some(signature), Ok(result)) = (self.signature, answer.outcome) else { return Ok(()) };
        match signature.check_result(result) {
            Err(fault) if !fault.path.starts_with("events[") => Err(self.invalid(fault)),
            _ => Ok(()),
        }
    }

    pub fn check_result(&self, answer: &Answer<'_>) -> Result<(), CallError> {
        let (Some(signature), Ok(result)) = (self.signature, answer.outcome) else { return Ok(()) };
        signature.check_result(result).map_err(|malformed| self.invalid(malformed))
    }
}
