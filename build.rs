//! Lists the files that the binary carries: the kits, the templates and the dashboard.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// All that `lf-kit` needs to build.
const RUST_KIT: &[&str] = &[
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "crates/base/Cargo.toml",
    "crates/base/src",
    "crates/http/Cargo.toml",
    "crates/http/src",
    "kits/rust",
    "protocol/Cargo.toml",
    "protocol/src",
];
/// What a kit's folder holds only for work on the kit itself.
const DEVELOPMENT: &[&str] = &["ruff.toml", "test", "tests", "tsconfig.json"];
/// A checkout may hold other files, such as an editor's backups.
const EXTENSIONS: &[&str] = &[
    "css", "html", "js", "json", "md", "mjs", "py", "pyi", "rs", "svg", "toml", "ts", "typed",
    "yaml",
];
/// Folders that tools fill. Hidden folders are left out too.
const GENERATED: &[&str] = &["__pycache__", "node_modules", "target"];

fn main() -> Result<(), Box<dyn Error>> {
    list("node", "kits/node", &["kits/node"], DEVELOPMENT)?;
    list("python", "kits/python", &["kits/python"], DEVELOPMENT)?;
    list("rust", "", RUST_KIT, DEVELOPMENT)?;
    list("templates", "templates", &["templates"], &[])?;
    list("dashboard", "dashboard", &["dashboard"], &["tsconfig.json", "types.d.ts"])
}

/// Writes `<name>.rs`: a slice with each file's path from `base`, and its text. `omitted` names
/// entries that lie directly in one of the `sources`.
fn list(name: &str, base: &str, sources: &[&str], omitted: &[&str]) -> Result<(), Box<dyn Error>> {
    let mut files = Vec::new();
    for source in sources {
        println!("cargo::rerun-if-changed={source}");
        collect(source.into(), omitted, &mut files)?;
    }
    files.sort();
    let mut list = String::new();
    for path in files {
        let (relative, absolute) = (path.strip_prefix(base)?, path.canonicalize()?);
        list += &format!("({relative:?}, include_str!({absolute:?})),");
    }
    let out = Path::new(&env::var("OUT_DIR")?).join(format!("{name}.rs"));
    Ok(fs::write(out, format!("&[{list}]"))?)
}

/// Adds `path` if it is a file, or else the source files below it.
fn collect(path: PathBuf, omitted: &[&str], files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_source = match path.is_dir() {
            true => !GENERATED.contains(&&*name),
            false => name.rsplit_once('.').is_some_and(|(_, end)| EXTENSIONS.contains(&end)),
        };
        if is_source && !name.starts_with('.') && !omitted.contains(&&*name) {
            collect(path, &[], files)?;
        }
    }
    Ok(())
}
