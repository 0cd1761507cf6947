//! Write a module for lf in Rust.
