//! Lists the Node and Python kits' files, for `src/scripts.rs` to carry in the binary.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

const KITS: [(&str, &str); 2] = [("node", "kits/node/src"), ("python", "kits/python/lf_kit")];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for (kit, folder) in KITS {
        println!("cargo::rerun-if-changed={folder}");
        let mut files = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path().canonicalize()?;
            if path.extension().is_some_and(|it| it == "mjs" || it == "py" || it == "json") {
                files.push(path);
            }
        }
        files.sort();
        let mut list = String::new();
        for path in files {
            write!(list, "({:?}, include_str!({path:?})),", path.file_name().unwrap_or_default())?;
        }
        fs::write(
            Path::new(&env::var("OUT_DIR")?).join(format!("{kit}.rs")),
            format!("&[{list}]"),
        )?;
    }
    Ok(())
}
