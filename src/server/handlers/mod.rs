//! The handlers of the routes that applications and operators use. `table.rs` gives their paths.

pub mod awaits;
pub mod control;
pub mod credentials;
pub mod dashboard;
pub mod events;
pub mod files;
pub mod gateway;
pub mod history;
pub mod listens;
pub mod mcp;
pub mod records;
pub mod simulate;
pub mod tokens;
pub mod webhooks;
