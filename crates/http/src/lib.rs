//! HTTP/1.1 over a Unix socket, TCP or TLS, on pooled connections.
//!
//! Nothing here uses a proxy, and only [`fetch`] follows a redirect. A request is sent again only
//! if none of it was written, and every error tells whether the server may have received it.

mod auth;
mod client;
mod connect;
mod connection;
mod endpoint;
mod fetch;
mod google;
mod policy;
pub mod tls;

pub use auth::{Auth, AuthHeader, Outgoing, OutgoingToken};
pub use client::Client;
pub use connect::{listen, reachable};
pub use connection::{Collector, Connection, Download, ExchangeError, Reply, TooLarge};
pub use endpoint::{Endpoint, SendError};
pub use fetch::{FetchError, fetch};
