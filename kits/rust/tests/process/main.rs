//! The kit as a host sees it: real processes, over real sockets.
#![cfg(test)]

mod calls;
mod declarations;
mod harness;
mod lifecycle;
mod permits;
