//! The credentials that a request can carry.

use anyhow::Context;
use http::{HeaderName, HeaderValue};
use lf_base::Secret;

/// The secret with which `lf` authenticates to a module.
#[derive(Clone, Debug, PartialEq)]
pub struct Auth {
    pub header: AuthHeader,
    /// Printable ASCII, so it fits any header.
    pub secret: Secret,
}

/// Where a secret goes in a request.
#[derive(Clone, Debug, PartialEq)]
pub enum AuthHeader {
    /// `Authorization: Bearer <secret>`.
    Bearer,
    /// The bare secret, in this header.
    Named(HeaderName),
}

/// A second credential, for the platform that hosts a remote module.
pub struct Outgoing {
    /// The header that carries it, as `Bearer <token>`.
    pub header: HeaderName,
    pub token: OutgoingToken,
}

/// The source of an [`Outgoing`] credential.
pub enum OutgoingToken {
    /// The install's `outgoing_token`.
    Fixed(Secret),
    /// Google's metadata server.
    GoogleIdentity { audience: String },
}

pub(crate) fn bearer(token: &Secret) -> anyhow::Result<HeaderValue> {
    sensitive(&format!("Bearer {}", token.expose()))
}

pub(crate) fn sensitive(text: &str) -> anyhow::Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text).context("the secret holds a control character")?;
    value.set_sensitive(true);
    Ok(value)
}
