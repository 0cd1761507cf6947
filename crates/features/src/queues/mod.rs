//! The store's durable queues, which hold receipts, schedules and awaits, and their workers.

pub mod clock;
mod limit;
pub mod retention;
mod store;
pub mod stored;
mod worker;

pub use store::{QueueName, Queues, RECEIPTS_PREFIX, is_id, marker};
pub use stored::Checkpoint;
pub use worker::{Handler, Outcome, Worker};
