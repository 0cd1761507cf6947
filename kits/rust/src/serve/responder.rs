//! Answers one HTTP request, and makes the refusals that have no envelope.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ALLOW, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Either, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use lf_base::Secret;
use lf_protocol::{TEAM_HEADER, code};

use crate::Service;
use crate::offers::{FileBody, OFFERS_PATH};

/// Room for the base64 of a 128 MiB file.
const MAX_BODY_MIB: usize = 172;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const TEAM: HeaderName = HeaderName::from_static(TEAM_HEADER);

type Response = http::Response<Either<Full<Bytes>, FileBody>>;

pub(super) struct Responder {
    pub service: Service,
    pub token: Option<Secret>,
}

impl Responder {
    pub async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response, Infallible> {
        let path = request.uri().path();
        if request.method() == Method::GET && path.starts_with(OFFERS_PATH) {
            let offer = self.service.offers().take(path);
            return Ok(offer.map_or_else(|| Refusal::NoOffer.response(), file));
        }
        Ok(self.answer(request).await.map_or_else(Refusal::response, json))
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Vec<u8>, Refusal> {
        let (head, body) = request.into_parts();
        if !self.is_authorized(&head.headers) {
            return Err(Refusal::Unauthorized);
        }
        if head.method != Method::POST {
            return Err(Refusal::NotPost);
        }
        let body = read(body).await?;
        let team = head.headers.get(TEAM).and_then(|team| team.to_str().ok());
        self.service.answer(&body, team).await.map_err(|why| Refusal::Malformed(why.to_string()))
    }

    fn is_authorized(&self, headers: &HeaderMap) -> bool {
        let Some(token) = &self.token else { return true };
        bearer(headers).is_some_and(|given| token.matches(given))
    }
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    const SCHEME: &[u8] = b"Bearer ";
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then_some(token)
}

async fn read(body: Incoming) -> Result<Bytes, Refusal> {
    let limit = MAX_BODY_MIB << 20;
    if body.size_hint().lower() > limit as u64 {
        return Err(Refusal::TooLarge);
    }
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Refusal::TooLarge),
        Ok(Err(error)) => Err(Refusal::Malformed(error.to_string())),
        Err(_) => Err(Refusal::TooSlow),
    }
}

enum Refusal {
    Unauthorized,
    NotPost,
    NoOffer,
    TooLarge,
    TooSlow,
    Malformed(String),
}

impl Refusal {
    fn response(self) -> Response {
        match self {
            Self::Unauthorized => {
                let message = "send the module's token as a bearer";
                let mut response = refuse(StatusCode::UNAUTHORIZED, code::UNAUTHORIZED, message);
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                response
            }
            Self::NotPost => {
                let message = "send a request envelope with POST";
                let mut response =
                    refuse(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message);
                response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
                response
            }
            Self::NoOffer => {
                let message = "no file is on offer here; call resolveFileRef again";
                refuse(StatusCode::NOT_FOUND, "not_found", message)
            }
            Self::TooLarge => {
                let message = format!("a request holds at most {MAX_BODY_MIB} MiB");
                refuse(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", &message)
            }
            Self::TooSlow => {
                let message = format!("the body did not arrive within {BODY_TIMEOUT:?}");
                refuse(StatusCode::REQUEST_TIMEOUT, code::TIMEOUT, &message)
            }
            Self::Malformed(why) => refuse(StatusCode::BAD_REQUEST, code::BAD_REQUEST, &why),
        }
    }
}

fn refuse(status: StatusCode, error: &str, message: &str) -> Response {
    let body = serde_json::json!({ "error": error, "message": message });
    let mut response = json(body.to_string().into_bytes());
    *response.status_mut() = status;
    response
}

fn file((size, body): (u64, FileBody)) -> Response {
    let mut response = Response::new(Either::Right(body));
    response.headers_mut().insert(CONTENT_LENGTH, size.into());
    response
}

fn json(body: Vec<u8>) -> Response {
    let mut response = Response::new(Either::Left(Full::from(body)));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
