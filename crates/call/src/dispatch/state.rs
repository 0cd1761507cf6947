//! What one call's dispatch shares with whoever holds the call's deadline.

use std::sync::{Arc, OnceLock};

use http::HeaderMap;
use lf_base::{Mask, Secret};
use lf_config::ModuleSpec;
use parking_lot::Mutex;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};

use super::timings::Timings;
use crate::modules::Instance;

#[derive(Default)]
pub struct DispatchState {
    /// Headers for this call alone.
    pub(crate) headers: HeaderMap,
    /// The call's secrets, to be masked in the output of whichever instance gets the call.
    pub(crate) secrets: Mutex<Vec<Arc<[Secret]>>>,
    /// Set if the call carries a secret: the module as it was configured when that was added.
    pub(crate) recipient: OnceLock<Arc<ModuleSpec>>,
    pub(crate) sent_to: Mutex<Option<(Arc<Instance>, u64)>>,
    pub(crate) timings: Timings,
}

impl DispatchState {
    pub(crate) fn add_secrets(&self, secrets: &Arc<[Secret]>) {
        let mut known = self.secrets.lock();
        if !secrets.is_empty() && !known.iter().any(|known| Arc::ptr_eq(known, secrets)) {
            known.push(Arc::clone(secrets));
        }
    }

    /// Says that the call carries a secret, which may go only to the address in `recipient`.
    pub(crate) fn reserve_for(&self, recipient: &Arc<ModuleSpec>) {
        self.recipient.get_or_init(|| Arc::clone(recipient));
    }

    /// The instance that the call may have reached, and the call's number there.
    pub(crate) fn sent_to(&self) -> Option<(Arc<Instance>, u64)> {
        self.sent_to.lock().clone()
    }

    /// Waits for `work` until `deadline`. If the call has been sent when that passes, or when this
    /// future is dropped, the work goes on in a task of its own until `call_deadline`. So the
    /// instance counts as busy for as long as it is, and only `call_deadline` casts doubt on it.
    pub(crate) async fn run<F: Future<Output: Send> + Send + Unpin + 'static>(
        &self,
        work: F,
        deadline: Instant,
        call_deadline: Instant,
    ) -> Result<F::Output, Elapsed> {
        let mut guard = DetachOnDrop { state: self, call_deadline, work: None };
        let output = timeout_at(deadline, guard.work.insert(work)).await?;
        guard.work = None;
        Ok(output)
    }

    pub(crate) fn teach_secrets_to(&self, mask: &Mask) {
        self.secrets.lock().iter().for_each(|secrets| mask.learn_shared(secrets));
    }
}

/// Moves the unfinished work of a dispatched call to a task of its own.
struct DetachOnDrop<'a, F: Future<Output: Send> + Send + Unpin + 'static> {
    state: &'a DispatchState,
    call_deadline: Instant,
    work: Option<F>,
}

impl<F: Future<Output: Send> + Send + Unpin + 'static> Drop for DetachOnDrop<'_, F> {
    fn drop(&mut self) {
        // A future that has panicked must not be polled again.
        if let Some(mut work) = self.work.take()
            && let Some((instance, number)) = self.state.sent_to()
            && !std::thread::panicking()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let call_deadline = self.call_deadline;
            runtime.spawn(async move {
                // Without this report a hung instance would look merely busy. The work still holds
                // its lease here, which tells whether it is the instance's oldest call.
                if timeout_at(call_deadline, &mut work).await.is_err() {
                    instance.traffic.note_timeout(number);
                }
            });
        }
    }
}
