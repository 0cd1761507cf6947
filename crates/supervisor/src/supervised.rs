//! The handle through which everything else sees and commands a service.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lf_api::status::State;
use lf_base::display_duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::owner::Owner;
use crate::service::{Dependency, Service, ServiceError};
use crate::shared::{Command, Lease, Message, Shared, View};

const INBOX_CAPACITY: usize = 32;

/// Dropping the handle kills the service's processes. Dropping a command's future does not cancel
/// the command.
pub struct Supervised<S: Service> {
    shared: Arc<Shared<S>>,
    _owner: AbortOnDropHandle<()>,
}

impl<S: Service> Supervised<S> {
    /// The service begins stopped.
    pub fn new(name: String, service: Arc<S>, spec: Arc<S::Spec>) -> Self {
        let (inbox, messages) = mpsc::channel(INBOX_CAPACITY);
        let view = watch::Sender::new(View::stopped(Arc::clone(&spec)));
        let shared = Arc::new(Shared { name, service, inbox, view });
        let owner = Owner::new(Arc::clone(&shared), spec);
        Self { shared, _owner: AbortOnDropHandle::new(tokio::spawn(owner.run(messages))) }
    }

    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// The result holds a read lock, so drop it soon.
    pub fn view(&self) -> watch::Ref<'_, View<S>> {
        self.shared.view.borrow()
    }

    /// Resolves once the view has changed since this call, or the service has been dropped.
    pub fn next_change(&self) -> impl Future<Output = ()> + use<S> {
        let mut view = self.shared.view.subscribe();
        async move { view.changed().await.unwrap_or(()) }
    }

    pub fn spec(&self) -> Arc<S::Spec> {
        Arc::clone(&self.view().spec)
    }

    /// As [`start`](Self::start), but leaves a lazy service for its first call to start.
    pub async fn boot(&self) -> Result<(), ServiceError> {
        self.command(Command::Boot).await
    }

    /// Returns when the service is ready or this attempt has failed. Attempts continue after that.
    pub async fn start(&self) -> Result<(), ServiceError> {
        self.command(Command::Start).await
    }

    /// Returns when no process is left. Calls in flight have `drainTimeout` from `since`.
    pub async fn stop(&self, since: Instant) -> Result<(), ServiceError> {
        self.command(Command::Stop { since }).await
    }

    /// As [`stop`](Self::stop), but a start that comes meanwhile or later is refused.
    pub async fn stop_permanently(&self) {
        let _ = self.command(Command::StopPermanently).await;
    }

    /// Returns when new instances take all calls and the old ones have gone. On an error the old
    /// ones keep serving.
    pub async fn restart(&self) -> Result<(), ServiceError> {
        self.command(Command::Restart).await
    }

    /// As [`start`](Self::start), but a stopped or idle service stays as it is.
    pub async fn retry(&self) -> Result<(), ServiceError> {
        self.command(Command::Retry).await
    }

    /// As [`restart`](Self::restart), but a stopped or idle service stays as it is.
    pub async fn refresh(&self) -> Result<(), ServiceError> {
        self.command(Command::Refresh).await
    }

    /// Replaces the spec. If the service runs, returns when instances of `spec` take all calls. On
    /// an error the old instances keep serving, and the old spec stays.
    pub async fn amend(&self, spec: Arc<S::Spec>) -> Result<(), ServiceError> {
        self.command(Command::Amend(spec)).await
    }

    /// Returns when replaced instances have gone, or the service has failed or been stopped.
    pub async fn settled(&self) {
        let _ = self.command(Command::AwaitSettled).await;
    }

    /// Stops a lazy service that has had no call since it started, without waiting for its idle
    /// timeout. Returns once it is no longer stopping.
    pub async fn idle_if_unused(&self) {
        let _ = self.command(Command::IdleIfUnused).await;
        let _ = self.shared.view.subscribe().wait_for(|view| view.state != State::Stopping).await;
    }

    /// Leases the least busy instance, waiting up to `startTimeout` for there to be one.
    pub async fn lease(&self) -> Result<Lease<S>, ServiceError> {
        // Taken under the view's lock, so that an instance which has left the view gains no calls.
        if let Some(instance) = self.view().least_busy() {
            return Ok(Lease::new(instance));
        }
        Box::pin(self.await_instance(Lease::new)).await
    }

    /// Leases every instance that is serving.
    pub fn lease_all(&self) -> Vec<Lease<S>> {
        self.view().serving.iter().map(Lease::new).collect()
    }

    /// Waits as [`lease`](Self::lease) does, but takes no lease.
    pub async fn ready(&self) -> Result<Arc<S::Instance>, ServiceError> {
        if let Some(instance) = self.view().least_busy() {
            return Ok(Arc::clone(instance));
        }
        Box::pin(self.await_instance(Arc::clone)).await
    }

    /// Returns once the service refuses calls, because it is stopped or has failed.
    pub async fn refusing(&self) -> ServiceError {
        let mut view = self.shared.view.subscribe();
        loop {
            if let Some(error) = self.refusal(&view.borrow_and_update()) {
                return error;
            }
            let _ = view.changed().await;
        }
    }

    async fn await_instance<T>(&self, take: fn(&Arc<S::Instance>) -> T) -> Result<T, ServiceError> {
        let (spec, state) = (self.spec(), self.view().state);
        // Trying a remote service again costs no more than the call, so calls skip its back-off.
        if state == State::Backoff && S::supervision(&spec).is_none() {
            self.retry().await?;
        }
        let mut view = self.shared.view.subscribe();
        let taken_or_refused = async {
            loop {
                let (outcome, is_idle) = {
                    let view = view.borrow_and_update();
                    let taken = view.least_busy().map(take).map(Ok);
                    (taken.or_else(|| self.refusal(&view).map(Err)), view.on_demand)
                };
                if let Some(outcome) = outcome {
                    return outcome;
                }
                if is_idle {
                    let _ = self.shared.inbox.send(Message::Demand).await;
                }
                let _ = view.changed().await;
            }
        };
        let limit = S::timeouts(&spec).start;
        timeout(limit, taken_or_refused).await.unwrap_or_else(|_| {
            let view = self.view();
            let cause = view.error.as_ref().map(|why| format!(": it {why}")).unwrap_or_default();
            let limit = display_duration(limit);
            let why = format!("was not ready within {limit} (startTimeout){cause}");
            Err(self.refusal(&view).unwrap_or_else(|| self.shared.error(&why)))
        })
    }

    /// The error for a call, if waiting for an instance is of no use.
    fn refusal(&self, view: &View<S>) -> Option<ServiceError> {
        let name = &self.shared.name;
        let why = match view.state {
            State::Ready | State::Completed | State::Idle => return None,
            State::Stopping if view.on_demand => return None,
            State::Stopping | State::Stopped => format!("is stopped; run `lf start {name}`"),
            State::Failed => {
                let cause = view.error.as_deref().unwrap_or("crashed");
                format!("has failed; run `lf start {name}`. It {cause}")
            }
            State::Starting | State::Backoff if view.has_been_ready => return None,
            State::Starting | State::Backoff => view.error.clone()?,
        };
        Some(self.shared.error(&why))
    }

    async fn command(&self, command: Command<S>) -> Result<(), ServiceError> {
        let (reply, outcome) = oneshot::channel();
        // If the owner has gone, `reply` is dropped and the error below says so.
        let _ = self.shared.inbox.send(Message::Command(command, reply)).await;
        outcome.await.unwrap_or_else(|_| Err(self.shared.error("is no longer supervised")))
    }
}

impl<S: Service> Dependency for Supervised<S> {
    fn name(&self) -> &str {
        &self.shared.name
    }

    fn becomes_ready(&self) -> BoxFuture<'_, bool> {
        // A start may outlast a call's patience, by waiting for a slow service of its own.
        let is_under_way = || {
            let view = self.view();
            view.state == State::Starting && view.error.is_none()
        };
        Box::pin(async move {
            while self.ready().await.is_err() {
                if !is_under_way() {
                    return false;
                }
            }
            true
        })
    }

    fn recovered(&self) -> BoxFuture<'_, ()> {
        let mut view = self.shared.view.subscribe();
        let is_usable = |view: &View<S>| {
            matches!(view.state, State::Ready | State::Completed) || view.on_demand
        };
        Box::pin(async move { drop(view.wait_for(is_usable).await) })
    }
}
