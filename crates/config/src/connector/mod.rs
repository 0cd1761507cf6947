//! Connector manifests and their schema overlays. Every rule is checked as a file is read.

mod fields;
mod manifest;
mod operations;
mod syntax;

pub(crate) use self::fields::as_typed;
pub use self::manifest::{
    AddressPart, AuthScheme, ConnectionField, Connector, FieldSource, MANIFEST_FORMAT,
    OVERLAY_FORMAT, Overlay,
};
pub use self::operations::{Action, DeclaredError, Retry, Trigger};
