//! Creates, lists and revokes scoped tokens.

use axum::Json;
use http::{HeaderName, header};
use lf_api::control::Empty;
use lf_api::tokens::{CreatedToken, TokenList, TokenRequest};
use lf_features::tokens::Tokens;

use crate::server::extract::{JsonBody, Param, Part};
use crate::server::response::{ApiError, Reply};

const MAX_BODY: usize = 128 << 10;

pub async fn create(
    tokens: Part<Tokens>,
    JsonBody(request): JsonBody<TokenRequest, MAX_BODY>,
) -> Result<([(HeaderName, &'static str); 1], Json<CreatedToken>), ApiError> {
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(tokens.create(request).await?)))
}

pub async fn list(tokens: Part<Tokens>) -> Reply<TokenList> {
    Ok(Json(TokenList { tokens: tokens.list().await? }))
}

pub async fn revoke(tokens: Part<Tokens>, name: Param) -> Reply<Empty> {
    tokens.revoke(&name.0).await?;
    Ok(Json(Empty {}))
}
