//! The host's HTTP listeners and routes. They translate, and decide nothing.
//!
//! `accept` takes connections, `router` picks each request's handler, and `table` lists the routes.

mod accept;
mod activity;
mod admission;
mod auth;
mod body;
mod doors;
mod double;
mod extract;
mod handlers;
mod listeners;
mod openapi;
mod response;
mod router;
mod standalone;
mod table;

pub use accept::Listener;
pub use double::Double;
pub use listeners::Server;
pub use standalone::serve_with_kv;
pub use table::description;
