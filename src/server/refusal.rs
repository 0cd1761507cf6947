//! Answers that are no envelope: a status, and `{error, message?}`.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use lf_features::events::EventError;
use lf_protocol::{CallError, Refusal, code};
use serde_json::{Value, json};

use crate::host::CommandError;

#[derive(Debug)]
pub struct Refused(StatusCode, Refusal, Vec<(&'static str, Value)>);

impl Refused {
    pub fn new(status: StatusCode, error: &str, message: impl Display) -> Self {
        Self(
            status,
            Refusal { error: error.into(), message: Some(message.to_string()) },
            Vec::new(),
        )
    }

    /// Adds a key to the body.
    pub fn with(mut self, key: &'static str, value: impl Into<Value>) -> Self {
        self.2.push((key, value.into()));
        self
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
        Self::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "method_not_allowed",
            "this route takes another HTTP method",
        )
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", message)
    }

    pub fn unauthorized(message: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, code::UNAUTHORIZED, message)
    }
}

impl From<CommandError> for Refused {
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
impl From<CallError> for Refused {
    fn from(error: CallError) -> Self {
        let status = match (&*error.code, error.dispatched) {
            (code::BAD_REQUEST, _) => StatusCode::BAD_REQUEST,
            (_, Some(false)) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_GATEWAY,
        };
        let mut refused =
            Self::new(status, &error.code, error.message).with("retryable", error.retryable);
        refused.2.extend(error.dispatched.map(|it| ("dispatched", it.into())));
        refused.2.extend(error.retry_after.map(|it| ("retryAfter", it.as_secs_f64().into())));
        refused
    }
}

impl From<EventError> for Refused {
    fn from(error: EventError) -> Self {
        let (status, word) = match &error {
            EventError::NotFound(_) => return Self::not_found(error),
            EventError::BadRequest(_) => return Self::bad_request(error),
            EventError::Issues(issues) => {
                let issues =
                    issues.iter().map(|it| json!({ "path": it.path, "message": it.problem }));
                return Self::bad_request(&error).with("issues", Value::from_iter(issues));
            }
            EventError::Fires(_) => (StatusCode::CONFLICT, "listen_fires"),
            EventError::NotAwaitable(_) => (StatusCode::BAD_REQUEST, "not_awaitable"),
            EventError::NoSubscription => (StatusCode::NOT_FOUND, "subscription_not_found"),
            EventError::ProviderMismatch => (StatusCode::BAD_REQUEST, "provider_mismatch"),
            EventError::Full(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_full"),
            EventError::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_failed"),
            EventError::Module(error) => return error.clone().into(),
        };
        Self::new(status, word, &error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let mut body = json!(self.1);
        self.2.into_iter().for_each(|(key, value)| body[key] = value);
        (self.0, challenge, Json(body)).into_response()
    }
}
