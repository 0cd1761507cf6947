//! Checks a module against the protocol, and a core module against its slot's contract.

mod adapter;
mod client;
mod envelope;
mod hosted;
mod plugins;
mod real_connection;
pub mod replay;
mod report;
mod run;
mod slots;
mod stub_host;
mod suites;
mod temp_project;

pub use hosted::{HostParts, check as check_hosted};
pub use report::{Finding, Line, Report};
pub use run::{Plan, ScratchType};
pub use suites::check_url;
pub use temp_project::TempProject;
