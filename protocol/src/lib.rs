//! Wire types and validation for Listen-Fire's adapter protocol 2. Nothing here does I/O.
//!
//! There are two views of a call. A host passes payloads through as raw text: it reads a [`Request`] or
//! an [`Answer`] and checks the payload against the method's [`Signature`]. A handler or a client wants
//! values, and uses the structs in [`methods`].
//!
//! ```
//! use lf_protocol::{Answer, signature};
//!
//! let answer = Answer::parse(br#"{"ok": true, "result": [{"position": null}]}"#)?;
//! let fault = signature("getRelated").unwrap().check_result(answer.outcome.unwrap()).unwrap_err();
//! assert_eq!(fault.to_string(), "getRelated: [0].position: expected an object, got null");
//! # Ok::<(), lf_protocol::Malformed>(())
//! ```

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
pub mod slots;
mod tokens;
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
pub use signature::{EVENT, Signature, signature, signatures};
pub use tokens::Tokens;
