//! The requests that are about one module: calls, records, files and state.

use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{TryFutureExt, TryStreamExt};
use http::{Method, StatusCode};
use lf_api::calls::CallQuery;
use lf_api::catalog::Catalog;
use lf_api::error::ErrorBody;
use lf_api::push::Accepted;
use lf_api::writes::{Write, Written};
use lf_protocol::methods::{self, FileRef};
use lf_protocol::slots::{KvAnswer, KvOp};
use lf_protocol::{CallError, code};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use crate::error::{Error, Result};
use crate::files::{self, FileReader};
use crate::kv::Kv;
use crate::pages;
use crate::transport::{Transport, decode, encode, module_route, with_query};

/// One module of a host, and how to call it. Made by [`Client::module`](crate::Client::module).
#[derive(Clone, Debug)]
#[must_use]
pub struct Module {
    pub(crate) transport: Transport,
    pub(crate) name: String,
    pub(crate) query: CallQuery,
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
        self.query.timeout = Some(timeout);
        self
    }

    /// Calls the protocol's method that `params` belongs to. In this call and every other, the host
    /// adds the params that strict modules require, such as `mutationContext`, if they are left out.
    pub async fn call<M: methods::Method>(&self, params: &M) -> Result<M::Output> {
        self.call_method(M::NAME, params).await
    }

    /// Calls any method. With [`RawValue`] at both ends, key order
    /// and every digit are kept.
    pub async fn call_method<R: DeserializeOwned>(
        &self,
        method: &str,
        params: &(impl Serialize + ?Sized),
    ) -> Result<R> {
        self.transport.call(&self.target("")?, method, params).await
    }

    /// Every record along an edge. A page is asked for once the last has been read, so only one is
    /// in memory at a time.
    ///
    /// `params` are those of `iterateRelatedPage`; a module that offers only the older
    /// `iterateRelated` is asked that, and one with neither is asked `getRelated`. With [`RawValue`] for `T`, key order and every digit are
    /// kept. The stream ends after an error. It is an error if a cursor comes twice, or if there
    /// are more than 10,000 pages.
    ///
    /// ```no_run
    /// use futures_util::TryStreamExt;
    /// use lf_client::protocol::methods::{IterateRelatedPage, Position, Related};
    ///
    /// # async fn example(lf: lf_client::Client) -> Result<(), lf_client::Error> {
    /// let position = Position::stable("acme_crm", "Company", "company-1", ());
    /// let field_id = "Comments".into();
    /// let edge = IterateRelatedPage { position, field_id, ..Default::default() };
    /// let mut comments = lf.module("acme_crm").related::<Related>(&edge);
    /// while let Some(comment) = comments.try_next().await? {
    ///     println!("{}", comment.position.data()["Text"]);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn related<T: DeserializeOwned + Send + 'static>(
        &self,
        params: &(impl Serialize + ?Sized),
    ) -> BoxStream<'static, Result<T>> {
        let items = |page: Vec<T>| stream::iter(page.into_iter().map(Ok));
        Box::pin(
            pages::stream(self.transport.clone(), self.target(""), params, true)
                .map_ok(items)
                .try_flatten(),
        )
    }

    /// Every record of a readable type, which is named by its display name or its id. The stream
    /// is that of [`related`](Self::related), from the root.
    pub fn list<T: DeserializeOwned + Send + 'static>(
        &self,
        record_type: &str,
    ) -> BoxStream<'static, Result<T>> {
        let (module, record_type) = (self.clone(), record_type.to_owned());
        let records = async move {
            let collection = collection(module.catalog().await?, &record_type)?;
            Ok(module.related(&json!({"fieldId": collection})))
        };
        Box::pin(records.try_flatten_stream())
    }

    /// As [`related`](Self::related), with each page's items together. The module must have pages.
    #[doc(hidden)]
    pub fn pages<T: DeserializeOwned + Send + 'static>(
        &self,
        params: &(impl Serialize + ?Sized),
    ) -> BoxStream<'static, Result<Vec<T>>> {
        pages::stream(self.transport.clone(), self.target(""), params, false)
    }

    /// The module's types with their fields and edges, its plugins and its events.
    pub async fn catalog(&self) -> Result<Catalog> {
        self.transport.send(Method::GET, &self.target("/catalog")?).await
    }

    /// Updates the record that matches, or else creates one. A failed write is an [`Error::Call`],
    /// so [`Error::is_outcome_unknown`] says whether a record may have been written.
    pub async fn write(&self, write: &Write) -> Result<Written> {
        let request =
            self.transport.request(Method::POST, &self.target("/write")?, encode(write)?)?;
        let reply = self.transport.exchange(request).await?;
        let call_error = match reply.status {
            status if status.is_success() => return decode(&reply.body),
            StatusCode::BAD_REQUEST
            | StatusCode::CONFLICT
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE => {
                decode(&reply.body).ok().and_then(ErrorBody::into_call_error)
            }
            _ => None,
        };
        Err(call_error.map_or_else(|| Error::refused(&reply), Error::Call))
    }

    /// As [`Client::open`](crate::Client::open), for a ref that this module gave. The module is
    /// called as this connection, and a ref with only a `url` may point at the module itself.
    pub async fn open(&self, file: &FileRef) -> Result<FileReader> {
        files::open(&self.transport, file, Some(&self.name), self.query.using.as_deref()).await
    }

    /// The state that the module keeps in `ctx.kv`.
    pub fn state(&self) -> Kv {
        Kv { transport: self.transport.clone(), route: module_route(&self.name) + "/kv" }
    }

    /// One operation on the state that the module keeps in `ctx.kv`. A write is durable on return.
    pub async fn kv(&self, op: &KvOp) -> Result<KvAnswer> {
        let route = module_route(&self.name) + "/kv";
        let answer: Box<RawValue> = self.transport.post(&route, op).await?;
        op.read_answer(&answer).map_err(Error::json)
    }

    /// Reports events as if the module had pushed them, and returns how many receipts they made.
    pub async fn emit(&self, events: &[impl Serialize]) -> Result<usize> {
        self.push("/emit", "events", events).await
    }

    /// Reports arrivals as if the module had pushed them, and returns their number.
    pub async fn arrive(&self, arrivals: &[impl Serialize]) -> Result<usize> {
        self.push("/wake", "arrivals", arrivals).await
    }

    async fn push(&self, door: &str, key: &str, items: &[impl Serialize]) -> Result<usize> {
        let items = to_raw_value(items).map_err(Error::json)?;
        let using = lf_base::json::raw(&self.query.using);
        let body = lf_base::json::object([(key, &*items), ("using", &*using)]);
        let answer: Accepted =
            self.transport.post(&(module_route(&self.name) + door), &body).await?;
        Ok(answer.accepted)
    }

    /// One of the module's routes, with the connection, run and timeout to use.
    fn target(&self, suffix: &str) -> Result<String> {
        with_query(&(module_route(&self.name) + suffix), &self.query)
    }
}

/// The name of the root's edge to a type's records.
fn collection(Catalog { module, mut types, .. }: Catalog, name: &str) -> Result<String> {
    types.retain(|found| found.readable);
    let by_id = || types.iter().find(|found| found.type_id == name);
    if let Some(found) = types.iter().find(|found| found.display_name == name).or_else(by_id) {
        return Ok(found.collection_name.as_ref().unwrap_or(&found.display_name).clone());
    }
    let names = Vec::from_iter(types.iter().map(|found| &*found.display_name));
    let message =
        format!("{module} cannot list `{name}`; {}", lf_base::suggest::hint(name, &names));
    Err(CallError { dispatched: Some(false), ..CallError::new(code::BAD_REQUEST, message) }.into())
}
