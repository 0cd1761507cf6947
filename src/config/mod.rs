//! A project's configuration: `lf.yaml`, each module's `lf-external.yaml`, and the secrets.
//!
//! This is the only place that reads YAML. Reading never stops at a problem, so that one run
//! reports them all; nor does it report what is only the consequence of another.

mod auth;
mod care;
mod connector;
mod core;
mod deliveries;
mod descriptions;
mod environment;
mod externals;
mod file;
mod fire;
mod hosts;
mod installs;
mod key;
mod listens;
mod location;
mod module;
mod outgoing;
mod problem;
mod project;
mod reader;
mod secret;
mod source;
mod timeouts;
mod trigger;
mod webhook;
mod yaml;

pub use self::auth::{Auth, AuthHeader, AwaitedAuth};
pub use self::care::{Health, Restart, Sandbox};
pub use self::connector::*;
pub use self::core::Filler;
pub use self::deliveries::Deliveries;
pub use self::descriptions::Description;
pub use self::fire::Fire;
pub use self::hosts::AllowHosts;
pub use self::installs::{Entry, field};
pub use self::key::KeySource;
pub use self::listens::Listen;
pub use self::location::Location;
pub use self::module::ModuleSpec;
pub use self::outgoing::{Outgoing, OutgoingError, OutgoingToken};
pub use self::problem::{Problem, Problems};
pub use self::project::{Project, TlsFiles};
pub use self::secret::Secret;
pub use self::source::{Process, Program, Runtime, Source};
pub use self::trigger::{Timetable, Triggered};

#[cfg(test)]
mod tests;
