//! Files in and out: an upload, the bytes behind a ref, and those behind a short-lived URL.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::post;
use futures_util::TryStreamExt;
use http::{HeaderValue, Method, StatusCode, header};
use lf_call::files::ANY_TYPE;
use lf_features::records;
use lf_features::records::{OpenError, Opened};
use lf_http::FetchError;
use lf_protocol::methods::FileRef;
use lf_protocol::slots::base_name;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::body;
use super::refusal::Refused;
use super::routes::{Table, query};
use crate::host::Host;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Upload {
    name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Open {
    r#ref: FileRef,
    module: Option<String>,
    using: Option<String>,
}

pub fn routes() -> Table {
    vec![("/v1/files", post(upload)), ("/v1/files/open", post(open))]
}

async fn upload(host: State<Arc<Host>>, request: Request) -> Result<Json<FileRef>, Refused> {
    let (head, bytes) = request.into_parts();
    let Upload { name } = query(&head.uri)?;
    let content_type = head.headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let bytes = body::read(bytes, host.project.max_body_size).await?;
    Ok(Json(host.services.files.put(&name, content_type.unwrap_or(ANY_TYPE), bytes).await?))
}

async fn open(host: State<Arc<Host>>, request: Body) -> Result<Response, Refused> {
    let Open { r#ref, module, using } = body::json(request, host.project.max_body_size).await?;
    let (module, using) = (module.as_deref(), using.as_deref());
    Ok(download(
        records::open(
            &host.services.calls,
            &host.services.files,
            &host.services.supervisor,
            r#ref,
            module,
            using,
        )
        .await?,
    ))
}

/// Anyone may ask, so why a file cannot be had goes only to the log.
pub async fn blob(host: &Host, method: &Method, token: &str) -> Result<Response, Refused> {
    if !matches!(*method, Method::GET | Method::HEAD) {
        return Err(Refused::wrong_method());
    }
    let opened = async {
        let file = host.services.files.redeem(token).await?.ok_or(OpenError::NotStored)?;
        records::open(
            &host.services.calls,
            &host.services.files,
            &host.services.supervisor,
            file,
            None,
            None,
        )
        .await
    };
    opened.await.map(download).map_err(|error| match error {
        OpenError::NotStored => Refused::not_found("there is no such file, or its URL has expired"),
        error => {
            tracing::warn!("cannot serve a file's URL: {error}");
            let message = "the file cannot be opened; the host's log says why";
            Refused::new(StatusCode::BAD_GATEWAY, "fetch_failed", message)
        }
    })
}

/// The bytes are anyone's, so a browser must neither show them nor guess at them.
fn download(Opened { name, content_type, length, bytes }: Opened) -> Response {
    // The error closes the connection, which tells the reader nothing of its cause.
    let bytes = bytes.inspect_err(|error| tracing::warn!("a file was cut short: {error}"));
    let mut response = Response::new(Body::from_stream(bytes));
    let text_or = |text: Option<String>, default| {
        text.and_then(|it| it.try_into().ok()).unwrap_or(HeaderValue::from_static(default))
    };
    response.headers_mut().extend([
        (header::CONTENT_TYPE, text_or(content_type, ANY_TYPE)),
        (header::CONTENT_DISPOSITION, text_or(name.as_deref().map(attachment), "attachment")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("default-src 'none'; sandbox")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response.headers_mut().extend(length.map(|length| (header::CONTENT_LENGTH, length.into())));
    response
}

/// RFC 6266: the name in full, after a plain one for clients that read no other.
fn attachment(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    let name = base_name(name);
    let plain = name.replace(|it: char| !it.is_ascii_alphanumeric() && !" .-".contains(it), "_");
    let full = utf8_percent_encode(name, ESCAPED);
    format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{full}")
}

impl From<OpenError> for Refused {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Empty => Self::bad_request(error),
            OpenError::NotStored | OpenError::NoOwner(_) => Self::not_found(error),
            OpenError::Fetch(FetchError::BadUrl(_) | FetchError::Forbidden(..)) => {
                Self::new(StatusCode::FORBIDDEN, "url_refused", error)
            }
            OpenError::Fetch(_) => Self::new(StatusCode::BAD_GATEWAY, "fetch_failed", error),
            OpenError::Call(cause) => cause.into(),
        }
    }
}
