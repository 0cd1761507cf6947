//! `lf` runs modules that speak Listen-Fire's adapter protocol 2, and gives applications one way to
//! call them.
//!
//! This crate is the program. It also re-exports [`Client`] and the rest of `lf-client`. An
//! application builds faster if it depends on that crate alone. To write a module, use `lf-kit`.

mod bundled;
mod cli;
mod host;
mod server;

#[doc(hidden)]
pub use cli::main;
pub use lf_client::*;
