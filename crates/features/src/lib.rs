//! What a host offers on top of plain calls: events, actions, records, tokens and backups.
//!
//! Events and arrivals come in by a push, by [`webhooks`] or by a poll in [`schedules`]. The
//! [`inbox`] turns each into a receipt for every one of the [`listens`] that selects it, lands the
//! [`awaits`] that it matches, and commits both to the store before anything is acknowledged.
//! [`receipts`] then hands them to the application. [`events`] builds these parts and runs them.
//!
//! Everything that must last is in the store, so a restarted host, or another host, continues where
//! this one stopped.

pub mod actions;
pub mod awaits;
pub mod backup;
pub mod connections;
pub mod connectors;
mod edges;
mod error;
pub mod events;
pub mod inbox;
pub mod listens;
mod queues;
pub mod receipts;
mod recorded;
pub mod records;
mod running;
pub mod schedules;
pub mod services;
mod shared;
pub mod tokens;
mod wake;
pub mod webhooks;
