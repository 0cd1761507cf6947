//! The credentials that a request can carry.

use http::HeaderName;
use lf_base::Secret;

/// How `lf` proves itself to a module.
#[derive(Clone, Debug, PartialEq)]
pub struct Auth {
    /// Where the secret goes.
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

/// A second credential, for the platform and not for the module.
pub struct Outgoing {
    /// Where it goes, as `Bearer <token>`.
    pub header: HeaderName,
    /// Where it comes from.
    pub token: OutgoingToken,
}

/// The source of an [`Outgoing`] credential.
pub enum OutgoingToken {
    /// The install's `outgoing_token`.
    Fixed(Secret),
    /// Google's metadata server.
    GoogleIdentity {
        /// Whom the token is for.
        audience: String,
    },
}
