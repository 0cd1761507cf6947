//! Starts processes, keeps them alive, stops them and collects their logs.
//!
//! The crate knows nothing of what a process does. A [`Service`] says what to run and when it is
//! ready, and a [`Supervised`] is the handle that starts and stops it. Each service has one `owner`
//! task, which drives the pure `lifecycle`. Each instance has one `runner` task, which owns its
//! [`Process`]. A call involves neither task: it takes a [`Lease`] from the published [`View`].

mod command;
mod error;
pub mod guardian;
mod health;
mod lease;
mod lifecycle;
pub mod logs;
mod message;
mod output;
mod owner;
mod process;
mod reaper;
mod runner;
mod sandbox;
mod service;
pub mod signals;
mod supervised;
pub mod sys;
mod traffic;
mod view;

pub use command::CommandBuilder;
pub use error::ServiceError;
pub use lease::Lease;
pub use output::OutputSink;
pub use process::{EXIT_GRACE, KILL_TIMEOUT, Process};
pub use reaper::{Reaper, describe_exit};
pub use sandbox::{Protected, ScratchDir};
pub use service::{Dependency, Service, StartDeadline};
pub use supervised::Supervised;
pub use traffic::Traffic;
pub use view::View;
