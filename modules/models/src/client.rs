//! One request to the provider. It follows no redirect and uses no proxy, so the key reaches the
//! configured server and no other.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use lf_http::{ExchangeError, SendError};
use lf_kit::{Error, Result};

const MAX_ANSWER_MIB: usize = 8;
/// A handler outlives its caller, so only this ends a request to a silent server.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub(crate) struct Client(lf_http::Client);

impl Client {
    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Bytes>> {
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let failed = |why: String| Error::failed(format!("no answer from {server}: {why}"));
        let reply =
            tokio::time::timeout(REQUEST_TIMEOUT, self.0.send(request, MAX_ANSWER_MIB << 20))
                .await
                .map_err(|_| failed(format!("it took over {} s", REQUEST_TIMEOUT.as_secs())))?
                .map_err(|error| match error {
                    SendError::Exchange(ExchangeError::TooLarge(_)) => {
                        let problem =
                            format!("the answer from {server} is over {MAX_ANSWER_MIB} MiB");
                        Error::failed(problem).retryable(false)
                    }
                    error => failed(error.to_string()),
                })?;
        let mut response = Response::new(reply.body);
        *response.status_mut() = reply.status;
        *response.headers_mut() = reply.headers;
        Ok(response)
    }
}
