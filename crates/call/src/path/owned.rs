//! A dispatched call belongs to the host, not to its caller.
//!
//! The call runs in its caller's task, which costs no spawn and no hand-off. Only if the caller
//! leaves after dispatch does it move to a task of its own, to hold what it holds until the module
//! has answered.

use std::pin::Pin;

use tokio::time::{Instant, timeout_at};

use crate::dispatch::DispatchState;

/// The outcome of `work`, or `None` at `deadline`. Work that was dispatched has until `end`,
/// whether or not anyone still waits for it.
pub async fn run<F>(
    work: F,
    dispatch_state: &DispatchState,
    deadline: Instant,
    end: Instant,
) -> Option<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut call = Unfinished { work: Some(Box::pin(work)), dispatch_state, end };
    let outcome = timeout_at(deadline, call.work.as_mut()?).await.ok()?;
    call.work = None;
    Some(outcome)
}

struct Unfinished<'a, F: Future<Output: Send> + Send + 'static> {
    work: Option<Pin<Box<F>>>,
    dispatch_state: &'a DispatchState,
    end: Instant,
}

impl<F: Future<Output: Send> + Send + 'static> Drop for Unfinished<'_, F> {
    fn drop(&mut self) {
        // A future that has panicked must not be polled again.
        if let Some(work) = self.work.take()
            && let Some((instance, number)) = self.dispatch_state.receipt()
            && !std::thread::panicking()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let finishing = timeout_at(self.end, work);
            runtime.spawn(async move {
                // No caller is left to report the timeout, without which a hung copy passes for busy.
                if finishing.await.is_err() {
                    instance.traffic.note_timeout(number);
                }
            });
        }
    }
}
