//! Stores, lists and deletes files, and serves the bytes behind a ref or a short-lived URL.

use std::time::Duration;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::response::Response;
use futures_util::TryStreamExt;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use lf_api::control::Empty;
use lf_api::files::{DeleteRequest, FileQuery, MAX_LISTED, OpenRequest, UploadQuery};
use lf_call::files::{ANY_TYPE, FileStore, Upload, UploadError, object_uri};
use lf_call::modules::Supervisor;
use lf_call::path::CallPath;
use lf_call::scope::ScopedToken;
use lf_features::records::{self, OpenError, Opened};
use lf_protocol::methods::FileRef;
use lf_protocol::slots::{FilePage, base_name};
use lf_protocol::{CallError, code};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::timeout;

use crate::host::Host;
use crate::server::access::Access;
use crate::server::extract::{JsonBody, Part, Query};
use crate::server::response::{ApiError, Reply};

/// An upload may be fed by a slow program, so it has no least speed, only a longest pause.
const UPLOAD_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_PAGE_SIZE: u32 = 1000;

pub async fn upload(
    files: Part<FileStore>,
    access: Access,
    Query(query): Query<UploadQuery>,
    headers: HeaderMap,
    body: Body,
) -> Reply<FileRef> {
    access.check(ScopedToken::check_any_module)?;
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let mut upload = files.upload().await?;
    let storing = async {
        let file =
            receive(&mut upload, &query.name, content_type.unwrap_or(ANY_TYPE), body).await?;
        if let Some(token) = access.token() {
            let assigned = files.owners.assign(token, std::slice::from_ref(&file)).await;
            assigned.map_err(|error| ApiError::store_failed(error.message))?;
        }
        Ok(file)
    };
    let stored = storing.await;
    match stored {
        Ok(_) => upload.delivered(),
        Err(_) => upload.discard().await,
    }
    stored.map(Json)
}

async fn receive(
    upload: &mut Upload,
    name: &str,
    content_type: &str,
    body: Body,
) -> Result<FileRef, ApiError> {
    let refusal = |error: UploadError| match error {
        UploadError::Slot(cause) => ApiError::from(cause),
        too_large => ApiError::too_large(too_large),
    };
    let stalled = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the upload stalled");
    upload.begin(name, content_type, body.size_hint().lower()).await.map_err(refusal)?;
    let mut chunks = body.into_data_stream();
    loop {
        let chunk = timeout(UPLOAD_IDLE_TIMEOUT, chunks.try_next()).await.map_err(stalled)?;
        let Some(chunk) = chunk.map_err(ApiError::bad_request)? else { break };
        upload.write(&chunk).await.map_err(refusal)?;
    }
    upload.finish().await.map_err(refusal)?.pop().ok_or_else(|| ApiError::internal("no ref"))
}

pub async fn list(files: Part<FileStore>, Query(query): Query<FileQuery>) -> Reply<FilePage> {
    let limit = query.limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_LISTED);
    Ok(Json(files.list(query.after, limit).await.map_err(|error| failed("list", error))?))
}

pub async fn delete(
    files: Part<FileStore>,
    access: Access,
    JsonBody(request): JsonBody<DeleteRequest>,
) -> Reply<Empty> {
    if let Some(token) = access.token() {
        files.owners.check(token, &request.r#ref).await?;
    }
    let Some(uri) = object_uri(&request.r#ref) else {
        return Err(ApiError::bad_request(
            "the ref is not a stored file's, so lf cannot delete it",
        ));
    };
    match files.delete(uri).await.map_err(|error| failed("delete", error))? {
        true => Ok(Json(Empty {})),
        false => Err(OpenError::NotStored.into()),
    }
}

/// The failure of the slot's optional method `files.<verb>`.
fn failed(verb: &str, error: CallError) -> ApiError {
    if error.code == code::BAD_REQUEST {
        return ApiError::bad_request(error.message);
    }
    if error.code != code::METHOD_NOT_IMPLEMENTED {
        return error.into();
    }
    let message = format!(
        "cannot {verb} files: the module in the files slot has no `files.{verb}`; upgrade that module"
    );
    ApiError::new(StatusCode::NOT_IMPLEMENTED, &error.code, message)
}

pub async fn open(
    calls: Part<CallPath>,
    files: Part<FileStore>,
    supervisor: Part<Supervisor>,
    access: Access,
    JsonBody(OpenRequest { r#ref, module, mut using }): JsonBody<OpenRequest>,
) -> Result<Response, ApiError> {
    if let Some(token) = access.token() {
        let authorizer = &calls.pipeline.authorizer;
        using = authorizer.file(token, &r#ref, module.as_deref(), using.as_deref()).await?;
    }
    let (module, using) = (module.as_deref(), using.as_deref());
    Ok(download(records::open(&calls, &files, &supervisor, r#ref, module, using).await?))
}

/// Serves a short-lived URL. The route is public, so the cause of a failure goes only to the log.
pub async fn blob(host: &Host, method: &Method, token: &str) -> Result<Response, ApiError> {
    if !matches!(*method, Method::GET | Method::HEAD) {
        return Err(ApiError::wrong_method());
    }
    let (services, files) = (&host.services, &host.services.files);
    let opened = async {
        let (file, using) = files.redeem(token).await?.ok_or(OpenError::NotStored)?;
        records::open(&services.calls, files, &services.supervisor, file, None, using.as_deref())
            .await
    };
    opened.await.map(download).map_err(|error| {
        if matches!(error, OpenError::NotStored) {
            return ApiError::not_found("there is no such file, or its URL has expired");
        }
        tracing::warn!("cannot serve a file's URL: {error}");
        let message = "the file cannot be opened; the host's log says why";
        ApiError::new(StatusCode::BAD_GATEWAY, "fetch_failed", message)
    })
}

/// The bytes are untrusted, so a browser must neither display them nor sniff their type.
fn download(Opened { name, content_type, length, bytes }: Opened) -> Response {
    // The error closes the connection, which does not tell the reader its cause.
    let bytes = bytes.inspect_err(|error| tracing::warn!("a file was cut short: {error}"));
    let mut response = Response::new(Body::from_stream(bytes));
    let text_or = |text: Option<String>, default| {
        text.and_then(|text| text.try_into().ok()).unwrap_or(HeaderValue::from_static(default))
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
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !" .-".contains(c), "_");
    let full = utf8_percent_encode(name, ESCAPED);
    format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{full}")
}
