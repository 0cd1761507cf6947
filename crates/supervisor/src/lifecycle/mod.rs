//! Decides which instances of a service should exist: a pure function of state, event and time.

mod backoff;
mod events;
mod machine;
#[cfg(test)]
mod tests;

pub use events::{Action, Event, InstanceId, Loss, Plan, Policy};
pub use machine::Lifecycle;
