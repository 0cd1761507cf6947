//! Writes types for the Node and Python clients from a project's catalogs. It does no I/O.
//!
//! `build/` turns catalogs into a [`Model`], which knows no language, and a printer for each language
//! writes that out. The output only declares types: its one function returns its argument.
//! Whatever a module has named or described reaches the output through `text.rs`.
//! `json_schema.rs` prints the same model for agents.

mod build;
mod json_schema;
mod model;
mod python;
mod text;
mod typescript;

pub use build::model;
pub use json_schema::JsonSchemas;
pub use model::{MARKER, Model};
pub use python::python;
pub use typescript::typescript;
