//! `lf serve-module`

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use lf_supervisor::sys;

use super::exit::Usage;
use super::runtime::block_on;
use crate::bundled::BUNDLE;
use crate::scripts::Kit;
use crate::server;

/// Serve one module as a process of its own
///
/// Listens at MODULE_SOCKET, else on loopback at PORT, and prints `listening …` once it answers.
/// Requires MODULE_TOKEN as a bearer if that is set. With no host, `ctx.kv` is kept under
/// MODULE_STATE_DIR.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  PORT=4200 lf serve-module @lf/text\n  MODULE_STATE_DIR=state lf serve-module crm.mjs"
)]
pub struct Args {
    /// A bundled module's name, or a .mjs or .py file written on a kit
    module: String,
}

pub fn run(Args { module }: &Args) -> anyhow::Result<ExitCode> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let state_dir = variable("MODULE_STATE_DIR").map(std::path::absolute).transpose()?;
    let standalone_state = state_dir.as_deref().filter(|_| variable("LF_KV_URL").is_none());
    sys::set_process_name(c"lf-module");

    let Some(kit) = Kit::of(Path::new(module)) else {
        let bundled =
            BUNDLE.find(module).map_err(|problem| Usage(format!("{module}: {problem}")))?;
        return match standalone_state.filter(|_| bundled.slot().is_none()) {
            Some(state_dir) => block_on(Box::pin(server::serve_with_kv(module, state_dir))),
            None => Ok((bundled.module)().run()),
        };
    };
    let file: PathBuf = std::path::absolute(module)?;
    if !file.is_file() {
        return Err(Usage(format!("there is no file {}", file.display())).into());
    }
    if let Some(state_dir) = standalone_state {
        return block_on(Box::pin(server::serve_with_kv(module, state_dir)));
    }
    let mut command = kit.command(&file, &state_dir.unwrap_or_else(std::env::temp_dir))?;
    let error = command.exec();
    anyhow::bail!("cannot run {}, which {module} needs: {error}", command.get_program().display())
}
