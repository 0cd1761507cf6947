//! `lf completion`

use clap_complete::Shell;

use super::ui;

/// Print a script that completes lf's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(lf completion bash)")]
pub struct Args {
    /// The shell to write it for
    shell: Shell,
}

pub fn run(args: &Args, mut cli: clap::Command) -> anyhow::Result<()> {
    // Through a buffer, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "lf", &mut script);
    Ok(ui::print_bytes(&script)?)
}
