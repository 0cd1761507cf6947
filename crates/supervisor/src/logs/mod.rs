//! The output of `lf` and its processes, kept in bounded buffers and written to the console.
//!
//! Writing a line never blocks, whatever the console does.

mod buffer;
mod console;
mod format;
mod layer;
mod printable;
mod rotating;

pub use buffer::LogBuffer;
pub use console::Console;
pub use format::{Format, journal_prefix};
pub use layer::capture_tracing;
pub use printable::{plain, printable};
pub use rotating::RotatingFile;
