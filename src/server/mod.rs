//! The host's HTTP listeners and routes. They translate, and decide nothing.
//!
//! `accept` takes connections, `connection` serves one, `threads` says where and `phase` for how long.
//! `router` picks each request's handler, unless `lean` has, and `table` lists the routes.
//! `access` and `scoped` hold scoped tokens to theirs.

mod accept;
mod access;
mod activity;
mod admission;
mod auth;
mod body;
mod connection;
mod doors;
mod double;
mod extract;
mod handlers;
mod lean;
mod listeners;
mod load;
mod members;
mod openapi;
mod phase;
mod response;
mod router;
mod scoped;
mod socket;
mod standalone;
mod table;
mod threads;

pub use double::Double;
pub use listeners::Server;
pub use socket::Listener;
pub use standalone::serve_with_kv;
pub use table::description;
