//! The small bodies of the routes that operate a host: probes, dashboard tickets and nonces.

use serde::{Deserialize, Serialize};

/// The header of a request that must not run twice, however often it is sent.
pub const NONCE_HEADER: &str = "lf-nonce";

/// An answer that has nothing to report.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct Empty {}

/// The answer to a health or readiness probe that passed.
#[derive(Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct ProbePassed {
    pub ok: bool,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct TicketRequest {
    /// Whether the ticket can be redeemed only once, which is the default.
    #[serde(default = "yes")]
    pub once: bool,
}

fn yes() -> bool {
    true
}

/// A short-lived substitute for the API token, so that no link holds the token itself.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct IssuedTicket {
    pub ticket: String,
    pub expires_in_seconds: u64,
}

#[derive(Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct RedeemedTicket {
    /// The API token.
    pub token: String,
}

#[derive(Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct IssuedNonce {
    /// The value for one request's `lf-nonce` header.
    pub nonce: String,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct Cleared {
    /// How many throttles or pauses were ended.
    pub cleared: u64,
}
