//! The errors of a call, and of starting a module.

use std::any::Any;
use std::ffi::OsString;
use std::fmt::{self, Display};
use std::time::Duration;
use std::{io, iter};

use lf_protocol::{CallError, Kind, ManifestError, code};
use serde_json::Value;

use crate::extras::Extras;

/// What a handler returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. `?` makes one from any standard error, as [`Error::failed`] would; a
/// [`CallError`] keeps its own code.
#[derive(Debug)]
pub struct Error {
    error: CallError,
    source: Source,
}

/// Decides what the kit fills in once it knows the method and the module's kind.
#[derive(Debug)]
enum Source {
    Params,
    Module,
    Explicit,
}

impl Error {
    /// A failure with a code of your own, or one of [`code`]. It is not retryable.
    pub fn new(code: impl Into<String>, message: impl Display) -> Self {
        Self { error: CallError::new(code, message.to_string()), source: Source::Explicit }
    }

    /// `bad_request`, which reads `<method>: <path>: <problem>`. It is not retryable.
    pub fn bad_request(path: impl Display, problem: impl Display) -> Self {
        let error = CallError::new(code::BAD_REQUEST, format!("{path}: {problem}"));
        Self { error, source: Source::Params }
    }

    /// `adapter_error`, or `module_error` in a core module. It is retryable.
    pub fn failed(message: impl Display) -> Self {
        Self { source: Source::Module, ..Self::new(code::ADAPTER_ERROR, message) }.retryable(true)
    }

    /// Says whether the same call may succeed if it is made again.
    #[must_use]
    pub fn retryable(mut self, retryable: bool) -> Self {
        self.error.retryable = retryable;
        self
    }

    /// Adds details for programs to read.
    #[must_use]
    pub fn data(mut self, data: impl Into<Value>) -> Self {
        self.error.data = Some(Box::new(data.into()));
        self
    }

    /// The error's code, for a handler that recovers from some errors.
    pub fn code(&self) -> &str {
        &self.error.code
    }

    pub(crate) fn is_retryable(&self) -> bool {
        self.error.retryable
    }

    /// Makes the error retryable, and sets the `retryAfter` of the answer that carries it.
    pub(crate) fn throttled(mut self, delay: Duration) -> Self {
        self.error.retry_after = Some(delay);
        self.retryable(true)
    }

    /// Starts the message with what was being done.
    pub(crate) fn context(mut self, action: impl Display) -> Self {
        self.error.message = format!("{action}: {}", self.error.message);
        self
    }

    /// The error's own `retry_after` joins `extras`, so that the answer has that key once.
    pub(crate) fn into_answer(self, kind: Kind, method: &str, extras: &Extras) -> Vec<u8> {
        let Self { mut error, source } = self;
        if let Some(delay) = error.retry_after.take() {
            extras.retry_after(delay);
        }
        if error.cost.is_some() {
            extras.charge_from_json(&error.to_answer());
            error.cost = None;
        }
        match source {
            Source::Params => error.message = format!("{method}: {}", error.message),
            Source::Module if kind == Kind::Core => error.code = code::MODULE_ERROR.into(),
            Source::Module | Source::Explicit => {}
        }
        error.to_answer()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        if let Some(stated) = (&error as &dyn Any).downcast_ref::<CallError>() {
            return Self { error: stated.clone(), source: Source::Explicit };
        }
        let causes = iter::successors(error.source(), |cause| cause.source());
        Self::failed(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}

/// Why a module cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// Its declarations break the protocol's rules.
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    /// A method was given two handlers, or one beside the kit's own.
    #[error("the method {0:?} already has a handler; remove one")]
    DuplicateMethod(String),
    /// An action was given two handlers.
    #[error("the action {0:?} already has a handler; remove one")]
    DuplicateAction(String),
    /// `Poll` has a handler, and the manifest does not say how often to call it.
    #[error("`Poll` has a handler, so declare `poll`; for polled edges, handle `PollEdge`")]
    UndeclaredPoll,
    /// The manifest asks for polls of events, and only edges can be polled.
    #[error("`poll` is declared, so handle `Poll`; `PollEdge` needs no declaration")]
    UnhandledPoll,
    /// `PORT` is not a port.
    #[error("PORT is {0:?}; set it to a number up to 65535, or to 0 to pick one")]
    Port(OsString),
    /// `MODULE_TOKEN` is set to nothing.
    #[error("MODULE_TOKEN is empty; give it a value, or unset it to let every caller in")]
    EmptyToken,
    /// The system refused something.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being done.
        action: String,
        /// What the system said.
        cause: io::Error,
    },
}

impl StartError {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }
}
