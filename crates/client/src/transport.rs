//! Sends requests to a host and decodes its answers.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method};
use http_body_util::Full;
use lf_api::calls::PREFER_FILL;
use lf_http::{Download, Endpoint, ExchangeError, Reply, SendError};
use lf_protocol::{Answer, CallError};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

type Request = http::Request<Full<Bytes>>;

/// A connection pool to one host. Each `route` is below the address's own path, and is escaped.
#[derive(Clone)]
pub struct Transport(pub Arc<Endpoint>);

impl Transport {
    pub fn request(&self, method: Method, route: &str, body: Bytes) -> Result<Request> {
        let base = self.0.address().path.path().trim_end_matches('/');
        let uri = format!("{base}{route}").parse().map_err(Error::setup)?;
        Ok(self.0.request(method, uri, body))
    }

    /// Sends a request that has no body.
    pub async fn send<T: DeserializeOwned>(&self, method: Method, route: &str) -> Result<T> {
        decode(&self.fetch(self.request(method, route, Bytes::new())?).await?)
    }

    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        self.send_json(Method::POST, route, body).await
    }

    pub async fn send_json<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        decode(&self.fetch(self.request(method, route, encode(body)?)?).await?)
    }

    /// Calls a module's method through the gateway at `route`.
    pub async fn call<R: DeserializeOwned>(
        &self,
        route: &str,
        method: &str,
        params: &(impl Serialize + ?Sized),
    ) -> Result<R> {
        let params = serde_json::value::to_raw_value(params).map_err(Error::json)?;
        let envelope = lf_protocol::Request::new(method, &params).to_vec();
        let mut request = self.request(Method::POST, route, envelope.into())?;
        let (header, fill) = PREFER_FILL;
        request.headers_mut().insert(header, HeaderValue::from_static(fill));
        let body = self.fetch(request).await?;
        let answer = Answer::parse(&body).map_err(Error::json)?;
        let retry_after =
            answer.retry_after.and_then(|secs| Duration::try_from_secs_f64(secs).ok());
        match answer.outcome {
            Ok(result) => decode(result.get().as_bytes()),
            Err(error) => Err(CallError { retry_after, ..decode(error.get().as_bytes())? }.into()),
        }
    }

    /// Returns the body of a 2xx answer. Any other status is an error.
    pub async fn fetch(&self, request: Request) -> Result<Bytes> {
        let reply = self.exchange(request).await?;
        if reply.status.is_success() { Ok(reply.body) } else { Err(Error::refused(&reply)) }
    }

    pub async fn exchange(&self, request: Request) -> Result<Reply> {
        // The host may have closed a pooled connection while the program blocked its runtime. This
        // lets the runtime poll, so that the pool sees the close before anything is written.
        tokio::task::yield_now().await;
        self.0.send(|| request.clone(), usize::MAX).await.map_err(|error| self.failed(error))
    }

    pub fn failed(&self, error: SendError) -> Error {
        match error {
            SendError::Connect(error) => self.unreachable(error),
            SendError::Exchange(error @ ExchangeError::Unsent { .. }) => {
                self.unreachable(std::io::Error::other(error))
            }
            SendError::Exchange(error) => Error::Lost(error.to_string()),
        }
    }

    /// Returns the answer's head, and leaves its body to be streamed.
    pub async fn download(&self, request: Request) -> Result<Download> {
        let connection = self.0.connect().await.map_err(|error| self.unreachable(error))?;
        connection.download(request).await.map_err(Error::Cut)
    }

    fn unreachable(&self, source: std::io::Error) -> Error {
        Error::Unreachable { address: self.0.address().to_string(), source }
    }
}

/// Shows only the address, and never the token.
impl fmt::Debug for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.0.address(), formatter)
    }
}

pub fn encode(body: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(body).map(Bytes::from).map_err(Error::json)
}

pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
        .map_err(Error::json)
}

pub fn with_query(route: &str, query: &impl Serialize) -> Result<String> {
    Ok(format!("{route}?{}", serde_urlencoded::to_string(query).map_err(Error::setup)?))
}

pub fn module_route(name: &str) -> String {
    format!("/v1/modules/{}", segment(name))
}

/// Escapes `name`, so that it stays within one segment of a route.
pub fn segment(name: &str) -> impl Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
    utf8_percent_encode(name, ESCAPED)
}
