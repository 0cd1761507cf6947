//! `lf serve-module`

use std::process::ExitCode;

use super::exit::Usage;
use crate::{bundled, sys};

/// Serve one module as a process of its own
///
/// Listens at MODULE_SOCKET, else on loopback at PORT, and prints `listening …` once it answers.
/// Requires MODULE_TOKEN as a bearer if that is set.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  PORT=4200 lf serve-module @lf/text")]
pub struct Args {
    /// A bundled module's name
    module: String,
}

pub fn run(Args { module }: &Args) -> anyhow::Result<ExitCode> {
    let bundled = bundled::find(module).map_err(|problem| Usage(format!("{module}: {problem}")))?;
    sys::set_process_name(c"lf-module");
    Ok((bundled.module)().run())
}
