//! The error of a command or a wait.

/// A service could not do what was asked of it.
#[derive(Debug, thiserror::Error)]
#[error("{noun} `{name}` {why}")]
pub struct ServiceError {
    noun: &'static str,
    name: String,
    why: String,
}

impl ServiceError {
    pub(crate) fn new(noun: &'static str, name: &str, why: impl Into<String>) -> Self {
        Self { noun, name: name.to_owned(), why: why.into() }
    }
}
