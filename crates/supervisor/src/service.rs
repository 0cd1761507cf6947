//! What the supervisor must be told about the thing that it runs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::BoxFuture;
use lf_base::display_duration;
use lf_config::{Supervision, Timeouts};
use nix::sys::signal::Signal;
use tokio::time::{Instant, timeout_at};

use crate::process::Process;
use crate::traffic::Traffic;

/// A kind of thing that can be supervised.
///
/// Every error completes a sentence that begins with the service's name, and holds no secret. Any
/// of the futures may be dropped before it ends.
pub trait Service: Send + Sync + 'static {
    /// What messages call a service of this kind.
    const NOUN: &str;

    /// The configuration of one service. A reload may replace it.
    type Spec: Send + Sync;
    /// What an instance holds from its launch until its process has ended.
    type Launched: Send + Sync;
    /// What a ready instance holds. Callers reach it through a lease.
    type Instance: Send + Sync;
    /// What is remembered of an instance after it has gone.
    type Description: Send + Sync;

    fn timeouts(spec: &Self::Spec) -> Timeouts;

    /// The restart policy and the limits. A remote service, which someone else runs, has none.
    fn supervision(spec: &Self::Spec) -> Option<&Supervision>;

    /// The services that must be ready before each launch.
    fn dependencies(&self, spec: &Self::Spec) -> impl Iterator<Item = Arc<dyn Dependency>> + Send;

    /// Spawns the process of a new instance, unless the service is remote.
    fn launch(
        &self,
        spec: &Arc<Self::Spec>,
        deadline: StartDeadline,
    ) -> impl Future<Output = Result<Self::Launched>> + Send;

    fn process(launched: &Self::Launched) -> Option<&Process>;

    /// Waits until the instance is ready. An exit meanwhile fails the start, unless that same exit
    /// completes this future.
    fn ready(
        &self,
        launched: &Self::Launched,
        deadline: StartDeadline,
    ) -> impl Future<Output = Result<Self::Instance>> + Send;

    /// Checks that a ready instance still answers within `timeout`.
    fn probe(
        instance: &Self::Instance,
        timeout: Duration,
    ) -> impl Future<Output = Result<()>> + Send;

    fn traffic(instance: &Self::Instance) -> &Traffic;

    fn describe(instance: &Self::Instance) -> Self::Description;

    /// Identifies an instance that has no process in the log.
    fn address(instance: &Self::Instance) -> String;

    /// Closes the connections to an instance that has drained and is about to be stopped.
    fn disconnect(instance: &Self::Instance);

    /// Ends what was launched. There is no `grace` if the process has exited or was never ready.
    fn stop(launched: &Self::Launched, grace: Option<Duration>) -> impl Future<Output = ()> + Send {
        async move {
            match (Self::process(launched), grace) {
                (Some(process), Some(grace)) => process.stop(Signal::SIGTERM, grace).await,
                (Some(process), None) => process.kill().await,
                (None, _) => {}
            }
        }
    }
}

/// A service could not do what was asked of it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServiceError(pub(crate) String);

/// A supervised service of any kind, as seen by a service that starts after it.
pub trait Dependency: Send + Sync {
    fn name(&self) -> &str;

    /// Waits for the start that is under way, and returns whether the service became ready.
    fn becomes_ready(&self) -> BoxFuture<'_, bool>;

    /// Waits until the service is ready or idle, however often it fails meanwhile.
    fn recovered(&self) -> BoxFuture<'_, ()>;
}

/// The `startTimeout` that all the steps of one start share.
#[derive(Clone, Copy)]
pub struct StartDeadline {
    at: Instant,
    timeout: Duration,
}

impl StartDeadline {
    pub(crate) fn after(timeout: Duration) -> Self {
        Self { at: Instant::now() + timeout, timeout }
    }

    /// Runs one step. If time runs out, the error says that the service "did not `action`".
    pub async fn run<T>(self, action: &str, step: impl Future<Output = T>) -> Result<T> {
        timeout_at(self.at, step).await.map_err(|_| {
            anyhow!("did not {action} within {} (startTimeout)", display_duration(self.timeout))
        })
    }
}
