//! Answers that are no envelope: a status, and `{error, message?}`.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use lf_protocol::{Refusal, code};

use crate::host::CommandError;

#[derive(Debug)]
pub struct Refused(StatusCode, Refusal);

impl Refused {
    pub fn new(status: StatusCode, error: &str, message: impl Display) -> Self {
        Self(status, Refusal { error: error.into(), message: Some(message.to_string()) })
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

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.0, challenge, Json(self.1)).into_response()
    }
}
