//! The dashboard's files, and the tickets by which a link signs a browser in.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::{HeaderMap, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::body;
use super::refusal::Refused;
use super::routes::{Segment, Table, bearer};
use crate::host::Host;

/// The one route under `/v1` that takes a ticket in place of the API token.
pub const REDEEM: &str = "/v1/tickets/redeem";

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/dashboard.rs"));
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const TICKET_LIFE: Duration = Duration::from_secs(600);

pub fn routes() -> Table {
    vec![
        ("/", get(async || file("index.html"))),
        ("/assets/{name}", get(async |Segment(name)| file(&name))),
        ("/v1/tickets", post(issue)),
        (REDEEM, post(redeem)),
    ]
}

fn file(name: &str) -> Result<Response, Refused> {
    let (_, text) = FILES.iter().find(|(it, _)| *it == name).ok_or_else(Refused::no_route)?;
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

async fn issue(host: State<Arc<Host>>, body: Body) -> Result<Json<Value>, Refused> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Terms {
        #[serde(default)]
        once: bool,
    }

    let Terms { once } = body::json(body, 1024).await?;
    let ticket = host.tickets.issue(TICKET_LIFE, once);
    Ok(Json(json!({ "ticket": ticket.expose(), "expiresInSeconds": TICKET_LIFE.as_secs() })))
}

async fn redeem(host: State<Arc<Host>>, headers: HeaderMap) -> Result<Response, Refused> {
    if !bearer(&headers).is_some_and(|ticket| host.tickets.redeem(ticket)) {
        return Err(Refused::unauthorized(
            "this link has expired or been used; run `lf dashboard` for another",
        ));
    }
    let answer = Json(json!({ "token": host.api_token.expose() }));
    Ok(([(header::CACHE_CONTROL, "no-store")], answer).into_response())
}
