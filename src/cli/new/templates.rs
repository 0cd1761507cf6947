//! The files of a new module, from `templates/`.

use clap::ValueEnum;
use serde::Serialize;

use crate::cli::ui;

macro_rules! embed {
    ($path:literal) => {
        include_str!(concat!("../../../", $path))
    };
}

const RUST_KIT: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/rust.rs"));

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Lang {
    Rust,
    Node,
    Python,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Reads and writes the records of some system
    Adapter,
    /// Offers functions that take named arguments
    Plugin,
}

/// A path within the module's folder, and its text.
pub type File = (String, String);

/// The files that the author will edit. `name` is a valid module name, so it needs no escaping.
pub fn editable(name: &str, lang: Lang, kind: Kind) -> Vec<File> {
    let code = match (lang, kind) {
        (Lang::Rust, Kind::Adapter) => embed!("templates/rust/adapter/main.rs"),
        (Lang::Rust, Kind::Plugin) => embed!("templates/rust/plugin/main.rs"),
        (Lang::Node, Kind::Adapter) => embed!("templates/node/adapter/module.mjs"),
        (Lang::Node, Kind::Plugin) => embed!("templates/node/plugin/module.mjs"),
        (Lang::Python, Kind::Adapter) => embed!("templates/python/adapter/module.py"),
        (Lang::Python, Kind::Plugin) => embed!("templates/python/plugin/module.py"),
    };
    let (config, rest) = match lang {
        Lang::Rust => (
            embed!("templates/rust/lf-external.yaml"),
            vec![("Cargo.toml", embed!("templates/rust/Cargo.toml")), ("src/main.rs", code)],
        ),
        Lang::Node => (embed!("templates/node/lf-external.yaml"), vec![("module.mjs", code)]),
        Lang::Python => (embed!("templates/python/lf-external.yaml"), vec![("module.py", code)]),
    };
    let fill = |text: &str| text.replace("my_kind", &ui::word(&kind)).replace("my_module", name);
    let files = [("lf-external.yaml", config)].into_iter().chain(rest);
    files.map(|(path, text)| (path.to_owned(), fill(text))).collect()
}

/// What else the module needs. For Rust that is the kit, which is in no registry, and our own lock
/// file: cargo drops what it has no use for, and keeps the versions that the kit was tested with.
pub fn supporting(lang: Lang) -> Vec<File> {
    if lang != Lang::Rust {
        return Vec::new();
    }
    let kit = RUST_KIT.iter().map(|&(path, text)| (format!("vendor/{path}"), text.to_owned()));
    kit.chain([
        ("vendor/Cargo.toml".into(), kit_workspace()),
        ("Cargo.lock".into(), embed!("Cargo.lock").into()),
        (".gitignore".into(), "/target\n".into()),
    ])
    .collect()
}

/// Our `[workspace]` tables, which the kit's manifests inherit from, without unvendored crates.
fn kit_workspace() -> String {
    let tables = embed!("Cargo.toml").lines().take_while(|line| *line != "[package]");
    let is_vendored = |line: &&str| match line.split_once(r#"path = ""#) {
        Some((_, path)) => RUST_KIT.iter().any(|(file, _)| {
            file.strip_suffix("/Cargo.toml").is_some_and(|folder| path.starts_with(folder))
        }),
        None => true,
    };
    let lines = tables.filter(is_vendored);
    lines.collect::<Vec<_>>().join("\n").replace(r#", "modules/*""#, "")
}
