//! Where a call's time goes.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// What a call can wait for.
#[derive(Clone, Copy)]
pub enum Phase {
    /// For the module to start, or for a connection to it.
    Waiting,
    Limiter,
    Refresh,
    Module,
}

/// The time spent in each [`Phase`].
pub type Spent = [Duration; 4];

#[derive(Default)]
pub struct Timings(Mutex<(Spent, Option<(Phase, Instant)>)>);

impl Timings {
    /// Counts the time for which `work` waits. Work that is done at once costs no look at the clock.
    pub fn during<'a, F: Future>(
        &'a self,
        phase: Phase,
        mut work: Pin<&'a mut F>,
    ) -> impl Future<Output = F::Output> {
        let mut has_waited = false;
        poll_fn(move |context| {
            let poll = work.as_mut().poll(context);
            match (poll.is_ready(), has_waited) {
                (false, false) => {
                    has_waited = true;
                    self.open(phase);
                }
                (true, true) => drop(self.close()),
                _ => {}
            }
            poll
        })
    }

    pub fn open(&self, phase: Phase) {
        self.0.lock().1 = Some((phase, Instant::now()));
    }

    /// Ends the wait that is going on, as one is when a call times out, and gives the totals.
    pub fn close(&self) -> Spent {
        let (spent, current) = &mut *self.0.lock();
        if let Some((phase, since)) = current.take() {
            spent[phase as usize] += since.elapsed();
        }
        *spent
    }
}
