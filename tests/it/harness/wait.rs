//! Waits for conditions and for threads.

use std::thread;
use std::time::{Duration, Instant};

/// How long any wait may last. Only a failing test gets near it.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(45);

/// Waits until `probe` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Runs `job` on `count` threads, and returns the results in order.
pub fn in_parallel<T: Send>(count: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let job = &job;
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || job(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
