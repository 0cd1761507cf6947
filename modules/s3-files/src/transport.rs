//! Sends `object_store`'s requests through `lf-http`, with its pools, proxies and TLS.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::{BodyExt, Full};
use lf_http::{Client, Reply, SendError};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use tokio::time::timeout;

/// Only `files.open` asks for more than a few MiB at once, and a host never calls it here.
const MAX_RESPONSE_BYTES: usize = 256 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub(crate) struct Transport(Client);

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let request = http::Request::from_parts(head, Full::new(body.collect().await?.to_bytes()));
        let reply = timeout(REQUEST_TIMEOUT, self.0.send(request, MAX_RESPONSE_BYTES)).await;
        // The kind tells `object_store` whether it may send the request again.
        let reply = reply.map_err(|late| HttpError::new(HttpErrorKind::Timeout, late))?;
        let Reply { status, headers, body } = reply.map_err(|error| match error {
            SendError::Connect(_) => HttpError::new(HttpErrorKind::Connect, error),
            SendError::Exchange(_) => HttpError::new(HttpErrorKind::Interrupted, error),
        })?;
        let body = HttpResponseBody::new(Full::new(body).map_err(|never| match never {}));
        let mut response = HttpResponse::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}
