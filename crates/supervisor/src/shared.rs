//! What a service's handle, owner task and runners share: the published view, and their messages.

use std::ops::Deref;
use std::sync::Arc;

use lf_api::status::{LastExit, State};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::lifecycle::{InstanceId, Loss};
use crate::reaper::Tree;
use crate::service::{Service, ServiceError};

/// The state of a service, as its owner task last published it.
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
        let reachable =
            self.serving.iter().filter(|each| !S::traffic(each).unreachable.initialized());
        reachable.min_by_key(|instance| S::traffic(instance).in_flight())
    }
}

/// While a lease is held, its instance is not stopped before the drain's deadline.
pub struct Lease<S: Service> {
    instance: Arc<S::Instance>,
    call_number: u64,
}

impl<S: Service> Lease<S> {
    pub(crate) fn new(instance: &Arc<S::Instance>) -> Self {
        Self { instance: Arc::clone(instance), call_number: S::traffic(instance).begin() }
    }

    /// The instance and the call's number, for a later report on the call. They delay no stop.
    pub fn receipt(&self) -> (Arc<S::Instance>, u64) {
        (Arc::clone(&self.instance), self.call_number)
    }
}

impl<S: Service> Deref for Lease<S> {
    type Target = S::Instance;

    fn deref(&self) -> &S::Instance {
        &self.instance
    }
}

impl<S: Service> Drop for Lease<S> {
    fn drop(&mut self) {
        S::traffic(&self.instance).end();
    }
}

/// What the handle, the owner task and the runners of one service all hold.
pub struct Shared<S: Service> {
    pub name: String,
    pub service: Arc<S>,
    pub inbox: mpsc::Sender<Message<S>>,
    /// Only the owner task writes this.
    pub view: watch::Sender<View<S>>,
}

impl<S: Service> Shared<S> {
    pub fn error(&self, why: &str) -> ServiceError {
        ServiceError(format!("{} `{}` {why}", S::NOUN, self.name))
    }
}

pub type Reply = oneshot::Sender<Result<(), ServiceError>>;

pub enum Message<S: Service> {
    Command(Command<S>, Reply),
    Report(InstanceId, Report<S>),
    /// A call is waiting for an idle service.
    Demand,
}

impl<S: Service> Message<S> {
    /// Whether it may call for a new instance while the old one still runs.
    pub fn replaces_instances(&self) -> bool {
        matches!(
            self,
            Self::Command(Command::Restart | Command::Refresh | Command::Amend(_), _)
                | Self::Report(_, Report::Lost { loss: Loss::Unhealthy, .. })
        )
    }
}

/// The methods of [`Supervised`](crate::Supervised) describe these.
pub enum Command<S: Service> {
    Boot,
    Start,
    Stop { since: Instant },
    StopPermanently,
    Restart,
    Retry,
    Refresh,
    Amend(Arc<S::Spec>),
    AwaitSettled,
    IdleIfUnused,
}

/// What a runner tells the owner. `Gone` is always sent, and last.
pub enum Report<S: Service> {
    BlockedByDependency(String),
    Unblocked,
    Spawned(u32, Tree),
    Ready(Arc<S::Instance>),
    Lost { loss: Loss, why: String, last_output: String },
    Gone,
}
