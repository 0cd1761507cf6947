//! HTTP/1.1 to one address, over a Unix socket, TCP or TLS, on pooled connections.
//!
//! Nothing here uses a proxy or sends a request twice, and only [`fetch`] follows a redirect.
//! Connecting and exchanging are separate steps, so that a caller always knows whether its request
//! may have left.

mod auth;
mod body;
mod connect;
mod connection;
mod fetch;
mod google;
mod listen;
mod pool;
mod reach;
pub mod tls;

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
pub use auth::{Auth, AuthHeader, Outgoing, OutgoingToken};
pub use body::{Collector, TooLarge};
use bytes::Bytes;
use connect::Connector;
pub use connection::{Connection, Download, ExchangeError};
pub use fetch::{FetchError, fetch};
use google::GoogleIdentity;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use http_body_util::Full;
use lf_base::{Mask, Secret};
use lf_protocol::{Address, Origin};
pub use listen::{listen, reachable};
use pool::Pool;

/// One server, the headers that every request to it carries, and the idle connections to it.
pub struct Endpoint {
    address: Address,
    connector: Connector,
    headers: HeaderMap,
    /// The one header whose value changes, and where that comes from.
    identity: Option<(HeaderName, Box<GoogleIdentity>)>,
    pool: Arc<Pool>,
}

/// A whole HTTP response.
#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Endpoint {
    /// `ca` names PEM roots to trust beside the system's.
    pub fn new(address: Address, ca: Option<&Path>) -> anyhow::Result<Self> {
        let host = host_header(&address.origin).try_into()?;
        let json = HeaderValue::from_static("application/json");
        let headers = HeaderMap::from_iter([(HOST, host), (CONTENT_TYPE, json)]);
        let connector = Connector::new(&address.origin, ca)?;
        Ok(Self { address, connector, headers, identity: None, pool: Arc::default() })
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Signs every request, or refuses if others could read the secret on its way.
    pub fn with_auth(self, auth: &Auth) -> anyhow::Result<Self> {
        self.ensure_confidential()?;
        Ok(match &auth.header {
            AuthHeader::Bearer => self.with_header(AUTHORIZATION, bearer(&auth.secret)?),
            AuthHeader::Named(name) => {
                self.with_header(name.clone(), sensitive(auth.secret.expose())?)
            }
        })
    }

    /// Adds the credential that the install's `outgoing_*` fields ask for, if they ask for one.
    pub fn with_outgoing(self, outgoing: Option<Outgoing>) -> anyhow::Result<Self> {
        let Some(Outgoing { header, token }) = outgoing else {
            return Ok(self);
        };
        self.ensure_confidential()?;
        Ok(match token {
            OutgoingToken::Fixed(secret) => self.with_header(header, bearer(&secret)?),
            OutgoingToken::GoogleIdentity { audience } => {
                Self { identity: Some((header, GoogleIdentity::new(&audience)?.into())), ..self }
            }
        })
    }

    /// Teaches `mask` the tokens that this endpoint mints, now and from now on.
    pub fn hide_tokens_in(&self, mask: &Mask) {
        if let Some((_, identity)) = &self.identity {
            identity.hide_in(mask);
        }
    }

    fn ensure_confidential(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.address.is_confidential(),
            "a secret cannot go to {} in plain HTTP; use https://",
            self.address
        );
        Ok(())
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// An idle connection or a new one. Waits for as long as the server's backlog is full.
    ///
    /// An identity token is minted first, so that a failure to get one is a request not sent.
    pub async fn connect(&self) -> io::Result<Connection> {
        if let Some((_, identity)) = &self.identity {
            Box::pin(identity.renew()).await?;
        }
        self.open().await
    }

    async fn open(&self) -> io::Result<Connection> {
        match self.pool.take() {
            Some(connection) => Ok(connection),
            // Boxed: a TLS handshake's state would otherwise be part of every call's future.
            None => {
                Box::pin(async { Connection::new(self.connector.connect().await?).await }).await
            }
        }
    }

    /// A POST of `body` to the address itself.
    pub fn post(&self, body: Bytes) -> http::Request<Full<Bytes>> {
        self.request(Method::POST, self.address.path.clone().into(), body)
    }

    pub fn request(&self, method: Method, path: Uri, body: Bytes) -> http::Request<Full<Bytes>> {
        let mut request = http::Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = path;
        *request.headers_mut() = self.headers.clone();
        if let Some((name, identity)) = &self.identity {
            request.headers_mut().extend(identity.header().map(|value| (name.clone(), value)));
        }
        request
    }

    /// Sends `request` and reads a response of up to `limit` bytes. Cancelling it closes the
    /// connection.
    pub async fn exchange(
        &self,
        mut connection: Connection,
        request: http::Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Reply, ExchangeError> {
        let reply = connection.exchange(request, limit).await?;
        self.pool.put(connection);
        Ok(reply)
    }

    /// Closes the idle connections, which would keep some servers from stopping.
    pub fn disconnect(&self) {
        self.pool.clear();
    }
}

fn host_header(origin: &Origin) -> &str {
    match origin {
        Origin::Unix(_) => "localhost",
        Origin::Http(authority) | Origin::Https(authority) => authority.as_str(),
    }
}

fn bearer(token: &Secret) -> anyhow::Result<HeaderValue> {
    sensitive(&format!("Bearer {}", token.expose()))
}

fn sensitive(text: &str) -> anyhow::Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text).context("the secret holds a control character")?;
    value.set_sensitive(true);
    Ok(value)
}
