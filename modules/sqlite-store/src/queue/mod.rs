//! The queue operations.

mod claim;
mod commit;
mod list;
mod move_and_sweep;
mod rows;
mod sizes;
mod sql;

pub(crate) use self::rows::{State, item};
