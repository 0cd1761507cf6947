//! The module's log.

use std::fmt::Display;
use std::io::{self, Write};

/// Writes to stderr, since the host looks for the `listening` line on stdout. The line goes in one
/// write, because the server shares the stream and the host masks secrets line by line.
pub(crate) fn line(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
