//! The requests, queries, answers and errors of a host's `/v1` routes and of its doors.
//!
//! What an application can name through `lf-client` is `non_exhaustive`, because it will grow. The
//! `host` feature lifts that for the crates that build the answers, and derives the JSON Schemas of
//! the OpenAPI description. The doc comments here are that description's text.

pub mod actions;
pub mod arrivals;
pub mod awaits;
pub mod calls;
pub mod catalog;
pub mod connections;
pub mod control;
pub mod error;
pub mod files;
pub mod history;
pub mod limits;
pub mod listens;
pub mod logs;
pub mod mcp;
pub mod plugins;
pub mod push;
pub mod receipts;
pub mod reload;
pub mod runs;
#[cfg(feature = "host")]
pub mod schemas;
pub mod status;
mod time_formats;
pub mod tokens;
pub mod upgrade;
pub mod webhooks;
pub mod writes;
