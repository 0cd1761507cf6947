//! Holds back the processes that have `api` until the API answers and the listens are in force.

use std::sync::Arc;

use anyhow::Context;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lf_base::Secret;
use lf_config::ProcessSpec;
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
    pub token: Secret,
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
    fn admit(&self, _: &ProcessSpec) -> anyhow::Result<ApiAccess> {
        let state = self.0.borrow();
        let ServedApi { url, token } = state.served.as_ref().context("has no API to use")?;
        Ok(ApiAccess { url: url.clone(), token: token.clone(), guard: Box::new(()) })
    }
}
