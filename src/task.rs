//! Ownership of background work.

use tokio::sync::watch;
use tokio::task::JoinHandle;

/// A spawned task that ends when this handle is dropped.
#[derive(Debug)]
pub struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Work that runs to its end whether or not anyone waits for it, and that a shutdown waits for.
#[derive(Clone, Default)]
pub struct Errands(watch::Sender<()>);

impl Errands {
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        let under_way = self.0.subscribe();
        tokio::spawn(async move {
            let _under_way = under_way;
            work.await
        })
    }

    pub fn is_busy(&self) -> bool {
        !self.0.is_closed()
    }

    pub async fn settled(&self) {
        self.0.closed().await;
    }
}
