//! Finds `lf`, the examples and the repository's files.
//!
//! Cargo builds examples for `cargo test`, but not for `cargo test --test it`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

pub const LF: &str = env!("CARGO_BIN_EXE_lf");

/// A path in this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The program of the example `name`, which is built first if one of `sources` is newer.
pub fn example(name: &str, sources: &[&str]) -> PathBuf {
    let program = Path::new(LF).with_file_name("examples").join(name);
    if sources.iter().any(|source| newest(&repository(source)) > newest(&program)) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--example", name]);
        cargo.args((!cfg!(debug_assertions)).then_some("--release"));
        assert!(cargo.status().unwrap().success(), "cannot build the example `{name}`");
    }
    program
}

fn newest(path: &Path) -> Option<SystemTime> {
    match fs::read_dir(path) {
        Ok(entries) => entries.filter_map(|entry| newest(&entry.unwrap().path())).max(),
        Err(_) => path.metadata().and_then(|file| file.modified()).ok(),
    }
}
