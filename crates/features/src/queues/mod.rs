//! The store's durable queues, which hold receipts, schedules and awaits, and their workers.

mod checkpoint;
pub mod clock;
mod name;
mod notifier;
mod store;
pub mod stored;
mod worker;

pub use checkpoint::Checkpoint;
pub use name::{QueueName, RECEIPTS_PREFIX};
pub use store::{Queues, is_id, marker};
pub use worker::{Handler, Outcome, Worker};
