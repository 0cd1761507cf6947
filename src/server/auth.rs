//! Bearer tokens and origins, and which routes need the API token.

use http::{HeaderMap, HeaderValue, Method, Uri, header};
use lf_api::mcp::MCP_PATH;
use lf_base::Secret;

/// The one route under `/v1` that takes a ticket in place of the API token.
pub const REDEEM_PATH: &str = "/v1/tickets/redeem";

pub fn needs_api_token(method: &Method, path: &str) -> bool {
    (path.starts_with("/v1/") || matches!(path, "/v1" | "/metrics" | MCP_PATH))
        && (method, path) != (&Method::POST, REDEEM_PATH)
}

/// Whether a browser has sent the request for a page that is not served from its own machine.
pub fn has_foreign_origin(headers: &HeaderMap) -> bool {
    let is_local = |origin: &HeaderValue| {
        let origin = Uri::try_from(origin.as_bytes()).unwrap_or_default();
        matches!(origin.scheme_str(), Some("http" | "https"))
            && matches!(origin.host(), Some("localhost" | "127.0.0.1" | "[::1]"))
    };
    !headers.get_all(header::ORIGIN).iter().all(is_local)
}

pub fn has_bearer(headers: &HeaderMap, token: &Secret) -> bool {
    headers.get(header::AUTHORIZATION).is_some_and(|value| is_bearer(value.as_bytes(), token))
}

/// Whether the value of an `Authorization` header offers `token`.
pub fn is_bearer(authorization: &[u8], token: &Secret) -> bool {
    offered_in(authorization).is_some_and(|offered| token.matches(offered))
}

pub fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    offered_in(headers.get(header::AUTHORIZATION)?.as_bytes())
}

/// The token in the value of an `Authorization` header.
pub fn offered_in(authorization: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = authorization.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token.trim_ascii())
}
