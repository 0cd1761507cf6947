//! Records and files, as an application wants them: each request here makes several calls.

mod catalog;
mod open;
mod own_writes;
mod write;

pub use catalog::catalog;
pub use open::{OpenError, Opened, open, owner_of};
pub(crate) use own_writes::OwnWrites;
pub use write::Records;
