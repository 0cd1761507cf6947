//! Holds a module to the protocol, and a core module to its slot's contract.

mod peer;
mod report;
