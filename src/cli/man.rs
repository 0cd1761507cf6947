//! `lf man`

use std::path::PathBuf;

use anyhow::Context;

use super::ui;

/// Write a manual page for lf and for each of its commands
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf man ~/.local/share/man/man1")]
pub struct Args {
    /// The folder for them, which is made if need be
    dir: PathBuf,
}

pub fn run(Args { dir }: &Args, cli: clap::Command) -> anyhow::Result<()> {
    std::fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(cli, dir))
        .with_context(|| format!("cannot write in {}", dir.display()))?;
    ui::done("Wrote", format_args!("the manual pages in {}", dir.display()));
    Ok(())
}
