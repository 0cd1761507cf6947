//! What every test needs: a project in a temporary folder, guarded processes, and an HTTP client.

mod door;
mod example;
pub mod garage;
mod host;
mod http;
pub mod issuer;
mod mentions;
mod port;
pub mod postgres;
mod process;
pub mod procfs;
mod project;
mod rogues;
mod spy;
pub mod tutorial;
mod wait;

pub use self::door::Door;
pub use self::example::{LF, example, repository};
pub use self::host::Host;
pub use self::http::{Client, Endpoint, Pending, Response};
pub use self::mentions::{assert_mentions, assert_omits};
pub use self::port::free_port;
pub use self::process::{Output, Process, unprivileged};
pub use self::project::Project;
pub use self::spy::Spy;
pub use self::wait::{WAIT_TIMEOUT, eventually, in_parallel, wait_for};

/// The length or the seed of a stress test, which the environment may set.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}
