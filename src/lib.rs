//! Runs modules that speak adapter protocol 2, and calls them.

#[allow(dead_code)]
mod bundled;
#[allow(dead_code, unused_imports)]
mod config;
mod suggest;
