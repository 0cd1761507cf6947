//! Reads typed values from a YAML file, and reports each problem with its line.
//!
//! This is the only crate that parses the YAML that users write.

pub mod file;
mod parse;
mod problem;
mod reader;
mod variables;

pub use problem::{Problem, Problems, Report, quoted, short};
pub use reader::{Document, ENGINE_KEYS, Table, Value};
pub use variables::Variables;
