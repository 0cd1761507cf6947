//! Notices that the wall clock has been set, or that the machine has woken from a suspend. The
//! runtime's timers see neither.

/// Resolves at the first change after this call.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn next() -> impl Future<Output = ()> {
    use std::io;
    use std::os::fd::OwnedFd;

    use nix::sys::time::TimeSpec;
    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    // The kernel cancels this timer whenever the wall clock moves against the monotonic clock.
    // With an expiry of zero it never fires otherwise.
    let flags = TimerSetTimeFlags::TFD_TIMER_ABSTIME | TimerSetTimeFlags::TFD_TIMER_CANCEL_ON_SET;
    let never = Expiration::OneShot(TimeSpec::new(0, 0));
    let timer = TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_CLOEXEC)
        .and_then(|timer| timer.set(never, flags).map(|()| timer));
    let cancelled = async move {
        let timer = OwnedFd::from(timer?);
        // SAFETY: the `AsyncFd` owns the descriptor, which so stays open and the same.
        let watched = unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) };
        let watched = watched.map_err(|error| io::Error::other(error.to_string()))?;
        drop(watched.readable().await?);
        io::Result::Ok(())
    };
    async {
        if let Err(error) = cancelled.await {
            tracing::debug!("cannot watch the wall clock: {error}");
            std::future::pending().await
        }
    }
}

/// Other systems announce no change.
#[cfg(not(target_os = "linux"))]
pub fn next() -> impl Future<Output = ()> {
    std::future::pending()
}
