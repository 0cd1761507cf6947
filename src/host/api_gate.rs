//! Holds back the processes that have `api` until the API answers and the listens are in force.

use std::sync::Arc;

use anyhow::Context;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lf_base::Secret;
use lf_call::scope::check_scope;
use lf_config::ApiGrant;
use lf_features::tokens::Tokens;
use lf_supervisor::Dependency;
use lf_supervisor::plain::{Api, ApiAccess};
use tokio::sync::watch;

#[derive(Default)]
pub struct ApiGate(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// Absent until the host has started.
    served: Option<ServedApi>,
    /// How many reloads are changing the listens.
    holds: usize,
}

pub struct ServedApi {
    pub url: String,
    pub api_token: Secret,
    pub tokens: Arc<Tokens>,
}

/// Keeps the gate shut until it is dropped.
pub struct Hold(Arc<ApiGate>);

impl ApiGate {
    pub fn open(&self, served: ServedApi) {
        self.0.send_modify(|state| state.served = Some(served));
    }

    pub fn hold(self: &Arc<Self>) -> Hold {
        self.0.send_modify(|state| state.holds += 1);
        Hold(Arc::clone(self))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.holds -= 1);
    }
}

impl Dependency for ApiGate {
    fn name(&self) -> &str {
        "api"
    }

    /// The wait is bounded by the modules' own starts.
    fn becomes_ready(&self) -> BoxFuture<'_, bool> {
        self.recovered().map(|()| true).boxed()
    }

    fn recovered(&self) -> BoxFuture<'_, ()> {
        let mut state = self.0.subscribe();
        let is_open = |state: &State| state.served.is_some() && state.holds == 0;
        Box::pin(async move { drop(state.wait_for(is_open).await) })
    }
}

impl Api for ApiGate {
    fn admit(&self, process: &str, grant: &ApiGrant) -> anyhow::Result<ApiAccess> {
        let state = self.0.borrow();
        let served = state.served.as_ref().context("has no API to use")?;
        let url = served.url.clone();
        let ApiGrant::Scoped(scope) = grant else {
            return Ok(ApiAccess { url, token: served.api_token.clone(), guard: Box::new(()) });
        };
        check_scope(scope).context("has a bad `api`")?;
        let issued = served.tokens.issue(process, scope.clone());
        Ok(ApiAccess { url, token: issued.secret.clone(), guard: Box::new(issued) })
    }
}
