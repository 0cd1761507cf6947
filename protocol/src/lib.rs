//! Wire types and validation for Listen-Fire's adapter protocol 2. Nothing here does I/O.

mod address;
mod duration;
mod envelope;
mod error;
mod kind;
mod manifest;
pub mod methods;
mod names;
mod shape;
mod signature;
mod wire;

pub use address::{Address, Origin};
pub use duration::{display_duration, parse_duration};
pub use envelope::{Answer, Request, empty_params};
pub use error::{CallError, Malformed, Refusal, code};
pub use kind::{Kind, Slot};
pub use manifest::*;
pub use names::{
    NO_SCOPE, PROTOCOL_VERSION, SECRET_HEADER, TEAM_HEADER, check_module_name, is_slug,
};
pub use shape::{Key, Shape};
pub use signature::{Signature, signature, signatures};
