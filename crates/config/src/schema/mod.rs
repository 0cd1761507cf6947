//! The types that a connector manifest declares, and checks of values against them. No I/O.

mod check;
mod compatibility;
mod model;
mod redact;

pub(crate) use check::compare;
pub use check::{Issue, Strictness};
pub use compatibility::Comparison;
pub use model::{Field, Fields, Object, Output, Pattern, REDACTED, Schema, Schemas, Scope, Type};
