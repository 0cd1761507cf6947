//! Recordings of runs: a line of JSON for each, in the host kit's format.

mod draft;
mod file;
mod format;
mod private;
mod recorder;

pub use format::{Exchange, READ_VERSIONS, Recording, WRITE_VERSION};
pub use private::make_private;
pub(crate) use recorder::RecordedCall;
pub use recorder::{RecordError, Recorder};
