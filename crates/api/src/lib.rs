//! The requests, answers and errors of a host's `/v1` routes.
//!
//! The types will grow, so they are `non_exhaustive`. The `host` feature lifts that for the crates
//! that build them.

pub mod actions;
pub mod awaits;
pub mod catalog;
pub mod connections;
pub mod logs;
pub mod push;
pub mod receipts;
pub mod reload;
pub mod runs;
pub mod status;
pub mod wire;
pub mod writes;
