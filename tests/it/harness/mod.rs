//! What every test needs: a project in a temporary folder, guarded processes, and an HTTP client.

mod door;
mod example;
mod host;
mod http;
pub mod issuer;
pub mod postgres;
mod process;
pub mod procfs;
mod project;
mod rogues;
mod spy;

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd::{Uid, User};

pub use self::door::Door;
pub use self::example::example;
pub use self::host::Host;
pub use self::http::{Client, Endpoint, Pending, Response};
pub use self::process::Process;
pub use self::project::{LF, Project};
pub use self::spy::Spy;

/// How long any wait may last. Only a failing test gets near it.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(45);

/// A path in this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The test's own user, or `nobody` if that is root.
pub fn unprivileged() -> u32 {
    match Uid::effective() {
        own if own.is_root() => User::from_name("nobody").unwrap().unwrap().uid.as_raw(),
        own => own.as_raw(),
    }
}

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

/// Asserts that a text, or a JSON value as it prints, holds every one of `parts`.
#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "expected `{part}` in:\n{text}");
    }
}

/// Asserts that a text, or a JSON value as it prints, holds none of `parts`.
#[track_caller]
pub fn assert_omits(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
    }
}
