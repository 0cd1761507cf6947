//! The routes that carry nearly all of the traffic: a module's calls, and its state.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use hyper::body::Body;
use lf_api::calls::{CallQuery, PREFER_FILL};
use lf_base::readable;
use lf_call::dispatch;
use lf_call::history::CallId;
use lf_call::modules::Module;
use lf_call::path::Options;
use lf_call::scope::ScopedToken;
use lf_http::budget::{DOORS, REQUESTS};
use lf_protocol::slots::{KvCall, KvOp, Store};
use lf_trace::trace_headers;

use crate::host::{CommandError, Host};
use crate::server::access::Access;
use crate::server::extract::parse_query;
use crate::server::response::ApiError;
use crate::server::{body, members};

/// Room for a value, the value that it is expected to replace, and a key.
const MAX_KV_BODY: usize = 1024 * 1024;

/// A POST to one of these routes, as far as its head tells.
pub struct Target {
    module: Arc<Module>,
    asks: Asks,
}

#[allow(clippy::large_enum_variant, reason = "a box would cost every call an allocation")]
enum Asks {
    /// With the call's trace headers.
    Call(Options, HeaderMap),
    State(Option<Arc<ScopedToken>>),
}

impl Target {
    /// Returns `None` for any other route. `values` gives the values of a header.
    pub fn of<'a, I: Iterator<Item = &'a [u8]>>(
        host: &Host,
        access: &Access,
        path: &str,
        query: &str,
        values: impl Fn(&'static str) -> I,
    ) -> Result<Option<Self>, ApiError> {
        let Some(rest) = path.strip_prefix("/v1/modules/") else { return Ok(None) };
        Ok(Some(match rest.split_once('/') {
            Some((name, "kv")) => Self {
                module: access.module(host, name)?,
                asks: Asks::State(access.token().cloned()),
            },
            Some(_) => return Ok(None),
            None => Self::call(access.module(host, rest)?, access, parse_query(query)?, values),
        }))
    }

    /// A call of `module`, which `access` has been found to name.
    pub fn call<'a, I: Iterator<Item = &'a [u8]>>(
        module: Arc<Module>,
        access: &Access,
        query: CallQuery,
        values: impl Fn(&'static str) -> I,
    ) -> Self {
        let (mut options, (header, fill)) = (Options::from(query), PREFER_FILL);
        options.token = access.token().cloned();
        options.fills = values(header)
            .flat_map(|list| list.split(|&byte| byte == b','))
            .any(|preference| preference.trim_ascii().eq_ignore_ascii_case(fill.as_bytes()));
        Self { module, asks: Asks::Call(options, trace_headers(values)) }
    }

    /// Gives a call its id now, which is cheaper than tracking it. Any answer but a 200 is no call's.
    pub fn assign_id(&mut self) -> Option<CallId> {
        let Asks::Call(options, _) = &mut self.asks else { return None };
        Some(*options.id.insert(CallId::next()))
    }

    /// Returns the JSON of a 200.
    pub async fn answer(
        self,
        host: &Host,
        body: impl Body<Data = Bytes, Error: Display>,
    ) -> Result<Bytes, ApiError> {
        match self.asks {
            Asks::Call(options, trace) => call(host, &self.module, options, trace, body).await,
            Asks::State(token) => Box::pin(state(host, &self.module, token.as_deref(), body)).await,
        }
    }
}

/// A protocol 2 request in, a protocol 2 answer out.
async fn call(
    host: &Host,
    module: &Arc<Module>,
    mut options: Options,
    trace: HeaderMap,
    body: impl Body<Data = Bytes, Error: Display>,
) -> Result<Bytes, ApiError> {
    let asked = options.timeout.unwrap_or(Duration::MAX);
    let timeout = || asked.min(module.spec().timeouts.call);
    let limit = host.project.max_body_size;
    let refuse = |options, error| {
        host.services.calls.refuse(module, options, trace.clone(), "", error).to_answer().into()
    };
    let (body, waited) = match body::read_waiting(&REQUESTS, body, limit, timeout).await {
        Ok(read) => read,
        Err(error) => {
            return error.as_overloaded().map(|error| refuse(options, error)).ok_or(error);
        }
    };
    if !waited.is_zero() {
        let waited = Duration::from_millis(waited.as_millis() as u64);
        options.timeout = Some(timeout().saturating_sub(waited));
    }
    if host.shutdown.has_begun() {
        return Ok(refuse(options, dispatch::unavailable(CommandError::Closing)));
    }
    Ok(host.services.calls.forward(module, body, options, trace).await?)
}

async fn state(
    host: &Host,
    module: &Module,
    token: Option<&ScopedToken>,
    body: impl Body<Data = Bytes, Error: Display>,
) -> Result<Bytes, ApiError> {
    if let Some(token) = token {
        host.services.authorizer.check_state(token, module).await?;
    }
    kv(&*host.services.store, module.name(), token, body).await
}

/// Serves a module's state, both at its `kv` door and at the application's route.
pub async fn kv(
    store: &dyn Store,
    install: &str,
    token: Option<&ScopedToken>,
    body: impl Body<Data = Bytes, Error: Display>,
) -> Result<Bytes, ApiError> {
    let body = body::read_in(&DOORS, body, MAX_KV_BODY).await?;
    let op = KvOp::parse(&body)?;
    members::check_kv(&body, &op)?;
    if let Some(token) = token.filter(|_| !matches!(op, KvOp::Get { .. } | KvOp::List { .. })) {
        token.check_write("change a module's state")?;
    }
    // `expected` may be as deep as the store allows, so that any stored value can be replaced.
    if let KvOp::Set { value, .. } | KvOp::CompareAndSet { value, .. } = &op {
        readable::check_depth(value)
            .map_err(|why| ApiError::bad_request(format!("value: {why}")))?;
    }
    let answer = store.kv(KvCall { install: install.to_owned(), op }).await;
    let answer = answer.map_err(|error| ApiError::store_failed(error.message))?;
    serde_json::to_vec(&answer).map(Bytes::from).map_err(ApiError::internal)
}
