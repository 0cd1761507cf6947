//! Connector manifests and their schema overlays. Every rule is checked as a file is read.

mod action;
mod fields;
mod manifest;
mod overlay;
mod syntax;
mod trigger;

pub use self::action::{Action, DeclaredError, Retry};
pub(crate) use self::fields::as_typed;
pub use self::manifest::{
    AddressPart, AuthScheme, ConnectionField, Connector, FieldSource, MANIFEST_FORMAT,
};
pub use self::overlay::{OVERLAY_FORMAT, Overlay};
pub use self::trigger::Trigger;
