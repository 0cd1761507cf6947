//! The ways a client's request fails.

use std::fmt::Display;
use std::path::PathBuf;

use lf_api::tokens::INVALID_TOKEN;
use lf_http::Reply;
use lf_protocol::{CallError, Refusal, code};

const STORE_FAILED: &str = "store_failed";

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No host runs the project in this folder.
    #[error("lf is not running in {}; start it with `lf up`", .0.display())]
    NoHost(PathBuf),
    /// The project, address or token that the client was given is not valid.
    #[error("{0}")]
    Setup(String),
    /// The request was not sent.
    #[error("cannot reach lf at {address}")]
    Unreachable {
        /// Where the client looked.
        address: String,
        /// Why the connection failed.
        source: std::io::Error,
    },
    /// The request was sent, and no answer came.
    #[error("lf gave no answer: {0}")]
    Lost(String),
    /// A file stopped before its end. The bytes read so far are incomplete.
    #[error("the file was cut short; `lf logs` may say why")]
    Cut(#[source] std::io::Error),
    /// The file to upload could not be read. Nothing was stored.
    #[error("cannot read the file to upload")]
    Unreadable(#[source] std::io::Error),
    /// The host refused the request: an unknown module, a wrong token, a failed start.
    #[error("{}", refusal.message.as_ref().unwrap_or(&refusal.error))]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The body.
        refusal: Refusal,
    },
    /// The call failed, in the module or on the way to it.
    #[error(transparent)]
    Call(#[from] CallError),
    /// A post is unsigned, wrongly signed or too old.
    #[error("the post {0}")]
    Signature(&'static str),
    /// A value does not have the type that was asked for.
    #[error("unexpected JSON: {0}")]
    Json(String),
}

impl Error {
    /// Whether the request certainly changed nothing, so that it is safe to make again.
    pub fn is_not_sent(&self) -> bool {
        match self {
            Self::NoHost(_) | Self::Setup(_) | Self::Unreachable { .. } => true,
            Self::Refused { status, refusal } => *status < 500 || refusal.error == code::OVERLOADED,
            Self::Call(error) => error.dispatched == Some(false),
            _ => false,
        }
    }

    /// Whether the call may have taken effect though no answer says so. Repeating the call may
    /// then do its work twice.
    pub fn is_outcome_unknown(&self) -> bool {
        match self {
            Self::Lost(_) => true,
            Self::Refused { refusal, .. } => refusal.error == STORE_FAILED,
            // A module's own error has no `dispatched`, and may pass on its provider's silence.
            Self::Call(error) => error.dispatched.unwrap_or(matches!(
                error.code.as_str(),
                code::TIMEOUT | code::TRANSPORT | code::MODULE_UNAVAILABLE
            )),
            _ => false,
        }
    }

    pub(crate) fn setup(cause: impl Display) -> Self {
        Self::Setup(format!("{cause:#}"))
    }

    pub(crate) fn json(cause: impl Display) -> Self {
        Self::Json(cause.to_string())
    }

    pub(crate) fn refused(Reply { status, body, .. }: &Reply) -> Self {
        let mut refusal: Refusal = match serde_json::from_slice(body) {
            Ok(refusal) => refusal,
            // Something in front of the host has answered, and may have passed the request on.
            Err(_) if status.is_server_error() => {
                return Self::Lost(format!("HTTP {status} came from something else"));
            }
            Err(_) => Refusal { error: format!("HTTP {status}"), message: None },
        };
        if *status == http::StatusCode::UNAUTHORIZED && refusal.error != INVALID_TOKEN {
            let advice = "the host refuses this API token; use the one that it was started with \
                          (LF_API_TOKEN, else its api-token file)";
            refusal.message = Some(advice.into());
        }
        Self::Refused { status: status.as_u16(), refusal }
    }
}
