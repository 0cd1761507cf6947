//! `lf upgrade`

use std::time::Duration;

use anyhow::{anyhow, bail};
use lf_api::upgrade::{Upgrade, UpgradeState};
use lf_client::Error;
use lf_protocol::display_duration;

use super::exit::{BAD_USAGE, Explained, FAILED};
use super::project::ProjectArg;
use super::ui;

/// A request waits out the pause by itself. This is for the moments before and after it.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Make the running host use the binary that is now on disk, without losing a call
///
/// The new binary first checks the project. Then new requests wait while the calls in flight finish
/// and every module and process is restarted. If the new binary does not start, the old one serves
/// on. The host keeps its process id.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo install --locked --path . && lf upgrade")]
pub struct Args {
    /// How long the new binary may take to check the project, and then again to start
    #[arg(long, default_value = "60s", value_parser = lf_protocol::parse_duration, value_name = "DURATION")]
    timeout: Duration,
    /// Print `{state, binary, from, to, migrates, pausedMs, error?}` as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let client = project.client()?;
    let mut upgrade = match client.begin_upgrade(args.timeout).await {
        Err(Error::Refused { status: 404, .. }) => {
            // The package's postinst looks for "too old".
            bail!("the running lf is too old to be upgraded in place; restart it this once")
        }
        Err(Error::Refused { status: status @ (409 | 422), refusal }) => {
            ui::error(refusal.message.unwrap_or_default());
            ui::note("nothing was changed");
            return Err(Explained(if status == 422 { BAD_USAGE } else { FAILED }).into());
        }
        begun => begun?,
    };
    while upgrade.state == UpgradeState::Running {
        tokio::time::sleep(POLL_INTERVAL).await;
        upgrade = client.last_upgrade().await.map_err(|error| {
            anyhow!("lf stopped during the upgrade ({error}); see its log, and start it again")
        })?;
    }
    if args.json {
        ui::print_json(&upgrade)?;
    }
    let Upgrade { binary, from, to, migrates, paused_ms, error, .. } = upgrade;
    let (binary, paused) = (binary.display(), Duration::from_millis(paused_ms.unwrap_or(0)));
    let waited = format!("requests waited for up to {}", display_duration(paused));
    if let Some(error) = &error {
        ui::error(format_args!("{binary} did not start: {error}"));
        ui::note(format_args!("the old binary serves on; {waited}"));
    } else {
        ui::done("Upgraded", format_args!("lf {from} to {to} ({binary}); {waited}"));
        if !migrates.is_empty() {
            ui::note(format_args!("lf {from} can no longer read: {}", migrates.join(", ")));
        }
    }
    let status = client.status().await?;
    let modules = status.modules.iter().map(|module| (&module.name, &module.error));
    let processes = status.processes.iter().map(|process| (&process.name, &process.error));
    for (name, error) in modules.chain(processes) {
        error.iter().for_each(|error| ui::warn(format_args!("`{name}` {error}")));
    }
    if error.is_some() { Err(Explained(FAILED).into()) } else { Ok(()) }
}
