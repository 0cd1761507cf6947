//! The loopback address that a provider sends the browser back to.

use std::cell::Cell;
use std::convert::Infallible;
use std::net::Ipv4Addr;

use anyhow::Context;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use lf_api::connections::{Connection, WRONG_STATE};
use lf_client::Error;
use lf_http::listen;
use tokio::net::{TcpListener, TcpStream};

use crate::cli::ui;

const PATH: &str = "/callback";
/// Browsers open connections ahead of need and leave them idle, so several are served at once.
const MAX_CONNECTIONS: usize = 64;

type Outcome = Result<Connection, Error>;

pub struct Listener(TcpListener);

impl Listener {
    pub fn bind(port: u16) -> anyhow::Result<Self> {
        listen((Ipv4Addr::LOCALHOST, port).into()).map(Self).with_context(|| {
            format!("cannot wait for the redirect on port {port} (`--port` chooses another)")
        })
    }

    pub fn uri(&self) -> anyhow::Result<String> {
        Ok(format!("http://{}{PATH}", self.0.local_addr()?))
    }

    /// Returns once a request has ended the sign-in, and the browser has been shown the outcome.
    pub async fn serve(
        &self,
        finish: &impl AsyncFn(&str) -> Outcome,
    ) -> anyhow::Result<Connection> {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.0.accept(), if connections.len() < MAX_CONNECTIONS => {
                    let (stream, _) = accepted.context("cannot take the redirect")?;
                    connections.push(serve_browser(stream, finish));
                }
                Some(ended) = connections.next() => if let Some(outcome) = ended {
                    return Ok(outcome?);
                }
            }
        }
    }
}

async fn serve_browser(
    stream: TcpStream,
    finish: &impl AsyncFn(&str) -> Outcome,
) -> Option<Outcome> {
    let ended = Cell::new(None);
    let answer = async |request: Request<Incoming>| {
        let is_redirect = request.method() == Method::GET && request.uri().path() == PATH;
        let Some(query) = request.uri().query().filter(|_| is_redirect) else {
            return Ok(page(StatusCode::NOT_FOUND, "lf is waiting for a sign-in.".into()));
        };
        let outcome = finish(query).await;
        let response = match &outcome {
            Ok(_) => page(StatusCode::OK, "Signed in. You can close this page.".into()),
            Err(error) => page(StatusCode::BAD_REQUEST, format!("Not signed in: {error}")),
        };
        match outcome {
            // A 404 is for a repeat of the request that is ending the sign-in.
            Err(error)
                if is_wrong_state(&error)
                    || matches!(error, Error::Refused { status: 404, .. }) =>
            {
                ui::warn(format_args!("ignored a request: {error}"));
            }
            outcome => ended.set(Some(outcome)),
        }
        Ok::<_, Infallible>(response)
    };
    let mut server = http1::Builder::new();
    // With `half_close`, a browser that leaves does not cancel the exchange of its code.
    server.timer(TokioTimer::new()).keep_alive(false).half_close(true);
    let _ = server.serve_connection(TokioIo::new(stream), service_fn(&answer)).await;
    ended.take()
}

/// Whether the host refused a redirect because it belongs to some other sign-in.
pub fn is_wrong_state(error: &Error) -> bool {
    matches!(error, Error::Refused { refusal, .. } if refusal.error == WRONG_STATE)
}

/// The page is plain text, since it may quote the provider.
fn page(status: StatusCode, text: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(text + "\n"));
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
