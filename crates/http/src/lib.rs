//! HTTP/1.1 over a Unix socket, TCP or TLS, on pooled connections.
//!
//! Nothing here uses a proxy, and only [`fetch`] follows a redirect. A request is sent again only
//! if none of it was written, and every error tells whether the server may have received it.

mod auth;
pub mod budget;
mod client;
mod collector;
mod connect;
mod connection;
pub mod descriptors;
mod endpoint;
mod fetch;
mod google;
mod policy;
pub mod tls;
mod waiters;

pub use auth::{Auth, AuthHeader, Outgoing, OutgoingToken};
pub use client::Client;
pub use collector::{Collector, TooLarge, TooSlow};
pub use connect::{listen, reachable};
pub use connection::{Connection, Download, ExchangeError, Reply};
pub use endpoint::{Endpoint, SendError};
pub use fetch::{FetchError, fetch};
pub use waiters::Waiters;
