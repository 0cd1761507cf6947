//! What the bundled modules of the `files` slot share. They all give a document the same URI, so
//! that it keeps its ref when it moves from one to another.

mod object;
mod serve;

use std::time::Duration;

pub use self::object::{LAYOUT, Object, unknown};
pub use self::serve::module;

/// A draft that has not been written for this long is abandoned.
pub const DRAFT_TIMEOUT: Duration = Duration::from_secs(3600);

/// Every optional method of the slot.
pub const OPTIONAL_METHODS: &[&str] = &[
    "files.read",
    "files.list",
    "files.delete",
    "files.begin",
    "files.write",
    "files.finish",
    "files.sweep",
];
