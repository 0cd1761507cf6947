//! The files of a new module, from `templates/`.
//!
//! A module gets the files in its language's folder, and all that the folder of its kind holds there.

use clap::ValueEnum;
use serde::Serialize;

use crate::cli::kit::{File, Kit};
use crate::cli::ui;

const TEMPLATES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/templates.rs"));

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Lang {
    Rust,
    Node,
    #[value(alias = "typescript")]
    Ts,
    Python,
}

impl Lang {
    pub fn kit(self) -> Kit {
        match self {
            Self::Rust => Kit::Rust,
            Self::Node | Self::Ts => Kit::Node,
            Self::Python => Kit::Python,
        }
    }
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Reads and writes the records of some system
    Adapter,
    /// Offers functions that take named arguments
    Plugin,
}

/// The files that the author will edit. `name` is a valid module name, so it needs no escaping.
pub fn editable(name: &str, lang: Lang, kind: Kind) -> Vec<File> {
    let (lang, kind) = (ui::word(&lang), ui::word(&kind));
    let file = |&(path, text): &(&str, &str)| {
        let path = path.strip_prefix(&lang)?.strip_prefix('/')?;
        let path = match path.split_once('/') {
            None => path.to_owned(),
            Some((folder, _)) if folder != kind => return None,
            Some((_, path)) if path.ends_with(".rs") && !path.contains('/') => {
                format!("src/{path}")
            }
            Some((_, path)) => path.to_owned(),
        };
        Some((path, text.replace("my_kind", &kind).replace("my_module", name)))
    };
    TEMPLATES.iter().filter_map(file).collect()
}

/// What else the module needs, beside its kit. Rust gets our own lock file: cargo drops what it has
/// no use for, and keeps the versions that the kit was tested with.
pub fn supporting(lang: Lang) -> Vec<File> {
    let files: &[_] = match lang.kit() {
        Kit::Node => &[(".gitignore", "/node_modules\n")],
        Kit::Python => &[(".gitignore", "/.venv\n__pycache__\n")],
        Kit::Rust => {
            &[(".gitignore", "/target\n"), ("Cargo.lock", include_str!("../../../Cargo.lock"))]
        }
    };
    files.iter().map(|&(path, text)| (path.into(), text.into())).collect()
}
