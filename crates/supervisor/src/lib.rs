//! Starts processes, keeps them alive, stops them and collects their logs.
//!
//! The crate knows nothing of what a process does. A [`Service`] says what to run and when it is
//! ready, and a [`Supervised`] is the handle that starts and stops it. Each service has one `owner`
//! task, which drives the pure `lifecycle`. Each instance has one `runner` task, which owns its
//! [`Process`]. A call involves neither task: it takes a [`Lease`] from the published [`View`].
//!
//! [`plain`] is the one service that the crate has of its own: a project's `processes`.

mod command;
mod descendants;
pub mod guardian;
mod health;
mod lifecycle;
pub mod logs;
pub mod memory;
mod network;
mod output;
mod owner;
pub mod plain;
mod ports;
mod process;
mod reaper;
mod registry;
mod runner;
mod sandbox;
mod service;
mod shared;
pub mod signals;
mod spawn;
mod supervised;
pub mod sys;
mod traffic;

pub use command::CommandBuilder;
pub use output::OutputSink;
pub use process::{EXIT_GRACE, KILL_TIMEOUT, Process, ScratchDir};
pub use reaper::{Reaper, describe_exit};
pub use registry::Registry;
pub use sandbox::Protected;
pub use service::{Dependency, Service, ServiceError, StartDeadline};
pub use shared::{Lease, View};
pub use spawn::Command;
pub use supervised::Supervised;
pub use traffic::Traffic;
