//! Recordings of runs: a line of JSON for each, in the host kit's format.

mod draft;
mod file;
mod format;
mod masking;
mod private;
mod recorder;

pub use format::{Exchange, READ_VERSIONS, Recording, WRITE_VERSION};
pub(crate) use masking::{learn_webhook_keys, mask_twice};
pub use private::make_private;
pub(crate) use recorder::RecordedCall;
pub use recorder::{RecordError, Recorder};
