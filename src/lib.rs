//! Runs modules that speak adapter protocol 2, and calls them.
