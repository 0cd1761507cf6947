//! The server's answers, its one error type, and the status that each layer's errors get.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use http_body_util::Full;
use lf_api::connections::{INVALID_ENTRY, WRONG_STATE};
use lf_api::error::{ErrorBody, Issue};
use lf_api::tokens::INVALID_TOKEN;
use lf_api::writes::AMBIGUOUS_MATCH;
use lf_base::suggest::without_hints;
use lf_call::credentials::READ_ONLY;
use lf_call::path::Rejected;
use lf_call::recording::RecordError;
use lf_call::scope::is_out_of_scope;
use lf_features::actions::NotRun;
use lf_features::connections::EntryError;
use lf_features::events::EventError;
use lf_features::records::OpenError;
use lf_features::tokens::TokenError;
use lf_http::FetchError;
use lf_protocol::slots::KvError;
use lf_protocol::{CallError, Malformed, code};
use serde::Serialize;

use crate::host::CommandError;

pub type Reply<T> = Result<Json<T>, ApiError>;

/// A JSON answer with status 202.
pub struct Json202<T>(pub T);

impl<T: Serialize> IntoResponse for Json202<T> {
    fn into_response(self) -> Response {
        (StatusCode::ACCEPTED, Json(self.0)).into_response()
    }
}

/// An answer with status 200 whose body is JSON already.
pub fn json_text(body: impl Into<Bytes>) -> http::Response<Full<Bytes>> {
    let mut response = http::Response::new(Full::new(body.into()));
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

/// An answer whose status is not 2xx.
#[derive(Debug)]
pub struct ApiError {
    pub(super) status: StatusCode,
    pub(super) body: ErrorBody,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl Display) -> Self {
        let message = Some(message.to_string());
        Self { status, body: ErrorBody { error: code.into(), message, ..ErrorBody::default() } }
    }

    /// A call through a slot's door that failed. The door bills no run, so the body carries the
    /// cost for the calling module to pass on.
    pub fn slot_failed(code: &str, mut error: CallError) -> Self {
        let (message, cost) = (Some(error.to_string()), error.cost.take());
        let body =
            ErrorBody { error: code.into(), message, cost, dispatched: None, ..error.into() };
        Self { status: StatusCode::BAD_GATEWAY, body }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
    }

    pub fn store_failed(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_failed", message)
    }

    pub fn no_route() -> Self {
        Self::not_found("there is no such route")
    }

    pub fn wrong_method() -> Self {
        let message = "this route takes another HTTP method";
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
    }

    pub fn foreign_origin() -> Self {
        let message = "this route refuses a web page whose `Origin` is not localhost";
        Self::new(StatusCode::FORBIDDEN, "origin_refused", message)
    }

    /// It has no `dispatched`, since an earlier copy of the request may have run.
    pub fn nonce_spent() -> Self {
        let message = "this request's nonce is used or too old, so it was not run again; its first \
            copy may have run, so check before you repeat it";
        Self::new(StatusCode::CONFLICT, "nonce_spent", message)
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", message)
    }

    /// The failure of a call that was refused for want of room, if that is what this is.
    pub fn as_overloaded(&self) -> Option<CallError> {
        let message = self.body.message.as_ref().filter(|_| self.body.error == code::OVERLOADED)?;
        Some(lf_call::dispatch::overloaded(message))
    }

    pub fn unauthorized(message: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, code::UNAUTHORIZED, message)
    }

    /// For a scoped token, which must not learn the names that a hint lists.
    pub fn without_hints(mut self) -> Self {
        self.body.message = self.body.message.as_deref().map(without_hints);
        self
    }
}

impl From<CommandError> for ApiError {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Unknown { .. } => Self::not_found(error),
            CommandError::Config(_) => {
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_config", error)
            }
            CommandError::Closing | CommandError::Module(_) => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, code::MODULE_UNAVAILABLE, error)
            }
        }
    }
}

/// A call's failure, where there is no envelope to carry it.
impl From<CallError> for ApiError {
    fn from(error: CallError) -> Self {
        let status = match (&*error.code, error.dispatched) {
            _ if is_out_of_scope(&error) => StatusCode::FORBIDDEN,
            (code::BAD_REQUEST, _) => StatusCode::BAD_REQUEST,
            (AMBIGUOUS_MATCH, Some(false)) => StatusCode::CONFLICT,
            (_, Some(false)) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self { status, body: error.into() }
    }
}

impl From<Rejected> for ApiError {
    fn from(error: Rejected) -> Self {
        match error {
            Rejected::Malformed(cause) => Self::bad_request(cause),
            Rejected::OutOfScope(cause) => cause.into(),
        }
    }
}

impl From<NotRun> for ApiError {
    fn from(error: NotRun) -> Self {
        match error {
            NotRun::Unknown(message) => Self::not_found(message),
            NotRun::Unauthorized(cause) => cause.into(),
        }
    }
}

impl From<TokenError> for ApiError {
    fn from(error: TokenError) -> Self {
        match error {
            TokenError::BadRequest(_) => Self::bad_request(error),
            TokenError::Taken(_) => Self::new(StatusCode::CONFLICT, "conflict", error),
            TokenError::NotFound(_) => Self::not_found(error),
            TokenError::Invalid(_) => Self::new(StatusCode::UNAUTHORIZED, INVALID_TOKEN, error),
            TokenError::Store(_) => Self::store_failed(error),
        }
    }
}

impl From<EventError> for ApiError {
    fn from(error: EventError) -> Self {
        let (status, code) = match &error {
            EventError::NotFound(_) => return Self::not_found(error),
            EventError::BadRequest(_) => return Self::bad_request(error),
            EventError::Issues(issues) => {
                let mut refusal = Self::bad_request(&error);
                for Malformed { path, problem, .. } in issues {
                    let issue = Issue { path: path.clone(), message: problem.clone() };
                    refusal.body.issues.push(issue);
                }
                return refusal;
            }
            EventError::Fires(_) => (StatusCode::CONFLICT, "listen_fires"),
            EventError::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            EventError::NotAwaitable(_) => (StatusCode::BAD_REQUEST, "not_awaitable"),
            EventError::NoSubscription => (StatusCode::NOT_FOUND, "subscription_not_found"),
            EventError::ProviderMismatch => (StatusCode::BAD_REQUEST, "provider_mismatch"),
            EventError::TooLarge(_) => return Self::too_large(error),
            EventError::Full { .. } => (StatusCode::SERVICE_UNAVAILABLE, "store_full"),
            EventError::Store(_)
            | EventError::Damaged { .. }
            | EventError::Newer { .. }
            | EventError::Checkpoint(..) => (StatusCode::SERVICE_UNAVAILABLE, "store_failed"),
            EventError::Module(error) => return error.clone().into(),
        };
        Self::new(status, code, &error)
    }
}

impl From<EntryError> for ApiError {
    fn from(error: EntryError) -> Self {
        match error {
            EntryError::Invalid(_) => Self::new(StatusCode::BAD_REQUEST, INVALID_ENTRY, error),
            EntryError::NotFound(_) => Self::not_found(error),
            EntryError::WrongState => Self::new(StatusCode::CONFLICT, WRONG_STATE, error),
            EntryError::Rejected(_) => Self::new(StatusCode::BAD_GATEWAY, "rejected", error),
            EntryError::Store(ref cause) if cause.code == READ_ONLY => {
                Self::new(StatusCode::CONFLICT, READ_ONLY, error)
            }
            EntryError::Store(_) => Self::store_failed(error),
            EntryError::ShuttingDown => CommandError::Closing.into(),
            EntryError::Module(error) => CommandError::Module(error).into(),
        }
    }
}

impl From<OpenError> for ApiError {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Empty => Self::bad_request(error),
            OpenError::NotStored | OpenError::NoOwner(_) => Self::not_found(error),
            OpenError::Fetch(FetchError::BadUrl(_) | FetchError::Forbidden(..)) => {
                Self::new(StatusCode::FORBIDDEN, "url_refused", error)
            }
            OpenError::Fetch(_) => Self::new(StatusCode::BAD_GATEWAY, "fetch_failed", error),
            OpenError::Call(cause) => cause.into(),
        }
    }
}

impl From<KvError> for ApiError {
    fn from(error: KvError) -> Self {
        match error {
            KvError::TooLarge(_) => Self::too_large(error),
            KvError::Malformed(_) => Self::bad_request(error),
        }
    }
}

impl From<RecordError> for ApiError {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::TooLarge => Self::too_large(error),
            RecordError::Unwritten { .. } => Self::internal(error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let is_unauthorized = self.status == StatusCode::UNAUTHORIZED;
        let challenge = is_unauthorized.then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(self.body)).into_response()
    }
}
