//! The call path: what happens to a call between its caller and `dispatch`.
//!
//! `caller` has the entry points. A `call` holds one call's state and its deadline, and `pipeline`
//! runs the steps in order. Each other file is one step.

mod call;
mod caller;
mod files;
mod limits;
mod metrics;
mod options;
mod params;
mod pipeline;
mod plugins;
mod recording;
mod spend;

pub use caller::{CallPath, Caller};
pub use files::PublicUrl;
pub use options::{Options, Redactor};
pub use pipeline::CallPathParts;
