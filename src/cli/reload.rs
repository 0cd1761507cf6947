//! `lf reload`

use lf_client::Error;

use super::exit::{BAD_USAGE, Explained, FAILED};
use super::project::ProjectArg;
use super::ui;
use super::ui::GOOD;

/// Apply what the project's files now say, touching only what has changed
///
/// Changed modules are replaced without losing a call. If a file has a problem nothing changes,
/// and if a new instance fails the old one keeps serving. SIGHUP does the same.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf check && lf reload")]
pub struct Args {
    /// Print `{added, changed, removed, failures, needsRestart}` as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let reloaded = match project.client()?.reload().await {
        Err(Error::Refused { status: 422, refusal }) => {
            refusal.message.unwrap_or_default().lines().for_each(ui::error);
            ui::note("nothing was changed");
            return Err(Explained(BAD_USAGE).into());
        }
        reloaded => reloaded?,
    };
    if args.json {
        ui::print_json(&reloaded)?;
    } else {
        for (verb, name) in reloaded.changes() {
            ui::print(format_args!("{GOOD}{verb}{GOOD:#} {name}"))?;
        }
        if reloaded.changes().next().is_none() && reloaded.failures.is_empty() {
            ui::print("no module has changed")?;
        }
    }
    reloaded.warnings().for_each(ui::warn);
    reloaded.failures.iter().for_each(ui::error);
    if reloaded.failures.is_empty() { Ok(()) } else { Err(Explained(FAILED).into()) }
}
