//! The one call path: what happens to a call between its caller and a module.

pub mod authorizer;
pub mod credentials;
pub mod dispatch;
pub mod files;
pub mod history;
pub mod limits;
pub mod metrics;
pub mod modules;
pub mod path;
pub mod recording;
pub mod runs;
pub mod scope;
pub mod slots;
