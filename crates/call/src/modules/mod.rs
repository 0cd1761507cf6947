//! A project's modules and their running instances.

pub use lf_supervisor::{
    Handshake, HostInfo, Installs, Instance, Lease, Module, ModuleError, Process, Supervisor,
};
