//! The typed client of a running host.

#![warn(missing_docs)]

mod actions;
mod awaits;
mod calls;
mod control;
mod credentials;
mod error;
mod files;
mod kv;
mod listens;
mod pages;
mod receipts;
mod records;
mod runs;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
pub use calls::Module;
pub use control::LogQuery;
pub use error::Error;
pub use files::FileReader;
use http::{Method, Request};
use http_body_util::Full;
pub use lf_api::actions::{ActionOutcome, ActionRequest, ActionStatus, ErrorClass};
pub use lf_api::awaits::{Await, AwaitRequest, AwaitState};
pub use lf_api::catalog::{
    Catalog, CatalogAction, CatalogField, CatalogPlugin, CatalogTrigger, CatalogType, Effects,
    Idempotency, TriggerKind,
};
pub use lf_api::connections::{Connection, Health, Source};
pub use lf_api::logs::{Level, LogLine, LogPage, Stream};
pub use lf_api::receipts::{Receipt, ReceiptPage, ReceiptState};
pub use lf_api::reload::Reloaded;
pub use lf_api::runs::{CostLine, Spend};
pub use lf_api::status::{
    Delivery, LastExit, ListenStatus, ModuleStatus, ScheduleStatus, State, Status, WebhookState,
    WebhookStatus,
};
pub use lf_api::writes::{Write, WriteOutcome, Written};
use lf_base::Secret;
use lf_discovery::{Location, Record, state};
use lf_http::{Auth, AuthHeader, Endpoint, ExchangeError, Reply};
pub use lf_protocol as protocol;
use lf_protocol::Address;
pub use listens::Listen;
pub use receipts::ReceiptQuery;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A connection pool to one running host. Clones share it. It needs a Tokio runtime.
///
/// ```no_run
/// use lf_client::protocol::methods::{CreateRecord, Fields};
///
/// # async fn example() -> Result<(), lf_client::Error> {
/// let lf = lf_client::Client::discover()?;
/// let fields = Fields::from_iter([("Name".into(), "Vireo Robotics".into())]);
/// let create = CreateRecord { record_type: "Company".into(), fields, ..Default::default() };
/// let company = lf.module("acme_crm").call(&create).await?;
/// println!("made {}", company.external_id);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Client {
    endpoint: Arc<Endpoint>,
}

impl Client {
    /// Finds the host as the `lf` command does: that of the project that `LF_CONFIG` names, else of
    /// the one in or above the working folder.
    pub fn discover() -> Result<Self, Error> {
        let config = std::env::var_os("LF_CONFIG").filter(|path| !path.is_empty());
        Self::at(&Location::find(config.as_deref().map(Path::new)).map_err(Error::setup)?)
    }

    /// Finds the host of the project at `path`, which is an `lf.yaml` or its folder.
    pub fn for_project(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::at(&Location::find(Some(path.as_ref())).map_err(Error::setup)?)
    }

    /// A client of the host at `url`: `https://…`, `unix:<path>`, or `http://…` on loopback.
    pub fn new(url: &str, api_token: &str) -> Result<Self, Error> {
        Self::build(url.parse().map_err(Error::Setup)?, None, Secret::new(api_token.into()))
    }

    /// As [`new`](Self::new), trusting the roots in the PEM file `ca` beside the system's.
    pub fn with_ca(url: &str, api_token: &str, ca: impl AsRef<Path>) -> Result<Self, Error> {
        Self::build(
            url.parse().map_err(Error::Setup)?,
            Some(ca.as_ref()),
            Secret::new(api_token.into()),
        )
    }

    #[doc(hidden)]
    pub fn at(location: &Location) -> Result<Self, Error> {
        let record = Record::find(&location.state_dir).map_err(Error::setup)?;
        let record = record.ok_or_else(|| Error::NoHost(location.root.clone()))?;
        let token = state::read_api_token(&location.state_dir).map_err(Error::setup)?;
        Self::build(Address::unix(record.socket), None, token)
    }

    #[doc(hidden)]
    pub fn build(address: Address, ca: Option<&Path>, secret: Secret) -> Result<Self, Error> {
        let auth = Auth { header: AuthHeader::Bearer, secret };
        let endpoint = Endpoint::new(address, ca).and_then(|endpoint| endpoint.with_auth(&auth));
        Ok(Self { endpoint: Arc::new(endpoint.map_err(Error::setup)?) })
    }

    /// `route` is below the address's own path, and already escaped.
    fn request(
        &self,
        method: Method,
        route: &str,
        body: Bytes,
    ) -> Result<Request<Full<Bytes>>, Error> {
        let base = self.endpoint.address().path.path().trim_end_matches('/');
        let uri = format!("{base}{route}").parse().map_err(Error::setup)?;
        Ok(self.endpoint.request(method, uri, body))
    }

    fn unreachable(&self, source: std::io::Error) -> Error {
        Error::Unreachable { address: self.endpoint.address().to_string(), source }
    }

    async fn send(&self, method: Method, route: &str, body: Bytes) -> Result<Bytes, Error> {
        self.fetch(self.request(method, route, body)?).await
    }

    /// The body of a 2xx answer.
    async fn fetch(&self, request: Request<Full<Bytes>>) -> Result<Bytes, Error> {
        let reply = self.exchange(request).await?;
        if reply.status.is_success() { Ok(reply.body) } else { Err(Error::refused(&reply)) }
    }

    async fn exchange(&self, request: Request<Full<Bytes>>) -> Result<Reply, Error> {
        loop {
            let connection = self.endpoint.connect().await.map_err(|it| self.unreachable(it))?;
            match self.endpoint.exchange(connection, request.clone(), usize::MAX).await {
                Ok(reply) => return Ok(reply),
                Err(ExchangeError::Unsent { reused: true }) => {}
                Err(error @ ExchangeError::Unsent { .. }) => {
                    return Err(self.unreachable(std::io::Error::other(error)));
                }
                Err(error) => return Err(Error::Lost(error.to_string())),
            }
        }
    }

    async fn ask<T: DeserializeOwned>(&self, method: Method, route: &str) -> Result<T, Error> {
        decode(&self.send(method, route, Bytes::new()).await?)
    }

    async fn submit<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let body = serde_json::to_vec(body).map_err(Error::json)?;
        decode(&self.send(method, route, body.into()).await?)
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Client").field(self.endpoint.address()).finish()
    }
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
        .map_err(Error::json)
}

fn module_route(name: &str) -> String {
    format!("/v1/modules/{}", segment(name))
}

/// Whatever `name` holds stays within one segment of a route.
fn segment(name: &str) -> impl std::fmt::Display {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'_').remove(b'-');
    percent_encoding::utf8_percent_encode(name, ESCAPED)
}
