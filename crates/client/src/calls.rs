//! Calls to a module, through the host.

use std::time::Duration;

use lf_protocol::methods::Method;
use lf_protocol::{Answer, CallError, Request, display_duration};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Client, Error, decode, module_route};

/// One module of a host, and how to call it. Made by [`Client::module`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Module {
    pub(super) client: Client,
    pub(super) route: String,
    pub(super) name: String,
    pub(super) query: Query,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Query {
    pub(super) using: Option<String>,
    run: Option<String>,
    timeout: Option<String>,
}

impl Client {
    /// The module of this name. Whether there is one shows at the first call.
    pub fn module(&self, name: &str) -> Module {
        Module {
            client: self.clone(),
            route: module_route(name),
            name: name.into(),
            query: Query::default(),
        }
    }
}

impl Module {
    /// Acts as the connection of this name.
    pub fn using(mut self, entry: impl Into<String>) -> Self {
        self.query.using = Some(entry.into());
        self
    }

    /// Makes the calls part of this run.
    pub fn run(mut self, id: impl Into<String>) -> Self {
        self.query.run = Some(id.into());
        self
    }

    /// Gives up on a call after this long, if that is less than the module's `callTimeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.query.timeout = Some(display_duration(timeout).to_string());
        self
    }

    /// Calls the protocol's method that `params` belongs to.
    pub async fn call<M: Method>(&self, params: &M) -> Result<M::Output, Error> {
        self.call_method(M::NAME, params).await
    }

    /// Calls any method. With [`RawValue`](serde_json::value::RawValue) at both ends, key order
    /// and every digit are kept.
    pub async fn call_method<R: DeserializeOwned>(
        &self,
        method: &str,
        params: &(impl Serialize + ?Sized),
    ) -> Result<R, Error> {
        let params = serde_json::value::to_raw_value(params).map_err(Error::json)?;
        let (route, request) = (self.target("")?, Request::new(method, &params));
        let body = self.client.send(http::Method::POST, &route, request.to_vec().into()).await?;
        let answer = Answer::parse(&body).map_err(Error::json)?;
        let retry_after = answer.retry_after.and_then(|it| Duration::try_from_secs_f64(it).ok());
        match answer.outcome {
            Ok(result) => decode(result.get().as_bytes()),
            Err(error) => Err(CallError { retry_after, ..decode(error.get().as_bytes())? }.into()),
        }
    }

    /// One of the module's routes, with the connection, run and timeout to use.
    pub(super) fn target(&self, below: &str) -> Result<String, Error> {
        let query = serde_urlencoded::to_string(&self.query).map_err(Error::setup)?;
        Ok(format!("{}{below}?{query}", self.route))
    }
}
