//! What stands between a scoped token and a route's handler.
//!
//! Scoped tokens have a router of their own, in which a route has its handler only if the table
//! gives the route a [`Rule`]. So a new route is refused to them until someone has thought about it.

use axum::body::to_bytes;
use axum::extract::{FromRequestParts, Request};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use http::request::Parts;
use http::{Method, StatusCode};
use lf_api::error::ErrorBody;

use super::access::Access;
use super::extract::{AppState, Param};
use super::response::ApiError;

/// Why a scoped token may use a route. A read-only token is refused all but GET, unless the rule
/// says otherwise.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// The token must name the listen in the path.
    Listen,
    /// The handler takes an [`Access`], and checks all that the request names.
    Checked,
    /// As `Checked`, for a POST that may only read. The handler refuses any writes itself.
    CheckedRead,
}

/// What serves a route to scoped tokens. `label` names the route in a refusal.
pub fn guard(
    handler: MethodRouter<AppState>,
    method: MethodFilter,
    rule: Option<Rule>,
    label: String,
) -> MethodRouter<AppState> {
    let Some(rule) = rule else {
        let why = format!("cannot use {label}, which needs the API token");
        return on(method, async move |access: Access| {
            access.check(|token| Err(token.refuse(why)))
        });
    };
    handler.route_layer(from_fn(move |request: Request, next: Next| {
        let label = label.clone();
        async move {
            let (mut head, body) = request.into_parts();
            rule.check(&mut head, &label).await?;
            Ok::<_, ApiError>(next.run(Request::from_parts(head, body)).await)
        }
    }))
}

impl Rule {
    async fn check(self, head: &mut Parts, label: &str) -> Result<(), ApiError> {
        let Ok(access) = Access::from_request_parts(head, &()).await;
        if self == Self::Listen {
            let Param(listen) = Param::from_request_parts(head, &()).await?;
            access.check(|token| token.check_listen(&listen))?;
        }
        if self != Self::CheckedRead && !matches!(head.method, Method::GET | Method::HEAD) {
            access.check(|token| token.check_write(format_args!("use {label}")))?;
        }
        Ok(())
    }
}

/// The hint of a 404 lists what does exist, most of which is not the token's to know.
pub async fn without_hints(response: Response) -> Response {
    if response.status() != StatusCode::NOT_FOUND {
        return response;
    }
    let (head, body) = response.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
    match serde_json::from_slice::<ErrorBody>(&bytes) {
        Ok(body) => ApiError { status: head.status, body }.without_hints().into_response(),
        // `/mcp` answers an unknown method with an error of JSON-RPC, which has no hint.
        Err(_) => Response::from_parts(head, bytes.into()),
    }
}
