//! What the owner task receives from the service's handle and from its runners.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::error::ServiceError;
use crate::lifecycle::{InstanceId, Loss};
use crate::service::Service;

pub type Reply = oneshot::Sender<Result<(), ServiceError>>;

pub enum Message<S: Service> {
    Command(Command<S>, Reply),
    Report(InstanceId, Report<S>),
    /// A call is waiting for an idle service.
    Demand,
}

/// The methods of [`Supervised`](crate::Supervised) describe these.
pub enum Command<S: Service> {
    Boot,
    Start,
    Stop { since: Instant },
    StopPermanently,
    Restart,
    Amend(Arc<S::Spec>),
    AwaitSettled,
}

/// What a runner tells the owner. `Gone` is always sent, and last.
pub enum Report<S: Service> {
    /// The instance is waiting for a dependency that has failed.
    Blocked(String),
    Unblocked,
    Spawned(u32),
    Ready(Arc<S::Instance>),
    Lost(Failure),
    Gone,
}

pub struct Failure {
    pub loss: Loss,
    pub why: String,
    /// The process's last output, worded to follow `why`.
    pub last_output: String,
}
