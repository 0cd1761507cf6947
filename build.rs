//! Lists the kits' files, for `src/scripts.rs` and `lf new` to carry in the binary.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// All that `lf-kit` needs to build.
const RUST_KIT: &[&str] = &[
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "kits/rust/Cargo.toml",
    "kits/rust/examples/greet.rs",
    "kits/rust/src",
    "protocol/Cargo.toml",
    "protocol/src",
];

fn main() -> Result<(), Box<dyn Error>> {
    list("node", "kits/node/src", &["kits/node/src"])?;
    list("python", "kits/python/lf_kit", &["kits/python/lf_kit"])?;
    list("rust", "", RUST_KIT)
}

/// Writes `<kit>.rs`: a slice with each file's path from `base`, and its text.
fn list(kit: &str, base: &str, sources: &[&str]) -> Result<(), Box<dyn Error>> {
    let mut files = Vec::new();
    for source in sources {
        println!("cargo::rerun-if-changed={source}");
        collect(source.into(), &mut files)?;
    }
    files.sort();
    let mut list = String::new();
    for path in files {
        write!(
            list,
            "({:?}, include_str!({:?})),",
            path.strip_prefix(base)?,
            path.canonicalize()?
        )?;
    }
    let out = Path::new(&env::var("OUT_DIR")?).join(format!("{kit}.rs"));
    Ok(fs::write(out, format!("&[{list}]"))?)
}

/// A file itself, or the source files below a folder.
fn collect(path: PathBuf, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let path = entry?.path();
        let extension = path.extension().and_then(|it| it.to_str());
        if path.is_dir() || matches!(extension, Some("json" | "mjs" | "py" | "rs")) {
            collect(path, files)?;
        }
    }
    Ok(())
}
