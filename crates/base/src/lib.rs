//! What several layers of `lf` share and no library gives.

mod atomic_file;
mod backoff;
pub mod clock;
mod file_identity;
pub mod json;
mod mask;
pub mod money;
pub mod readable;
mod secret;
pub mod size;
pub mod suggest;

pub use atomic_file::AtomicFile;
pub use backoff::Backoff;
pub use file_identity::{FileIdentity, FileLost};
pub use lf_protocol::display_duration;
pub use mask::Mask;
pub use secret::Secret;
