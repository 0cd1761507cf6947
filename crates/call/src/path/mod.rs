//! The call path: what happens to a call between its caller and `dispatch`.
//!
//! `caller` has the entry points. A `call` holds one call's state and its deadline, and `pipeline`
//! runs the steps in order. `fill`, `params` and `files` are the longer steps.

mod call;
mod caller;
mod files;
mod fill;
mod inbound;
mod params;
mod pipeline;

pub use call::{MAX_OVERRUN, Options, Redactor};
pub use caller::{CallPath, Caller, Rejected};
pub use files::PublicUrl;
pub use fill::{filled, mutation_context};
pub use inbound::{WEBHOOK_PREFIX, inbound, webhook_path};
pub use pipeline::Pipeline;
