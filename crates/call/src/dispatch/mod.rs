//! One envelope to one module: wait for a copy, check the params, send once, check the answer.

mod failure;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
pub use failure::{refusal, timed_out, unavailable};
use http::HeaderMap;
use lf_base::Secret;
use lf_config::Source;
use lf_http::{ExchangeError, Reply};
use lf_protocol::{Answer, CallError, Request, Signature, code};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::modules::{Instance, Lease, Module, await_recovery_or_exit, open_slot};

/// How many new connections may close before a byte is written, before the call gives up.
const FRESH_ATTEMPTS: usize = 3;

/// One call's way to its module, shared with whoever holds the call's deadline.
#[derive(Default)]
pub struct DispatchState {
    /// Headers for this call alone.
    headers: HeaderMap,
    /// What the call carries that the copy which gets it must not be able to print.
    secrets: Mutex<Vec<Secret>>,
    sent: Mutex<Option<(Arc<Instance>, u64)>>,
}

impl DispatchState {
    pub fn with_headers(headers: HeaderMap) -> Self {
        Self { headers, ..Self::default() }
    }

    pub fn carry(&self, secrets: Vec<Secret>) {
        self.secrets.lock().extend(secrets);
    }

    fn confide_in(&self, instance: &Instance) {
        let secrets = self.secrets.lock();
        if !secrets.is_empty() {
            instance.mask.learn(&secrets);
        }
    }

    pub fn is_dispatched(&self) -> bool {
        self.sent.lock().is_some()
    }

    /// The copy that the call may have reached, and the call's number there.
    pub fn receipt(&self) -> Option<(Arc<Instance>, u64)> {
        self.sent.lock().clone()
    }
}

/// A module's 2xx response, not yet read.
pub struct Delivery {
    instance: Lease,
    signature: Option<&'static Signature>,
    body: Bytes,
}

/// Sends `request`, with the install's settings, to a copy of `module`. The caller sets the
/// deadline; `limit` is the largest answer.
///
/// It is sent again only if not one byte of it was written, so a module sees it at most once.
pub async fn dispatch(
    module: &Module,
    request: &Request<'_>,
    dispatch_state: &DispatchState,
    limit: usize,
) -> Result<Delivery, CallError> {
    let (mut fresh_attempts, mut reopened) = (0, false);
    loop {
        let instance = module.lease().await.map_err(failure::unavailable)?;
        let signature = admit(&instance, request)?;
        let endpoint = &instance.endpoint;
        let connection = match endpoint.connect().await {
            Ok(connection) => connection,
            Err(error) if instance.report_if_dead(&error) => continue,
            Err(error) => return Err(failure::unreachable(&instance, &error)),
        };
        if connection.is_fresh() && !reopened && may_have_restarted(&instance) {
            reopened = true;
            let opened = Box::pin(open_slot(&instance, connection)).await;
            opened.map_err(|error| failure::unopened(&instance, &error))?;
            continue;
        }
        let body = Request { settings: instance.settings.as_deref(), ..request.clone() }.to_vec();
        dispatch_state.confide_in(&instance);
        let mut post = endpoint.post(body.into());
        post.headers_mut().extend(
            dispatch_state.headers.iter().map(|(name, value)| (name.clone(), value.clone())),
        );
        *dispatch_state.sent.lock() = Some(instance.receipt());
        match endpoint.exchange(connection, post, limit).await {
            Ok(Reply { status, body, .. }) if status.is_success() => {
                instance.traffic.note_answer();
                return Ok(Delivery { instance, signature, body });
            }
            Ok(reply) => return Err(failure::bad_status(&instance, &reply)),
            Err(error @ ExchangeError::Unsent { reused }) => {
                *dispatch_state.sent.lock() = None;
                fresh_attempts += usize::from(!reused);
                if fresh_attempts == FRESH_ATTEMPTS {
                    return Err(failure::unreachable(&instance, &io::Error::other(error)));
                }
            }
            Err(error @ ExchangeError::Broken(_)) => {
                Box::pin(await_recovery_or_exit(&instance)).await;
                return Err(failure::broken(&instance, request, &error));
            }
            Err(error @ ExchangeError::TooLarge(_)) => {
                return Err(failure::invalid(
                    &instance,
                    format_args!("{}: {error}", request.method),
                ));
            }
        }
    }
}

/// Refuses what the module would refuse. A listed method that we do not know has no signature.
pub fn admit(
    instance: &Instance,
    request: &Request<'_>,
) -> Result<Option<&'static Signature>, CallError> {
    // A recording has the refusals too.
    if instance.spec.is_replay() {
        return Ok(None);
    }
    if !instance.manifest.offers(&request.method) {
        return Err(failure::not_offered(instance, &request.method));
    }
    let signature = lf_protocol::signature(&request.method);
    let checked = signature.map_or(Ok(()), |signature| signature.check_params(request.params));
    checked.map_err(|malformed| refusal(code::BAD_REQUEST, malformed))?;
    Ok(signature)
}

/// A remote core module must be opened after each restart, of which a new connection is the only sign.
fn may_have_restarted(instance: &Instance) -> bool {
    instance.manifest.slot.is_some() && matches!(instance.spec.source, Source::Remote { .. })
}

impl Delivery {
    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    /// The envelope. What rides beside the result counts even if the result is then found wrong.
    pub fn answer(&self, method: &str) -> Result<Answer<'_>, CallError> {
        Answer::parse(&self.body).map_err(|malformed| {
            failure::invalid(&self.instance, format_args!("{method}: the answer's {malformed}"))
        })
    }

    /// The body as it came, if that is a plain result which a caller may see whole. It spares a copy.
    pub fn verbatim(&self, answer: &Answer<'_>) -> Option<Bytes> {
        // A result of null may have been left out, and a byte order mark must not be passed on.
        let has_result = answer.outcome.is_ok_and(|result| result.get() != "null");
        (has_result && answer.credential_update.is_none() && self.body.starts_with(b"{"))
            .then(|| self.body.clone())
    }

    /// The module's own `error`, with its secrets masked.
    pub fn error(&self, error: &RawValue) -> CallError {
        let masked = self.instance.mask.json(error);
        CallError::deserialize(masked.as_deref().unwrap_or(error))
            .unwrap_or_else(|it| self.invalid(it))
    }

    /// An `invalid_result` for a fault that the caller has found in the answer.
    pub fn invalid(&self, problem: impl std::fmt::Display) -> CallError {
        failure::invalid(&self.instance, problem)
    }

    pub fn check_result(&self, answer: &Answer<'_>) -> Result<(), CallError> {
        let (Some(signature), Ok(result)) = (self.signature, answer.outcome) else { return Ok(()) };
        signature
            .check_result(result)
            .map_err(|malformed| failure::invalid(&self.instance, malformed))
    }
}
