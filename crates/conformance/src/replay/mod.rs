//! Answers requests from a recording, and says whether they conform to it.

mod compare;
mod conversation;
mod driver;
mod recorded_module;
mod script;
#[cfg(test)]
mod tests;

pub use conversation::{Divergence, ReplayRequest, Verdict};
pub use driver::Replay;
pub use recorded_module::RecordedModule;
pub use script::Script;
