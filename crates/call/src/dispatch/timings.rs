//! Where a call's time goes.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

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

/// A call's nanoseconds.
#[derive(Clone, Copy)]
pub struct Spent {
    pub total: u64,
    /// By [`Phase`].
    pub phases: [u64; 4],
}

/// Only the call's work writes this, and its caller may read it at any time, so it needs no lock.
pub struct Timings {
    pub started: Instant,
    /// For each phase, the sum of the times at which its waits have ended, less the sum of those
    /// at which they began. That is negative during a wait, and otherwise the time spent.
    balances: [AtomicI64; 4],
}

impl Default for Timings {
    fn default() -> Self {
        Self { started: Instant::now(), balances: Default::default() }
    }
}

impl Timings {
    /// Counts the time for which `work` waits. Work that is done at once costs no look at the clock.
    pub fn during<'a, F: Future>(
        &'a self,
        phase: Phase,
        mut work: Pin<&'a mut F>,
    ) -> impl Future<Output = F::Output> {
        poll_fn(move |context| {
            let poll = work.as_mut().poll(context);
            match poll.is_ready() {
                true => self.close(phase),
                false => self.open(phase),
            }
            poll
        })
    }

    /// Begins a wait, unless one is going on.
    pub fn open(&self, phase: Phase) {
        let balance = &self.balances[phase as usize];
        if let spent @ 0.. = balance.load(Relaxed) {
            balance.store(spent - self.now(), Relaxed);
        }
    }

    /// Ends the wait that is going on, if any.
    pub fn close(&self, phase: Phase) {
        let balance = &self.balances[phase as usize];
        if let open @ ..0 = balance.load(Relaxed) {
            balance.store(open + self.now(), Relaxed);
        }
    }

    /// The time so far. It includes a wait that is going on, as one is when a call times out.
    pub fn spent(&self) -> Spent {
        let (balances, now) = (self.balances.each_ref().map(|it| it.load(Relaxed)), self.now());
        let so_far = |balance: i64| if balance < 0 { balance + now } else { balance };
        Spent { total: now.unsigned_abs(), phases: balances.map(|it| so_far(it).unsigned_abs()) }
    }

    /// Counts from 1, so that it is greater than any time spent.
    fn now(&self) -> i64 {
        self.started.elapsed().as_nanos() as i64 + 1
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn waits_add_up_and_an_unfinished_one_counts() {
        let mut timings = Timings::default();
        for minutes in [2, 3] {
            timings.open(Phase::Waiting);
            timings.started -= minutes * MINUTE;
            timings.open(Phase::Waiting);
            timings.close(Phase::Waiting);
            timings.started -= MINUTE;
            timings.close(Phase::Waiting);
        }
        timings.open(Phase::Module);
        timings.started -= 7 * MINUTE;

        let (Spent { total, phases }, minute) = (timings.spent(), MINUTE.as_nanos() as u64);
        assert_eq!(total / minute, 14);
        assert_eq!(phases.map(|nanos| nanos / minute), [5, 0, 0, 7]);
    }
}
