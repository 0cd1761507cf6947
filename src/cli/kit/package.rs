//! The kits that the binary carries, as the files of a package.

use clap::ValueEnum;

const NODE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/node.rs"));
const PYTHON: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/python.rs"));
const RUST: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/rust.rs"));

/// A relative path, and the text of the file there.
pub type File = (String, String);

#[derive(Clone, Copy, ValueEnum)]
pub enum Kit {
    /// The npm package @lf/kit, for JavaScript and TypeScript
    #[value(alias = "ts")]
    Node,
    /// The pip package lf-kit
    Python,
    /// The crate lf-kit, with the crates of lf that it uses
    Rust,
}

impl Kit {
    /// The files of the package.
    pub fn files(self) -> Vec<File> {
        let (carried, workspace) = match self {
            Self::Node => (NODE, None),
            Self::Python => (PYTHON, None),
            Self::Rust => (RUST, Some(("Cargo.toml".into(), rust_workspace()))),
        };
        carried.iter().map(|&(path, text)| (path.into(), text.into())).chain(workspace).collect()
    }
}

/// Our `[workspace]` tables, which the kit's manifests inherit from, without the other crates.
fn rust_workspace() -> String {
    let tables = include_str!("../../../Cargo.toml").lines();
    let is_carried = |line: &&str| match line.split_once(r#"path = ""#) {
        Some((_, path)) => RUST.iter().any(|(file, _)| {
            file.strip_suffix("/Cargo.toml").is_some_and(|folder| path.starts_with(folder))
        }),
        None => true,
    };
    let lines = tables.take_while(|line| *line != "[package]").filter(is_carried);
    lines.collect::<Vec<_>>().join("\n").replace(r#", "modules/*""#, "")
}
