//! Wire types and validation for Listen-Fire's adapter protocol 2. Nothing here does I/O.
//!
//! The params and results of the methods are in [`methods`], and those of the core slots in
//! [`slots`]. What a module declares is a [`Manifest`], and a failed call is a [`CallError`].
//!
//! The manual's reference, `docs/protocol*.md`, is generated from the doc comments of these types.
//! So they speak of JSON, and name keys as the wire spells them.

#![warn(missing_docs)]

mod address;
mod duration;
mod envelope;
mod error;
mod keys;
mod kind;
mod manifest;
pub mod methods;
mod names;
mod payload;
mod scanner;
mod shape;
mod signature;
pub mod slots;
mod spliced;
mod string_stops;
mod tokens;
mod wire;

pub use error::{CallError, Malformed, code};
pub use kind::{Kind, Slot};
pub use manifest::*;
// What the host and the kit share to pass payloads as raw text. It is not part of the public API.
#[doc(hidden)]
pub use self::{
    address::{Address, Origin},
    duration::{display_duration, parse_duration},
    envelope::{Answer, Request, empty_params},
    error::{ParseError, Refusal},
    names::{NO_SCOPE, PROTOCOL_VERSION, SECRET_HEADER, TEAM_HEADER, check_module_name},
    payload::Payload,
    shape::{Key, Shape},
    signature::{ARRIVAL, EVENT, Signature, signature, signatures},
    spliced::Spliced,
    tokens::Tokens,
};
