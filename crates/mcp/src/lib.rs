//! Offers a host's modules to agents, as tools of the Model Context Protocol.
//!
//! There is one server, and it keeps nothing between requests. [`answer`] serves one request to
//! `/mcp` through a [`Backend`], which the host implements with its own routes. [`relay`] is
//! `lf mcp`: it carries the messages of stdio to that route.
//!
//! Both return boxed futures, so that rmcp's generic code is compiled here and not in their callers.

mod backend;
mod failure;
mod server;
mod stdio;
mod tools;

pub use backend::{Backend, Outline, Target};
pub use server::answer;
pub use stdio::relay;
pub use tools::{Permission, Tools};
