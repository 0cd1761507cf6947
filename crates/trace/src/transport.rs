//! Sends the OTLP exporter's requests through `lf_http`, so that `lf`'s proxies and roots apply.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, Request, Response};
use lf_base::display_duration;
use lf_http::{Endpoint, Reply};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use parking_lot::Mutex;
use prost::Message;
use tokio::time::timeout;

use crate::settings::Settings;

const MAX_ANSWER_SIZE: usize = 1 << 20;

/// What came of the last request. The exporter's own errors leave this out.
#[derive(Default)]
pub struct Attempt {
    /// Why it failed. It never quotes the receiver, which might repeat a header.
    pub problem: String,
    /// How many spans the receiver refused, of a batch that it took.
    pub rejected: usize,
}

pub struct Transport {
    endpoint: Endpoint,
    headers: HeaderMap,
    timeout: Duration,
    pub last: Arc<Mutex<Attempt>>,
}

impl Transport {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let endpoint = Endpoint::new(settings.endpoint.clone(), settings.certificate.as_deref())?;
        Ok(Self {
            endpoint,
            headers: settings.headers.clone(),
            timeout: settings.timeout,
            last: Arc::default(),
        })
    }

    async fn send(&self, request: Request<Bytes>) -> anyhow::Result<Reply> {
        let mut post = self.endpoint.post(request.body().clone());
        // The exporter's other headers come from the process's variables, and ignore `.env`.
        let own = |name| Some((request.headers().get(&name)?.clone(), name));
        let own = [CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT].into_iter().filter_map(own);
        post.headers_mut().extend(HeaderMap::from_iter(own.map(|(value, name)| (name, value))));
        post.headers_mut().extend(self.headers.clone());
        let sent =
            timeout(self.timeout, self.endpoint.send(|| post.clone(), MAX_ANSWER_SIZE)).await;
        let late =
            |_| anyhow!("the receiver did not answer within {}", display_duration(self.timeout));
        sent.map_err(late)?.context("cannot reach the receiver")
    }
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let failed = |error: &anyhow::Error| self.last.lock().problem = format!("{error:#}");
        let Reply { status, headers, body } = self.send(request).await.inspect_err(failed)?;
        let partial = ExportTraceServiceResponse::decode(&*body)
            .ok()
            .and_then(|answer| answer.partial_success);
        *self.last.lock() = Attempt {
            problem: format!("the receiver answered {status}"),
            rejected: partial
                .and_then(|partial| partial.rejected_spans.try_into().ok())
                .unwrap_or(0),
        };
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoint.address().fmt(f)
    }
}
