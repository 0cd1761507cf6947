//! The two ways into the call path: an application's envelope, and the host's own typed calls.

use std::collections::HashSet;
use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::HeaderMap;
use lf_protocol::methods::{
    Describe, EdgesFrom, EntryPoint, ListEntryPoints, Method, Position, TypeDescriptor,
};
use lf_protocol::{CallError, Malformed, Request, code, empty_params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout};

use super::call::{Call, MAX_OVERRUN, Options};
use super::params::{Described, TypeLookup};
use super::pipeline::{Convert, Pipeline, typed_outcome};
use crate::credentials::{ConnectionId, identify};
use crate::dispatch::{
    DispatchState, after_dispatch, encode_params, log_failure, timed_out, unavailable,
};
use crate::modules::Module;
use crate::recording::Recorder;
use crate::scope::is_out_of_scope;

const MAX_CONCURRENT_DESCRIBES: usize = 8;
const MAX_PAGES_OF_EDGES: usize = 1000;

/// The path that every call to a module takes.
///
/// Dropping a call's future withdraws the call if it is still waiting. A call that has been sent
/// runs on until it is answered or reaches `callTimeout`.
pub struct CallPath {
    pub pipeline: Pipeline,
}

/// Why a request gets no envelope for an answer.
#[derive(Debug, thiserror::Error)]
pub enum Rejected {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    OutOfScope(CallError),
}

impl CallPath {
    /// Checks that the options' scoped token, if any, may act as their connection. From then on they
    /// name that connection, and a run of the token's own.
    pub async fn authorize(&self, module: &Module, options: &mut Options) -> Result<(), CallError> {
        let Some(token) = &options.token else { return Ok(()) };
        let (started, call_timeout) = (Instant::now(), module.spec().timeouts.call);
        let limit = options.timeout.map_or(call_timeout, |asked| asked.min(call_timeout));
        let late = |_| timed_out(module.name(), limit, &DispatchState::default());
        let found = self.pipeline.authorizer.connection(token, module, options.using.as_deref());
        options.using = timeout(limit, found).await.map_err(late)??;
        // In whole seconds, so that a quick check leaves the timeout that errors quote as it was.
        let waited = Duration::from_secs(started.elapsed().as_secs());
        options.timeout = options.timeout.map(|_| limit.saturating_sub(waited));
        options.run = options.run.take().map(|run| token.qualify(&run));
        Ok(())
    }

    /// Makes internal calls to `module`, acting as the connection `using`.
    pub fn caller(self: &Arc<Self>, module: &Arc<Module>, using: Option<&str>) -> Caller {
        let using = using.map(str::to_owned);
        let options = Options { using, is_internal: true, ..Options::default() };
        Caller { path: Arc::clone(self), module: Arc::clone(module), options, refreshes: false }
    }

    /// Sends on the request in `body`, with `headers`, and returns the body of its answer. A plain
    /// result is the module's own bytes, not a copy.
    pub async fn forward(
        self: &Arc<Self>,
        module: &Arc<Module>,
        body: Bytes,
        mut options: Options,
        headers: HeaderMap,
    ) -> Result<Bytes, Rejected> {
        if let Some(token) = &options.token {
            let method = Request::parse(&body)?.method;
            let allowed = match token.check_method(&method) {
                // A manifest is the same for every connection, and costs nothing.
                Ok(()) if method == "manifest" => {
                    (options.using, options.run) = (None, None);
                    Ok(())
                }
                Ok(()) => Box::pin(self.authorize(module, &mut options)).await,
                refused => refused,
            };
            if let Err(error) = allowed {
                return failure_answer(self.refuse(module, options, headers, &method, error));
            }
        }
        let call = Call::new(module, options, headers);
        let (path, shared) = (Arc::clone(self), Arc::clone(&call));
        let work = Box::pin(async move {
            let request = Request::parse(&body)?;
            let render: Convert<_> = |answer, body| body.unwrap_or_else(|| answer.to_vec().into());
            Ok::<_, Malformed>(path.pipeline.run(&shared, &request, &path, render).await)
        });
        call.run(&self.pipeline.history, work).await?.or_else(failure_answer)
    }

    /// Logs a call that is refused before it takes the path, adds it to the history, and returns
    /// its error.
    pub fn refuse(
        &self,
        module: &Arc<Module>,
        options: Options,
        headers: HeaderMap,
        method: &str,
        error: CallError,
    ) -> CallError {
        Call::new(module, options, headers).refuse(&self.pipeline.history, method, error)
    }
}

fn failure_answer(error: CallError) -> Result<Bytes, Rejected> {
    match is_out_of_scope(&error) {
        true => Err(Rejected::OutOfScope(error)),
        false => Ok(error.to_answer().into()),
    }
}

impl TypeLookup for Arc<CallPath> {
    fn record_type<'a>(&'a self, call: &'a Call, name: &'a str) -> BoxFuture<'a, Described> {
        let caller = self.caller(&call.module, call.options.using.as_deref());
        Box::pin(async move { caller.type_named(name).await })
    }
}

/// Makes the host's own calls to one module.
#[derive(Clone)]
pub struct Caller {
    path: Arc<CallPath>,
    pub module: Arc<Module>,
    pub options: Options,
    refreshes: bool,
}

impl Caller {
    pub fn with_options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Set if the host is recording.
    pub fn recorder(&self) -> Option<&Recorder> {
        self.path.pipeline.recorder.get()
    }

    /// The connection that a call would act as now, if the module takes one.
    pub async fn connection(&self) -> Result<Option<ConnectionId>, CallError> {
        if self.module.spec().is_replay() {
            return Ok(None);
        }
        let manifest = match self.module.manifest() {
            Some(manifest) => manifest,
            None => Arc::clone(&self.module.ready().await.map_err(unavailable)?.manifest),
        };
        let (stored, using) = (&self.path.pipeline.credentials, self.options.using.as_deref());
        identify(stored, self.module.name(), &manifest.credentials, using).await
    }

    /// A caller that names its connection, so that its calls stay with it if the default changes.
    pub async fn pinned(&self) -> Result<Self, CallError> {
        Ok(self.acting_as(self.connection().await?.as_ref()))
    }

    fn acting_as(&self, connection: Option<&ConnectionId>) -> Self {
        let mut caller = self.clone();
        if let Some(connection) = connection {
            caller.options.using = Some(connection.name.clone());
        }
        caller
    }

    /// Waits for a sent call's answer even after `callTimeout`; see [`Options::overrun`].
    pub fn patient(mut self) -> Self {
        self.options.overrun = MAX_OVERRUN;
        self
    }

    /// Makes [`cached`](Self::cached) ask the module again, and keep the new answer.
    pub fn refreshing(self) -> Self {
        Self { refreshes: true, ..self }
    }

    /// Calls `method` with params and a result that stay JSON text.
    pub async fn call(
        &self,
        method: &str,
        params: Box<RawValue>,
    ) -> Result<Box<RawValue>, CallError> {
        let call = Call::new(&self.module, self.options.clone(), HeaderMap::new());
        let (path, shared, name) = (Arc::clone(&self.path), Arc::clone(&call), method.to_owned());
        let work = Box::pin(async move {
            // As in an envelope, `null` stands for no params.
            let params = if params.get() == "null" { empty_params() } else { &params };
            let request = Request::new(&name, params);
            let convert: Convert<_> = |answer, _| typed_outcome(answer);
            Ok::<_, Infallible>(path.pipeline.run(&shared, &request, &path, convert).await)
        });
        let Ok(answered) = call.run(&self.path.pipeline.history, work).await;
        answered?.map_err(|error| self.invalid_result(method, error))?
    }

    pub async fn typed<M: Method>(&self, params: &M) -> Result<M::Output, CallError> {
        self.ask(M::NAME, params).await
    }

    /// As [`typed`](Self::typed), with the caller's own types, which can keep payloads as text.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &impl Serialize,
    ) -> Result<T, CallError> {
        self.decode(method, &self.call(method, encode_params(params)?).await?)
    }

    /// As [`typed`](Self::typed), for what a module says about itself. The result is kept for each
    /// connection until that is replaced or the module restarts.
    pub async fn cached<M: Method>(&self, params: &M) -> Result<M::Output, CallError> {
        // What a recording holds must not depend on what happened to be in the cache.
        let is_replayed = self.module.spec().is_replay() && !self.options.is_internal;
        if is_replayed || self.path.pipeline.recorder(&self.options).is_some() {
            return self.typed(params).await;
        }
        let serving = self.module.view().serving.first().cloned();
        let instance = match serving {
            Some(instance) => instance,
            None => self.module.ready().await.map_err(unavailable)?,
        };
        let params = encode_params(params)?;
        let connection = self.connection().await?;
        let key = format!("{connection:?} {} {params}", M::NAME);
        let known = instance.answers.lock().by_key.get(&key).cloned();
        if let Some(result) = known.filter(|_| !self.refreshes) {
            return self.decode(M::NAME, &result);
        }
        let caller = self.acting_as(connection.as_ref());
        let result: Arc<RawValue> = Arc::from(caller.call(M::NAME, params).await?);
        // If the connection was replaced during the call, either account may have answered.
        if caller.connection().await.is_ok_and(|current| current == connection) {
            instance.answers.lock().insert(key, Arc::clone(&result));
        }
        self.decode(M::NAME, &result)
    }

    /// See [`CallPath::forward`].
    pub async fn forward(&self, body: Bytes) -> Result<Bytes, Rejected> {
        self.path.forward(&self.module, body, self.options.clone(), HeaderMap::new()).await
    }

    /// The failure of a call whose result the caller has found to be wrong. It is logged.
    pub fn invalid_result(&self, method: &str, problem: impl Display) -> CallError {
        let module = self.module.name();
        let message = format!("module `{module}` answered `{method}` wrongly: {problem}");
        let error = after_dispatch(code::INVALID_RESULT, message);
        log_failure(&self.module, method, &error, None);
        error
    }

    fn decode<T: DeserializeOwned>(&self, method: &str, json: &RawValue) -> Result<T, CallError> {
        T::deserialize(json).map_err(|error| self.invalid_result(method, error))
    }

    /// Every record type that the module publishes, and its description if it has one.
    pub async fn types(&self) -> Result<Vec<(EntryPoint, Option<TypeDescriptor>)>, CallError> {
        let caller = &self.pinned().await?;
        let describe = |entry: EntryPoint| async move {
            let descriptor = caller.describe(&entry.type_id, &entry.display_name).await?;
            Ok((entry, descriptor))
        };
        let entries = caller.cached(&ListEntryPoints {}).await?;
        stream::iter(entries).map(describe).buffered(MAX_CONCURRENT_DESCRIBES).try_collect().await
    }

    /// The record type that calls refer to as `name`.
    pub async fn type_named(&self, name: &str) -> Result<Option<TypeDescriptor>, CallError> {
        if let Some(descriptor) = self.describe(name, name).await? {
            return Ok(Some(descriptor));
        }
        // A module should know a type by its display name too, but some know only its id.
        let entries = self.cached(&ListEntryPoints {}).await?;
        match entries.iter().find(|entry| entry.display_name == name && entry.type_id != name) {
            Some(entry) => self.describe(&entry.type_id, name).await,
            None => Ok(None),
        }
    }

    async fn describe(&self, type_id: &str, name: &str) -> Described {
        let described = self.cached(&Describe { type_id: type_id.into() }).await;
        let is_undescribed = match &described {
            Ok(descriptor) => descriptor.is_none(),
            Err(error) => error.code == code::METHOD_NOT_IMPLEMENTED,
        };
        let has_edges =
            || self.module.manifest().is_some_and(|known| known.offers(EdgesFrom::NAME));
        if is_undescribed && has_edges() { self.describe_by_edges(name).await } else { described }
    }

    /// Describes a type of a nested system from no record in particular, joining all of its pages.
    async fn describe_by_edges(&self, name: &str) -> Described {
        let (adapter_type, record_type) = (self.module.name().into(), name.into());
        let position = Position { adapter_type, record_type, ..Position::default() };
        let mut params = EdgesFrom { position, cursor: None };
        let mut whole: Option<TypeDescriptor> = None;
        for _ in 0..MAX_PAGES_OF_EDGES {
            let Some(page) = self.cached(&params).await? else { return Ok(whole) };
            match &mut whole {
                Some(TypeDescriptor { fields, references, .. }) => {
                    append_new(fields, page.descriptor.fields, |field| &field.field_id);
                    append_new(references, page.descriptor.references, |field| &field.field_id);
                }
                None => whole = Some(page.descriptor),
            }
            match page.next_cursor {
                None => return Ok(whole),
                cursor if cursor == params.cursor => break,
                cursor => params.cursor = cursor,
            }
        }
        Err(self.invalid_result(EdgesFrom::NAME, "its pages never end"))
    }
}

fn append_new<T>(all: &mut Vec<T>, mut more: Vec<T>, id: fn(&T) -> &String) {
    let known: HashSet<_> = all.iter().map(id).collect();
    more.retain(|item| !known.contains(id(item)));
    all.append(&mut more);
}
