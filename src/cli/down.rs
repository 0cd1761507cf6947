//! `lf down`

use lf_client::Client;
use lf_discovery::Record;

use super::project::ProjectArg;
use super::ui;

/// Let calls finish, stop every module, and end the host
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf down")]
pub struct Args {}

pub async fn run(project: &ProjectArg) -> anyhow::Result<()> {
    let location = project.locate()?;
    let Some(record) = Record::find(&location.state_dir)? else {
        ui::note("lf is not running");
        return Ok(());
    };
    Client::at(&location)?.shut_down().await?;
    record.ended(&location.state_dir).await?;
    ui::done("Stopped", format_args!("lf (pid {})", record.pid));
    Ok(())
}
