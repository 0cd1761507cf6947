//! Permits that were asked for on behalf of the calls that are next in line.
//!
//! One call at a time asks the limiter. If the limiter takes a round trip to answer, that call asks
//! for those behind it too, so that a caller is not held to one call for each round trip.

use parking_lot::Mutex;

/// The most permits that are asked for at once.
const MAX_BATCH: usize = 128;

/// One caller's spare permits. There are never more of them than calls that want one.
pub struct Spares<P>(Mutex<State<P>>);

struct State<P> {
    permits: Vec<P>,
    wanted: usize,
    /// Doubles while the limiter grants everything, so that a full limit is not asked in bulk.
    max_batch: usize,
}

/// Counts a call as wanting a permit, until it is dropped.
pub struct Want<'a, P>(&'a Spares<P>);

impl<P> Default for Spares<P> {
    fn default() -> Self {
        Self(Mutex::new(State { permits: Vec::new(), wanted: 0, max_batch: 1 }))
    }
}

impl<P> Spares<P> {
    pub fn want(&self) -> Want<'_, P> {
        self.0.lock().wanted += 1;
        Want(self)
    }

    /// How many permits to ask for.
    pub fn batch_size(&self) -> usize {
        let state = self.0.lock();
        state.wanted.min(state.max_batch)
    }

    /// Learns from the limiter's answer to a batch.
    pub fn resize_batch(&self, asked: usize, granted: usize) {
        let max_batch = &mut self.0.lock().max_batch;
        let next = if granted < asked { granted } else { (2 * granted).max(*max_batch) };
        *max_batch = next.clamp(1, MAX_BATCH);
    }

    pub fn keep(&self, permits: Vec<P>) {
        self.change(|state| state.permits.extend(permits));
    }

    pub fn take(&self) -> Option<P> {
        self.0.lock().permits.pop()
    }

    pub fn clear(&self) {
        let _released = std::mem::take(&mut self.0.lock().permits);
    }

    /// Then drops the permits that nobody wants, outside the lock.
    fn change(&self, change: impl FnOnce(&mut State<P>)) {
        let mut state = self.0.lock();
        change(&mut state);
        let kept = state.wanted.min(state.permits.len());
        let _released = state.permits.split_off(kept);
        drop(state);
    }
}

impl<P> Drop for Want<'_, P> {
    fn drop(&mut self) {
        self.0.change(|state| state.wanted -= 1);
    }
}
