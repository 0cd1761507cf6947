//! Recordings of runs: a line of JSON for each, in the host kit's format.

mod draft;
mod file;
mod format;
mod recorder;

pub use format::{Exchange, READ_VERSIONS, Recording, WRITE_VERSION};
pub(crate) use recorder::RecordedCall;
pub use recorder::{RecordError, Recorder};
