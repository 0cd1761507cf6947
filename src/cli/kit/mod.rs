//! `lf kit`

mod package;
pub mod vendored;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::ValueEnum;

pub use self::package::{File, Kit};
use super::project::ProjectArg;
use super::ui::{DIM, TYPE};
use super::{folder, ui};

/// Write out the libraries that modules are written on, or update the modules' copies of them
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  lf kit write node vendor/lf-kit\n  lf kit update")]
pub enum Operation {
    /// Write a kit as a package that npm, pip or cargo can install
    #[command(after_help = "Example:\n  lf kit write python lf-kit && pip install ./lf-kit")]
    Write {
        /// The kit's language
        lang: Kit,
        /// The folder to make for it
        dir: PathBuf,
    },
    /// Replace the copies that `lf new` wrote with this lf's kits
    ///
    /// It looks in the working folder, and in the folder of each of the project's modules. Changes
    /// that you have made to a copy are lost.
    #[command(after_help = "Example:\n  lf kit update      # after upgrading lf")]
    Update,
}

pub fn run(project: &ProjectArg, operation: &Operation) -> anyhow::Result<()> {
    match operation {
        Operation::Write { lang, dir } => write(*lang, dir),
        Operation::Update => update(project),
    }
}

fn write(kit: Kit, dir: &Path) -> anyhow::Result<()> {
    folder::create(dir, |draft| folder::fill(draft, kit.files()))?;
    ui::done("Wrote", dir.display());
    // npm and pip take a path that does not start with `.` or `/` for a package's name.
    let local: PathBuf = Path::new(".").join(dir).components().collect();
    let (command, path) = match kit {
        Kit::Node => ("npm install", local),
        Kit::Python => ("pip install", local),
        Kit::Rust => ("cargo add --path", dir.join("kits/rust")),
    };
    let path = ui::cell(&shell_words::quote(&path.to_string_lossy()));
    ui::say(format_args!("{DIM}Install it with{DIM:#} {TYPE}{command} {path}{TYPE:#}"));
    Ok(())
}

fn update(project: &ProjectArg) -> anyhow::Result<()> {
    let cwd = std::env::current_dir()?;
    let mut modules = BTreeSet::from([cwd.clone()]);
    // A module may also be kept outside any project.
    if project.config.is_some() || project.locate().is_ok() {
        modules.extend(project.load()?.modules.iter().map(|module| module.dir.clone()));
    }
    let mut is_any_found = false;
    for module in &modules {
        let shown = module.strip_prefix(&cwd).ok().filter(|_| *module != cwd);
        let shown = shown.unwrap_or(module).display();
        for &kit in Kit::value_variants().iter().filter(|&&kit| vendored::exists(kit, module)) {
            vendored::install(kit, module)
                .with_context(|| format!("cannot update the kit in {shown}"))?;
            ui::done("Updated", format_args!("the kit in {shown}"));
            is_any_found = true;
        }
    }
    ensure!(
        is_any_found,
        "no module here has a copy of a kit; `lf new` writes a module with one, and \
         `lf kit write` writes a kit alone"
    );
    Ok(())
}
