//! What a host offers on top of plain calls: events, actions, records and backups.

pub mod backup;
pub mod connections;
pub mod connectors;
pub mod events;
pub mod records;
pub mod services;
