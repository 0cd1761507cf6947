//! The store's durable queues, which hold receipts, deliveries, schedules and awaits, and their
//! workers.

mod backlogs;
mod limit;
pub mod retention;
mod store;
pub mod stored;
mod worker;

pub use backlogs::{Backlog, Backlogs};
pub use store::{
    CLOCK_MARKER_PREFIX, DELIVERIES_PREFIX, QueueName, Queues, RECEIPTS_PREFIX, is_id, marker,
};
pub use stored::Checkpoint;
pub use worker::{Handler, Outcome, Worker};
