//! The output of `lf` and its processes, kept in bounded buffers and written to the console.
//!
//! Writing a line never blocks, whatever the console does.

mod buffer;
mod console;
mod limited;
mod printable;
mod rotating;

pub use buffer::{LogBuffer, capture_tracing};
pub use console::{Console, Format, journal_prefix};
pub use limited::LimitedLog;
pub use printable::{plain, printable};
pub use rotating::RotatingFile;
