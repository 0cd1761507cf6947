//! Scoped tokens: what one allows, and the requests that manage them.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The code of a 403: the scoped token does not allow the request, and nothing was sent.
pub const INSUFFICIENT_SCOPE: &str = "insufficient_scope";
/// The code of a 401 to a scoped token that is unknown, has expired or has been revoked.
pub const INVALID_TOKEN: &str = "invalid_token";

/// What a scoped token allows. A name that ends in `*` stands for every name that starts so.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default, deny_unknown_fields, expecting = "an object")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct TokenScope {
    /// The modules that it may call.
    pub modules: Vec<String>,
    /// The connections that it may act as.
    pub using: Vec<String>,
    /// The listens and groups whose receipts it may have.
    pub listens: Vec<String>,
    /// If true, it may change nothing.
    pub read_only: bool,
}

/// A scoped token to create.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "an object")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct TokenRequest {
    /// Up to 64 letters, digits, `_` and `-`.
    pub name: String,
    /// What it allows.
    pub scope: TokenScope,
    /// How long it lasts. By default, until it is revoked.
    #[serde(default, with = "crate::time_formats::json_duration")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<crate::schemas::Duration>"))]
    pub expires: Option<Duration>,
}

impl TokenRequest {
    /// A token that allows nothing and does not expire.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), scope: TokenScope::default(), expires: None }
    }
}

/// A scoped token, without its secret.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Token {
    /// The token's name.
    pub name: String,
    /// What it allows.
    pub scope: TokenScope,
    /// When it was created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<String>", extend("format" = "date-time")))]
    pub created_at: Option<Timestamp>,
    /// When it expires or expired, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<String>", extend("format" = "date-time")))]
    pub expires_at: Option<Timestamp>,
    /// Why it is refused: it has expired, or its record cannot be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A new scoped token.
#[derive(Clone, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CreatedToken {
    /// What to send as the bearer token. It is not kept, so it cannot be shown again.
    pub token: String,
    /// The token as it is listed.
    #[serde(flatten)]
    pub listed: Token,
}

/// Leaves out the secret.
impl std::fmt::Debug for CreatedToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CreatedToken").field("listed", &self.listed).finish_non_exhaustive()
    }
}

/// Every stored token, in order of name.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct TokenList {
    pub tokens: Vec<Token>,
}
