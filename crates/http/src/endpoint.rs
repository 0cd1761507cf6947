//! Requests to one server.

use std::io;
use std::path::Path;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri};
use http_body_util::Full;
use lf_base::Mask;
use lf_protocol::Address;

use crate::auth::{Auth, AuthHeader, Outgoing, OutgoingToken, bearer, sensitive};
use crate::connect::{Connector, host_header};
use crate::connection::{Connection, ExchangeError, Reply};
use crate::google::GoogleIdentity;
use crate::pool::Pool;

/// One server, the headers that every request to it carries, and the idle connections to it.
pub struct Endpoint {
    address: Address,
    headers: HeaderMap,
    /// The header that carries a Google identity token, and the source of that token.
    identity: Option<(HeaderName, Box<GoogleIdentity>)>,
    pool: Pool,
}

/// Why [`Endpoint::send`] got no response.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// No connection could be made, so the server has not received the request.
    #[error(transparent)]
    Connect(io::Error),
    #[error(transparent)]
    Exchange(#[from] ExchangeError),
}

impl Endpoint {
    /// `ca` names PEM roots to trust beside the system's.
    pub fn new(address: Address, ca: Option<&Path>) -> anyhow::Result<Self> {
        let host = host_header(&address.origin).try_into()?;
        let json = HeaderValue::from_static("application/json");
        let headers = HeaderMap::from_iter([(HOST, host), (CONTENT_TYPE, json)]);
        let pool = Pool::new(Connector::new(&address.origin, ca)?);
        Ok(Self { address, headers, identity: None, pool })
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Adds `auth` to every request. Fails if others could read the secret in transit.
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

    /// Adds this endpoint's current identity token, and every later one, to `mask`.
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
    /// An identity token is minted first, so that failing to get one leaves the request unsent.
    pub async fn connect(&self) -> io::Result<Connection> {
        if let Some((_, identity)) = &self.identity {
            Box::pin(identity.renew()).await?;
        }
        self.pool.connect().await
    }

    /// A new connection that is not pooled. No identity token is minted for it.
    pub(crate) async fn connect_unpooled(&self) -> io::Result<Connection> {
        self.pool.open().await
    }

    /// A POST of `body` to the address itself.
    pub fn post(&self, body: Bytes) -> Request<Full<Bytes>> {
        self.request(Method::POST, self.address.path.clone().into(), body)
    }

    pub fn request(&self, method: Method, path: Uri, body: Bytes) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(body));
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
        connection: Connection,
        request: Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Reply, ExchangeError> {
        self.pool.exchange(connection, request, limit).await
    }

    /// Connects and [exchanges](Self::exchange). If a pooled connection closes before any byte is
    /// written, another is tried, so the server receives the request at most once.
    ///
    /// `request` is called after connecting, so that it can carry a newly minted identity token.
    pub async fn send(
        &self,
        request: impl Fn() -> Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Reply, SendError> {
        loop {
            let connection = self.connect().await.map_err(SendError::Connect)?;
            match self.exchange(connection, request(), limit).await {
                Err(ExchangeError::Unsent { reused: true }) => {}
                reply => return Ok(reply?),
            }
        }
    }

    /// Closes the idle connections, which would keep some servers from stopping.
    pub fn disconnect(&self) {
        self.pool.clear();
    }
}
