//! Checks a module against the protocol, and a core module against its slot's contract.

mod adapter;
mod client;
mod doors;
mod envelope;
mod hosted;
mod peer;
mod plan;
mod plugins;
mod remote;
pub mod replay;
mod report;
mod run;
mod slots;
mod stub_host;
mod suites;
mod temp_project;

pub use hosted::{HostParts, check as check_hosted};
pub use plan::{Plan, ScratchType};
pub use remote::check as check_url;
pub use report::{Finding, Line, Report};
pub use temp_project::TempProject;
