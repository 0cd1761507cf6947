//! The dashboard's files, the tickets by which a link signs a browser in, and its requests' nonces.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderName, header};
use lf_api::control::{IssuedNonce, IssuedTicket, RedeemedTicket, TicketRequest};
use lf_base::Secret;

use crate::host::{Nonces, Tickets};
use crate::server::auth::bearer;
use crate::server::extract::{JsonBody, Param, Part};
use crate::server::response::{ApiError, Reply};

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/dashboard.rs"));
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const MAX_TICKET_REQUEST: usize = 1024;
const TICKET_LIFETIME: Duration = Duration::from_secs(600);

pub async fn index() -> Result<Response, ApiError> {
    asset(Param("index.html".into())).await
}

pub async fn asset(Param(name): Param) -> Result<Response, ApiError> {
    let (_, text) = FILES.iter().find(|(path, _)| *path == name).ok_or_else(ApiError::no_route)?;
    let media_type =
        format!("{}; charset=utf-8", mime_guess::from_path(name).first_or_text_plain());
    let headers = [
        (header::CONTENT_TYPE, &*media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, *text).into_response())
}

pub async fn issue_ticket(
    tickets: Part<Tickets>,
    JsonBody(TicketRequest { once }): JsonBody<TicketRequest, MAX_TICKET_REQUEST>,
) -> Reply<IssuedTicket> {
    let ticket = tickets.issue(TICKET_LIFETIME, once).expose().into();
    Ok(Json(IssuedTicket { ticket, expires_in_seconds: TICKET_LIFETIME.as_secs() }))
}

pub async fn redeem_ticket(
    tickets: Part<Tickets>,
    api_token: State<Secret>,
    headers: HeaderMap,
) -> Result<([(HeaderName, &'static str); 1], Json<RedeemedTicket>), ApiError> {
    if !bearer(&headers).is_some_and(|ticket| tickets.redeem(ticket)) {
        let advice = "this link has expired or been used; run `lf dashboard` for another";
        return Err(ApiError::unauthorized(advice));
    }
    let token = api_token.expose().into();
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(RedeemedTicket { token })))
}

pub async fn issue_nonce(nonces: Part<Nonces>) -> Json<IssuedNonce> {
    Json(IssuedNonce { nonce: nonces.issue().expose().into() })
}
