//! Requests to the limiter slot, which finish even if nobody waits for them.

use std::sync::Arc;

use lf_protocol::slots::Limiter;
use lf_protocol::{CallError, code};
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

#[derive(Clone)]
pub struct LimiterClient {
    pub limiter: Arc<dyn Limiter>,
    tasks: TaskTracker,
}

/// A request to the limiter. The request goes on if this is dropped.
pub struct PendingRequest<T>(oneshot::Receiver<Result<T, CallError>>);

impl LimiterClient {
    pub fn new(limiter: Arc<dyn Limiter>) -> Self {
        Self { limiter, tasks: TaskTracker::new() }
    }

    pub async fn settled(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Runs `request` to its end, so that a permit which is granted after its caller has left is
    /// still released.
    pub fn spawn<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T, CallError>> + Send + 'static,
    ) -> PendingRequest<T> {
        let (done, outcome) = oneshot::channel();
        // A permit may be dropped with the runtime itself.
        if tokio::runtime::Handle::try_current().is_ok() {
            self.tasks.spawn(async move {
                if let Err(Err(error)) = done.send(request.await) {
                    tracing::warn!("the limiter failed: {}", error.message);
                }
            });
        }
        PendingRequest(outcome)
    }
}

impl<T> PendingRequest<T> {
    pub async fn outcome(self) -> Result<T, CallError> {
        self.0.await.map_err(|_| CallError::new(code::MODULE_ERROR, "lf is shutting down"))?
    }
}
