//! Lists the files that the binary carries: the kits', and the dashboard's.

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
    "kits/rust/Cargo.toml",
    "kits/rust/examples/greet.rs",
    "kits/rust/src",
    "protocol/Cargo.toml",
    "protocol/src",
];

fn main() -> Result<(), Box<dyn Error>> {
    list("node", "kits/node/src", &["kits/node/src"], &["json", "mjs"])?;
    list("python", "kits/python/lf_kit", &["kits/python/lf_kit"], &["json", "py"])?;
    list("dashboard", "dashboard", &["dashboard"], &["css", "html", "js", "svg"])?;
    list("rust", "", RUST_KIT, &["rs"])
}

/// Writes `<name>.rs`: a slice with each file's path from `base`, and its text.
fn list(name: &str, base: &str, sources: &[&str], kinds: &[&str]) -> Result<(), Box<dyn Error>> {
    let mut files = Vec::new();
    for source in sources {
        println!("cargo::rerun-if-changed={source}");
        collect(source.into(), kinds, &mut files)?;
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

/// Adds `path` if it is a file, or else the files below it whose extension is among `kinds`.
fn collect(path: PathBuf, kinds: &[&str], files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let path = entry?.path();
        let extension = path.extension().and_then(|extension| extension.to_str());
        if path.is_dir() || extension.is_some_and(|extension| kinds.contains(&extension)) {
            collect(path, kinds, files)?;
        }
    }
    Ok(())
}
