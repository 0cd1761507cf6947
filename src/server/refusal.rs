//! Answers that are no envelope: a status, and `{error, message?}`.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use lf_protocol::{Malformed, Refusal, code};
use serde_json::json;

use crate::events::EventError;
use crate::host::CommandError;

#[derive(Debug)]
pub struct Refused(StatusCode, Refusal, Vec<Malformed>);

impl Refused {
    pub fn new(status: StatusCode, error: &str, message: impl Display) -> Self {
        Self(
            status,
            Refusal { error: error.into(), message: Some(message.to_string()) },
            Vec::new(),
        )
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

impl From<EventError> for Refused {
    fn from(error: EventError) -> Self {
        let (status, word) = match &error {
            EventError::NotFound(_) => return Self::not_found(error),
            EventError::BadRequest(_) => return Self::bad_request(error),
            EventError::Issues(issues) => {
                return Self { 2: issues.clone(), ..Self::bad_request(&error) };
            }
            EventError::Fires(_) => (StatusCode::CONFLICT, "listen_fires"),
            EventError::NotAwaitable(_) => (StatusCode::BAD_REQUEST, "not_awaitable"),
            EventError::NoSubscription => (StatusCode::NOT_FOUND, "subscription_not_found"),
            EventError::ProviderMismatch => (StatusCode::BAD_REQUEST, "provider_mismatch"),
            EventError::Full(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_full"),
            EventError::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_failed"),
            EventError::Module(it) if it.dispatched == Some(false) => {
                (StatusCode::SERVICE_UNAVAILABLE, &*it.code)
            }
            EventError::Module(it) => (StatusCode::BAD_GATEWAY, &*it.code),
        };
        Self::new(status, word, &error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let mut body = json!(self.1);
        if !self.2.is_empty() {
            body["issues"] =
                self.2.iter().map(|it| json!({ "path": it.path, "message": it.problem })).collect();
        }
        (self.0, challenge, Json(body)).into_response()
    }
}
