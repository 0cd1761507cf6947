//! The failures that `lf` itself finds. Each says whether the module may have seen the call.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use lf_http::Reply;
use lf_protocol::{CallError, Request, code, display_duration};

use super::state::DispatchState;
use crate::modules::{Instance, describe_reply};

const MAX_QUOTED_METHOD_LEN: usize = 200;

/// A call that was not sent, and would fare no better a second time.
pub fn refusal(code: &str, message: impl Display) -> CallError {
    CallError { dispatched: Some(false), ..CallError::new(code, message.to_string()) }
}

pub fn bad_request(message: impl Display) -> CallError {
    refusal(code::BAD_REQUEST, message)
}

pub fn unavailable(message: impl Display) -> CallError {
    CallError { retryable: true, ..refusal(code::MODULE_UNAVAILABLE, message) }
}

pub fn overloaded(message: impl Display) -> CallError {
    CallError { retryable: true, ..refusal(code::OVERLOADED, message) }
}

/// A call that the module has seen.
pub fn after_dispatch(code: &str, message: impl Into<String>) -> CallError {
    CallError { dispatched: Some(true), ..CallError::new(code, message) }
}

pub fn timed_out(module: &str, after: Duration, dispatch_state: &DispatchState) -> CallError {
    let after = display_duration(after);
    if dispatch_state.sent_to().is_none() {
        let message = format!("the call waited {after} for module `{module}`, and was not sent");
        return CallError { retryable: true, ..refusal(code::TIMEOUT, message) };
    }
    let message =
        format!("module `{module}` did not answer within {after}; the call may still take effect");
    after_dispatch(code::TIMEOUT, message)
}

pub fn not_offered(instance: &Instance, method: &str) -> CallError {
    let method = &method[..method.floor_char_boundary(MAX_QUOTED_METHOD_LEN)];
    let listed: Vec<_> = instance.manifest.methods.iter().map(String::as_str).collect();
    let hint = lf_base::suggest::hint(method, &listed);
    let message = format!("module `{}` has no method `{method}`; {hint}", instance.spec.name);
    refusal(code::METHOD_NOT_IMPLEMENTED, message)
}

pub fn unreachable(instance: &Instance, error: &io::Error) -> CallError {
    let (name, address) = (&instance.spec.name, instance.endpoint.address());
    let advice = lf_supervisor::sys::advice(error);
    unavailable(format_args!("cannot reach module `{name}` at {address}: {error}{advice}"))
}

pub fn bad_status(instance: &Instance, reply: &Reply) -> CallError {
    let reply = describe_reply(reply, &instance.mask);
    let message = format!("module `{}` answered {reply}", instance.spec.name);
    CallError { retryable: true, ..after_dispatch(code::TRANSPORT, instance.mask.text(&message)) }
}

pub fn broken(instance: &Instance, request: &Request<'_>, error: impl Display) -> CallError {
    let (name, method) = (&instance.spec.name, &request.method);
    let message = format!(
        "module `{name}` gave no answer to `{method}`, which may have taken effect: {error}"
    );
    after_dispatch(code::TRANSPORT, instance.mask.text(&message))
}

pub fn invalid(instance: &Instance, problem: impl Display) -> CallError {
    after_dispatch(code::INVALID_RESULT, instance.mask.text(&problem.to_string()))
}
