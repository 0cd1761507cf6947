//! The state of a service, as its owner task last published it.

use std::sync::Arc;

use lf_api::status::{LastExit, State};

use crate::service::Service;

pub struct View<S: Service> {
    pub spec: Arc<S::Spec>,
    pub state: State,
    /// The description of the newest instance that has served, even if that instance has gone.
    pub description: Option<S::Description>,
    pub serving: Vec<Arc<S::Instance>>,
    pub pids: Vec<u32>,
    pub restarts: u64,
    /// What the status shows of the last failure, until the service recovers.
    pub error: Option<String>,
    pub last_exit: Option<LastExit>,
    /// Whether a call starts the service.
    pub(crate) on_demand: bool,
    /// Whether it has been ready since it was last started. If so, calls wait through a failure.
    pub(crate) has_been_ready: bool,
}

impl<S: Service> View<S> {
    pub(crate) fn stopped(spec: Arc<S::Spec>) -> Self {
        Self {
            spec,
            state: State::Stopped,
            description: None,
            serving: Vec::new(),
            pids: Vec::new(),
            restarts: 0,
            error: None,
            last_exit: None,
            on_demand: false,
            has_been_ready: false,
        }
    }

    pub(crate) fn least_busy(&self) -> Option<&Arc<S::Instance>> {
        let reachable = self.serving.iter().filter(|instance| S::traffic(instance).is_reachable());
        reachable.min_by_key(|instance| S::traffic(instance).in_flight())
    }
}
