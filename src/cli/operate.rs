//! `lf start`, `lf stop` and `lf restart`

use lf_api::status::ModuleStatus;
use lf_client::{Client, Error};

use super::{ProjectArg, ui};

#[derive(clap::Args)]
pub struct Args {
    /// The module's name
    module: String,
    /// Print the module's status afterwards, as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(
    project: &ProjectArg,
    args: &Args,
    operation: impl AsyncFn(&Client, &str) -> Result<ModuleStatus, Error>,
) -> anyhow::Result<()> {
    let module = operation(&project.client()?, &args.module).await?;
    if args.json {
        return ui::print_json(&module);
    }
    let pids: Vec<_> = module.pids.iter().map(u32::to_string).collect();
    let pids = if pids.is_empty() { String::new() } else { format!(" (pid {})", pids.join(", ")) };
    ui::say(format_args!(
        "{} is {}{}{}{pids}",
        module.name,
        ui::GOOD,
        module.state,
        anstyle::Reset
    ));
    Ok(())
}
