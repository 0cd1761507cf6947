//! The copy of a kit in a module's folder, which the editor, the tests and cargo find there.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use super::package::{File, Kit};
use crate::cli::folder;

/// Where a kit's files go, by paths from the module's folder.
struct Layout {
    /// The folder that stands for the package's root.
    root: &'static str,
    /// All that the copy consists of. Other files of the package are left out.
    entries: &'static [&'static str],
    /// A file by which the copy is recognised.
    mark: &'static str,
}

fn layout(kit: Kit) -> Layout {
    match kit {
        Kit::Node => Layout {
            root: "vendor/lf-kit/",
            entries: &["vendor/lf-kit"],
            mark: "vendor/lf-kit/src/run.mjs",
        },
        // Beside the module, every Python tool finds the kit with nothing installed.
        Kit::Python => Layout { root: "", entries: &["lf_kit"], mark: "lf_kit/__main__.py" },
        Kit::Rust => Layout {
            root: "vendor/",
            entries: &[
                "vendor/Cargo.toml",
                "vendor/LICENSE-APACHE",
                "vendor/LICENSE-MIT",
                "vendor/crates/base",
                "vendor/crates/http",
                "vendor/protocol",
                "vendor/kits/rust",
            ],
            mark: "vendor/kits/rust/src/lib.rs",
        },
    }
}

/// Whether `module` holds a copy of `kit`. What a link leads to, such as a checkout, is no copy.
pub fn exists(kit: Kit, module: &Path) -> bool {
    let mut steps = Path::new(layout(kit).mark).ancestors().filter(|step| *step != Path::new(""));
    steps.all(|step| module.join(step).symlink_metadata().is_ok_and(|found| !found.is_symlink()))
}

/// Puts a copy of `kit` in `module`. An earlier copy is replaced once the new one is written.
pub fn install(kit: Kit, module: &Path) -> io::Result<()> {
    let Layout { root, entries, .. } = layout(kit);
    let scratch = tempfile::tempdir_in(module)?;
    let draft = scratch.path().join("draft");
    let place = |(path, text): File| (format!("{root}{path}"), text);
    folder::fill(&draft, kit.files().into_iter().map(place))?;
    for (index, entry) in entries.iter().enumerate() {
        let target = module.join(entry);
        fs::create_dir_all(target.with_file_name(""))?;
        if target.symlink_metadata().is_ok() {
            fs::rename(&target, scratch.path().join(index.to_string()))?;
        }
        fs::rename(draft.join(entry), target)?;
    }
    match kit {
        Kit::Node => link_node_package(module),
        Kit::Python | Kit::Rust => Ok(()),
    }
}

/// Makes the link that `npm install` makes, unless a package manager has put something there.
fn link_node_package(module: &Path) -> io::Result<()> {
    let link = module.join("node_modules/@lf/kit");
    if link.symlink_metadata().is_ok() {
        return Ok(());
    }
    fs::create_dir_all(link.with_file_name(""))?;
    symlink("../../vendor/lf-kit", link)
}
