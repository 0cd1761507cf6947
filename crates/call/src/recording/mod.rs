//! Recordings of runs: a line of JSON for each, in the host kit's format.

mod comparable;
mod draft;
mod file;
mod format;
mod masking;
mod notes;
mod playback;
mod private;
mod recorder;

pub use comparable::{GENERATED, comparable, fingerprint};
pub use format::{Exchange, READ_VERSIONS, Recording, WRITE_VERSION};
pub(crate) use masking::{learn_webhook_keys, mask_twice};
pub use notes::{NOTES_VERSION, Note, NoteKind};
pub use playback::{Cause, DIVERGED, Playback};
pub use private::make_private;
pub(crate) use recorder::RecordedCall;
pub use recorder::{RecordError, Recorder};
