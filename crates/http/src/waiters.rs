//! Counts the tasks that are waiting for something, so that those who hold it can give way.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub struct Waiters(AtomicUsize);

impl Waiters {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn count(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Counts one more, until the result is dropped.
    pub fn join(&self) -> impl Drop + Send {
        self.0.fetch_add(1, Relaxed);
        Waiter(self)
    }
}

struct Waiter<'a>(&'a Waiters);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}
