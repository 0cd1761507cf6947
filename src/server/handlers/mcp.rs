//! `/mcp`. Its tools reach modules as the other routes do, with the token of the request.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use http::{HeaderMap, HeaderValue};
use http_body_util::Full;
use lf_api::actions::{ActionOutcome, ActionRequest};
use lf_api::calls::{CallQuery, PREFER_FILL};
use lf_api::catalog::Catalog;
use lf_api::mcp::McpQuery;
use lf_api::writes::{Write, Written};
use lf_base::{Mask, Secret};
use lf_call::dispatch::{after_dispatch, unavailable};
use lf_call::modules::Module;
use lf_call::path::{Caller, Options};
use lf_call::scope::ScopedToken;
use lf_config::ModuleSpec;
use lf_features::actions::Sensitive;
use lf_features::connections::EntryError;
use lf_features::records;
use lf_mcp::{Backend, Outline, Permission, Target, Tools};
use lf_protocol::{Answer, CallError, Kind, code};
use lf_trace::Span;
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::gateway;
use crate::host::{CommandError, Host};
use crate::server::access::Access;
use crate::server::body;
use crate::server::extract::{AppState, ModuleCaller, Query};
use crate::server::response::ApiError;

pub async fn serve(
    State(AppState(host)): State<AppState>,
    access: Access,
    Query(query): Query<McpQuery>,
    request: Request,
) -> Result<Response, ApiError> {
    access.check(ScopedToken::check_any_module)?;
    let modules = offered(&host, &access, query.module.as_deref())?;
    let permission = match (access.check(|token| token.check_write("write")), query.write) {
        (Err(_), _) => Permission::ReadRecords,
        (Ok(()), false) => Permission::Read,
        (Ok(()), true) => Permission::Write,
    };
    let (head, body) = request.into_parts();
    // Held until the answer, so that the request keeps its part of the budget.
    let body = body::read(body, host.project.max_body_size).await?;
    let mut headers = head.headers.clone();
    headers.insert(PREFER_FILL.0, HeaderValue::from_static(PREFER_FILL.1));
    let (span, masks) = (Span::current(), Mutex::new(vec![host.services.history.mask.clone()]));
    let (run, plain_keys) = (query.run, Mutex::default());
    let backend = Box::new(Agent { host, access, run, headers, span, masks, plain_keys });
    let tools = Tools::new(backend, modules, permission);
    Ok(lf_mcp::answer(tools, http::Request::from_parts(head, body.clone())).await.map(Body::new))
}

/// The names of the modules that the token may use, or of those of them that are in `asked`.
fn offered(host: &Host, access: &Access, asked: Option<&str>) -> Result<Vec<String>, ApiError> {
    let check = |name: &str| match access.module(host, name)?.spec().kind {
        Some(Kind::Core) => Err(ApiError::bad_request(format_args!("`{name}` is a core module"))),
        _ => Ok(name.to_owned()),
    };
    match asked {
        Some(names) => names.split(',').map(check).collect(),
        None => {
            let modules = host.services.supervisor.modules();
            Ok(modules.iter().filter_map(|module| check(module.name()).ok()).collect())
        }
    }
}

/// The host, as the sender of one request may use it.
struct Agent {
    host: Arc<Host>,
    access: Access,
    run: Option<String>,
    /// The request's, as the gateway is to read them.
    headers: HeaderMap,
    /// The caller's. Tools run in a task of their own, which does not inherit it.
    span: Span,
    masks: Mutex<Vec<Mask>>,
    /// The keys in each of the modules' files, which their masks do not know.
    plain_keys: Mutex<Vec<(Arc<ModuleSpec>, Vec<Secret>)>>,
}

impl Agent {
    fn query(&self, target: Target<'_>) -> CallQuery {
        CallQuery { using: target.using.map(Into::into), run: self.run.clone(), timeout: None }
    }

    async fn caller(&self, target: Target<'_>) -> Result<Caller, ApiError> {
        Ok(ModuleCaller::new(&self.host, &self.access, target.module, self.query(target)).await?.0)
    }

    /// Runs work that uses `module`, and notes the secrets that its answer may hold. The instance
    /// that answers may be gone by the end, or not yet have started.
    async fn with<T>(
        &self,
        module: &str,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, CallError> {
        let module = self.access.module(&self.host, module).map_err(|error| self.failure(error))?;
        self.note_secrets(&module);
        let outcome = self.span.scope(work).await;
        self.note_secrets(&module);
        outcome.map_err(|error| self.failure(error))
    }

    fn note_secrets(&self, module: &Module) {
        let (mut masks, mut plain_keys) = (self.masks.lock(), self.plain_keys.lock());
        let view = module.view();
        for instance in &view.serving {
            if !masks.iter().any(|mask| mask.is_shared_with(&instance.mask)) {
                masks.push(instance.mask.clone());
            }
        }
        // A module that has failed to start has no instance, and its last output is in the error.
        for spec in view.serving.iter().map(|instance| &instance.spec).chain([&view.spec]) {
            if !plain_keys.iter().any(|(known, _)| Arc::ptr_eq(known, spec)) {
                plain_keys.push((Arc::clone(spec), spec.plain_keys()));
            }
        }
    }

    fn failure(&self, error: ApiError) -> CallError {
        let error = if error.status.as_u16() == 404 { self.access.fit(error) } else { error };
        // Only the failure of a call says whether it is retryable. Anything else is a refusal.
        let is_refusal = error.body.retryable.is_none();
        let lost = || CallError::new(code::TRANSPORT, "the call failed, and gave no reason");
        let failure = error.body.into_call_error().unwrap_or_else(lost);
        match is_refusal {
            true => CallError {
                dispatched: Some(false),
                retryable: error.status.is_server_error(),
                ..failure
            },
            false => failure,
        }
    }
}

#[async_trait]
impl Backend for Agent {
    async fn outline(&self, name: &str) -> Result<Outline, CallError> {
        let work = async {
            let module = self.access.module(&self.host, name)?;
            let caller = self.host.services.calls.caller(&module, None);
            let manifest = module.known_manifest().await.map_err(unavailable)?;
            Ok(Outline {
                catalog: records::outline(&caller.with_options(Options::default()), &manifest),
                has_types: records::has_types(&module, &manifest),
                methods: manifest.methods.clone(),
            })
        };
        self.with(name, work).await
    }

    async fn catalog(&self, target: Target<'_>) -> Result<Catalog, CallError> {
        let work = async { Ok(records::catalog(&self.caller(target).await?).await?) };
        self.with(target.module, work).await
    }

    async fn connections(&self) -> Result<Vec<(String, String)>, CallError> {
        let all = self.host.services.credentials.list().await;
        let all = all.map_err(|error| self.failure(EntryError::from(error).into()))?;
        let is_named = |name: &str| self.access.check(|token| token.check_connection(name)).is_ok();
        let own = all.into_iter().filter(|own| own.credential.is_some() && is_named(&own.name));
        Ok(own.map(|connection| (connection.module, connection.name)).collect())
    }

    async fn call(
        &self,
        target: Target<'_>,
        method: &str,
        params: &RawValue,
    ) -> Result<Box<RawValue>, CallError> {
        let work = async {
            let module = self.access.module(&self.host, target.module)?;
            let values = |name| self.headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
            let call = gateway::Target::call(module, &self.access, self.query(target), values);
            let envelope = lf_protocol::Request::new(method, params).to_vec();
            call.answer(&self.host, Full::new(bytes::Bytes::from(envelope))).await
        };
        let body = self.with(target.module, work).await?;
        let unreadable = |cause: String| after_dispatch(code::INVALID_RESULT, cause);
        let answer = Answer::parse(&body).map_err(|cause| unreadable(cause.to_string()))?;
        let error = match answer.outcome {
            Ok(result) => return Ok(RawValue::from_string(result.get().into()).unwrap_or_default()),
            Err(error) => serde_json::from_str(error.get()),
        };
        let error: CallError = error.map_err(|cause| unreadable(cause.to_string()))?;
        let pause = answer.retry_after.and_then(|secs| Duration::try_from_secs_f64(secs).ok());
        Err(CallError { retry_after: pause, ..error })
    }

    async fn write(&self, target: Target<'_>, write: Write) -> Result<Written, CallError> {
        let work = async {
            self.access.check(|token| token.check_write("write a record"))?;
            Ok(self.host.features.records.write(self.caller(target).await?, write).await?)
        };
        self.with(target.module, work).await
    }

    async fn check_update(&self, target: Target<'_>, write: &Write) -> Result<(), CallError> {
        let work = async { Ok(records::check_update(&self.caller(target).await?, write).await?) };
        self.with(target.module, work).await
    }

    async fn run_action(
        &self,
        target: Target<'_>,
        name: &str,
        input: Box<RawValue>,
        idempotency_key: Option<String>,
    ) -> Result<ActionOutcome, CallError> {
        let CallQuery { using, run, .. } = self.query(target);
        let request =
            ActionRequest { input: Some(input), using, run, idempotency_key, ..Default::default() };
        let work = async {
            self.access.check(|token| token.check_write("run an action"))?;
            if self.host.shutdown.has_begun() {
                return Err(CommandError::Closing.into());
            }
            let actions = &self.host.features.actions;
            Ok(actions.run(name, request, self.access.token(), Sensitive::Redacted).await?)
        };
        self.with(target.module, work).await
    }

    fn mask(&self, json: Box<RawValue>) -> Box<RawValue> {
        let plain = Mask::new(self.plain_keys.lock().iter().flat_map(|(_, keys)| keys));
        let masks = self.masks.lock();
        masks.iter().chain([&plain]).fold(json, |json, mask| mask.json(&json).unwrap_or(json))
    }
}
