//! The plainest form of HTTP/1.1, without hyper: a POST with a length, and its answer.
//!
//! Nearly every call has this form, and needs none of what hyper's generality costs. Nothing here
//! refuses a message or works around one. `head` only decides whether a message is plain, and any
//! other goes to hyper with the bytes that have been read, through a `handover`. So hyper alone
//! judges what is malformed or ambiguous, and the two cannot disagree on where a message ends.

mod buffered;
mod burst;
mod client;
mod handover;
mod head;
mod server;
mod socket;

pub use buffered::Buffered;
pub(crate) use client::{Posted, request_head, write_headers};
pub use handover::Handover;
pub use head::RequestHead;
pub use server::Responder;
pub(crate) use socket::UnixSocket;
