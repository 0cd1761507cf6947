//! The arguments that handlers take: parts of the request, and the parts of the host that they use.
//! Unlike axum's own extractors, these refuse with an [`ApiError`].

use std::sync::{Arc, OnceLock};

use axum::extract::{FromRef, FromRequest, FromRequestParts, Path, Request, State};
use http::request::Parts;
use lf_api::calls::CallQuery;
use lf_api::connections::MAX_ENTRY;
use lf_base::Secret;
use lf_call::credentials::Credentials;
use lf_call::files::FileStore;
use lf_call::history::History;
use lf_call::limits::Limits;
use lf_call::modules::Supervisor;
use lf_call::path::{CallPath, Caller, Options};
use lf_call::recording::Recorder;
use lf_call::runs::Runs;
use lf_config::Project;
use lf_features::actions::Actions;
use lf_features::awaits::Awaits;
use lf_features::connections::{ConnectionEditor, InstallEditor, SignIns};
use lf_features::events::Events;
use lf_features::receipts::{Receipts, SigningKeys};
use lf_features::records::Records;
use lf_features::tokens::Tokens;
use lf_features::webhooks::WebhookHistory;
use lf_supervisor::logs::LogBuffer;
use serde::de::DeserializeOwned;

use super::access::Access;
use super::body::{self, KeptBody};
use super::response::ApiError;
use crate::host::upgrade::Upgrades;
use crate::host::{
    CommandError, Host, ModuleCommands, Nonces, Reloader, Shutdown, StatusReporter, Tickets,
};

/// A route's one path parameter.
pub struct Param(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Param {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let not_text = |_| ApiError::bad_request("the path is not UTF-8 text");
        Ok(Self(Path::from_request_parts(head, state).await.map_err(not_text)?.0))
    }
}

pub struct Query<T>(pub T);

pub fn query<T: DeserializeOwned>(uri: &http::Uri) -> Result<T, ApiError> {
    parse_query(uri.query().unwrap_or_default())
}

pub fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T, ApiError> {
    serde_urlencoded::from_str(query)
        .map_err(|error| ApiError::bad_request(format_args!("query: {error}")))
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, ApiError> {
        query(&head.uri).map(Self)
    }
}

/// Calls the module that the path names, as the query's connection and run, if the token may.
pub struct ModuleCaller(pub Caller);

impl ModuleCaller {
    pub async fn new(
        host: &Host,
        access: &Access,
        name: &str,
        asked: CallQuery,
    ) -> Result<Self, ApiError> {
        if host.shutdown.has_begun() {
            return Err(CommandError::Closing.into());
        }
        let (module, calls) = (access.module(host, name)?, &host.services.calls);
        let mut options = Options { token: access.token().cloned(), ..asked.into() };
        calls.authorize(&module, &mut options).await?;
        Ok(Self(calls.caller(&module, None).with_options(options)))
    }
}

impl FromRequestParts<AppState> for ModuleCaller {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, state: &AppState) -> Result<Self, ApiError> {
        let Param(name) = Param::from_request_parts(head, state).await?;
        let Ok(access) = Access::from_request_parts(head, state).await;
        Self::new(&state.0, &access, &name, query(&head.uri)?).await
    }
}

/// A JSON body of up to `MAX` bytes. Without `MAX`, the limit is the project's `maxBodySize`.
pub struct JsonBody<T, const MAX: usize = 0>(pub T);

impl<T: DeserializeOwned, const MAX: usize> FromRequest<AppState> for JsonBody<T, MAX> {
    type Rejection = ApiError;

    async fn from_request(request: Request, AppState(host): &AppState) -> Result<Self, ApiError> {
        let limit = if MAX == 0 { host.project.max_body_size } else { MAX };
        let KeptBody(kept) = request.extensions().get().cloned().unwrap_or_default();
        let body = body::read(request.into_body(), limit).await?;
        body::json(kept.get_or_init(|| body)).map(Self)
    }
}

/// A JSON body that may hold secrets. serde quotes a value of the wrong type, so the refusal keeps
/// only the value's path and what was expected.
pub struct SecretBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for SecretBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let body = body::read(request.into_body(), MAX_ENTRY).await?;
        let mut json = serde_json::Deserializer::from_slice(&body);
        serde_path_to_error::deserialize(&mut json).map(Self).map_err(|error| {
            let (path, cause) = (error.path(), error.inner().to_string());
            let expected =
                cause.rsplit_once(", expected ").filter(|_| cause.starts_with("invalid"));
            ApiError::bad_request(match expected {
                Some((_, expected)) => format!("body: `{path}`: expected {expected}"),
                None => format!("body: {cause}"),
            })
        })
    }
}

/// A handler's argument that is one part of the host.
pub type Part<T> = State<Arc<T>>;

#[derive(Clone)]
pub struct AppState(pub Arc<Host>);

macro_rules! parts {
    ($($part:ty => $($field:ident).+,)+) => {$(
        impl FromRef<AppState> for $part {
            fn from_ref(AppState(host): &AppState) -> Self {
                host.$($field).+.clone()
            }
        }
    )+};
}

parts! {
    Secret => api_token,
    Arc<LogBuffer> => log_buffer,
    Arc<ModuleCommands> => modules,
    Arc<Nonces> => nonces,
    Arc<Project> => project,
    Arc<Reloader> => reloader,
    Arc<Shutdown> => shutdown,
    Arc<StatusReporter> => status,
    Arc<Tickets> => tickets,
    Arc<Upgrades> => upgrades,
    Arc<CallPath> => services.calls,
    Arc<Credentials> => services.credentials,
    Arc<FileStore> => services.files,
    Arc<Limits> => services.limits,
    Arc<OnceLock<Recorder>> => services.recorder,
    Arc<Runs> => services.runs,
    Arc<Supervisor> => services.supervisor,
    Arc<ConnectionEditor> => features.connections,
    Arc<Actions> => features.actions,
    Arc<Awaits> => features.events.awaits,
    Arc<Receipts> => features.events.receipts,
    Arc<SigningKeys> => features.events.signing_keys,
    Arc<WebhookHistory> => features.events.webhook_history,
    Arc<Events> => features.events,
    Arc<InstallEditor> => features.installs,
    Arc<History> => services.history,
    Arc<Records> => features.records,
    Arc<SignIns> => features.sign_ins,
    Arc<Tokens> => features.tokens,
}
