//! Why a request to the server failed, and whether the tool may have run.

use std::error::Error;
use std::time::Duration;

use http::StatusCode;
use lf_base::display_duration;
use lf_kit::protocol::{CallError, code};
use rmcp::ServiceError;
use rmcp::model::{ErrorCode, ErrorData};
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

/// The JSON-RPC errors that a server gives before it runs a tool.
const REFUSALS: [ErrorCode; 7] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
    ErrorCode::HEADER_MISMATCH,
    ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
];

/// The error of either transport.
pub(crate) type TransportError = StreamableHttpError<Failure>;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// Nothing was sent.
    #[error("the MCP server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the MCP server answered HTTP {status}{}{excerpt}", advice(*status))]
    Status { status: StatusCode, retry_after: Option<Duration>, excerpt: String },
    #[error("the MCP server answered with the error {}: {}", .0.code.0, .0.message)]
    Rpc(ErrorData),
    #[error("the MCP server gave no answer: {0}")]
    Lost(String),
    #[error("the MCP server gave no answer within {} (callTimeout)", display_duration(*.0))]
    TimedOut(Duration),
}

fn advice(status: StatusCode) -> &'static str {
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            " (check `headers` and the install's key; lf does not sign in with OAuth there)"
        }
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
            " (`url` must be its Streamable HTTP endpoint, which usually ends in /mcp)"
        }
        _ if status.is_redirection() => " (redirects are not followed; give the final `url`)",
        _ => "",
    }
}

impl Failure {
    pub fn lost(cause: impl ToString) -> Self {
        Self::Lost(cause.to_string())
    }

    /// Whether a server that works may answer so.
    pub fn shows_life(&self) -> bool {
        matches!(self, Self::Rpc(_) | Self::Status { status: StatusCode::TOO_MANY_REQUESTS, .. })
    }

    /// The error of a call. It is retryable only if the tool cannot have run.
    pub fn into_call_error(self) -> CallError {
        let not_run = |code, retryable| CallError {
            retryable,
            ..CallError::new(code, format!("{self}; the tool did not run"))
        };
        // Every client of `lf` takes the two codes that this is given for an unknown outcome.
        let unknown = |code| {
            CallError::new(
                code,
                format!("{self}; the tool may have run, so check before you call it again"),
            )
        };
        match &self {
            Self::Unreachable(_) => not_run("server_unavailable", true),
            Self::Status { status: StatusCode::TOO_MANY_REQUESTS, retry_after, .. } => {
                CallError { retry_after: *retry_after, ..not_run(code::RATE_LIMITED, true) }
            }
            Self::Status { status: StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, .. } => {
                not_run(code::UNAUTHORIZED, false)
            }
            // A proxy may give a 408 or a 499 after it has passed the request on.
            Self::Status { status, .. } if matches!(status.as_u16(), 307 | 308 | 400..=407 | 409..=451) => {
                not_run(code::BAD_REQUEST, false)
            }
            Self::Rpc(error) if REFUSALS.contains(&error.code) => {
                CallError::new(code::BAD_REQUEST, self.to_string())
            }
            Self::Status { .. } | Self::Rpc(_) | Self::Lost(_) => unknown(code::TRANSPORT),
            Self::TimedOut(_) => unknown(code::TIMEOUT),
        }
    }

    fn of_transport(error: &(dyn Error + Send + Sync + 'static)) -> Self {
        match error.downcast_ref() {
            Some(TransportError::Client(failure)) => failure.clone(),
            _ => Self::lost(error),
        }
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self::Rpc(error),
            ServiceError::TransportSend(sent) => Self::of_transport(&*sent.error),
            ServiceError::TransportClosed => Self::lost("the connection closed"),
            error => Self::lost(error),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => Self::Rpc(error),
            ClientInitializeError::TransportError { error, .. } => {
                Self::of_transport(&*error.error)
            }
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => Self::from(*fallback),
            ClientInitializeError::ConnectionClosed(_) => Self::lost("the connection closed"),
            error => Self::lost(error),
        }
    }
}
