//! A project's configuration: `lf.yaml`, each module's `lf-external.yaml`, and the secrets.
//!
//! Reading never stops at a problem, so that one run reports them all. A problem that is only the
//! consequence of another is not reported.

mod auth;
mod bridge;
mod bundled;
mod command;
mod connector;
mod core;
mod cron;
mod descriptions;
mod externals;
mod fire;
mod hosts;
mod installs;
mod key;
mod listens;
mod mcp;
mod module;
mod module_env;
mod module_file;
mod order;
mod otel;
mod outgoing;
mod plain_keys;
mod process_api;
mod process_env;
mod processes;
mod project;
mod ready;
mod scalars;
pub mod schema;
mod source;
mod supervision;
mod trigger;

pub use self::auth::AwaitedAuth;
pub use self::bridge::Bridge;
pub use self::bundled::{Bundle, Bundled, SlotFactory};
pub use self::connector::*;
pub use self::core::SlotBackend;
pub use self::cron::CronSchedule;
pub use self::descriptions::Description;
pub use self::fire::Fire;
pub use self::hosts::AllowHosts;
pub use self::installs::{Entry, field};
pub use self::key::KeySource;
pub use self::listens::{Deliveries, Listen, ListenEdge, Overrides};
pub use self::module::ModuleSpec;
pub use self::outgoing::OutgoingError;
pub use self::process_api::ApiGrant;
pub use self::processes::{ProcessSpec, SHELL};
pub use self::project::{ListenAddress, Project};
pub use self::ready::Ready;
pub use self::source::{Language, Process, Program, Runtime, Source};
pub use self::supervision::{Health, Restart, Sandbox, SandboxMode, Supervision, Timeouts};
pub use self::trigger::ListenTrigger;

#[cfg(test)]
mod tests;
