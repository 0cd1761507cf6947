//! `lf start`, `lf stop` and `lf restart`

use lf_api::status::ModuleStatus;

use super::project::ProjectArg;
use super::ui;
use super::ui::GOOD;

#[derive(clap::Args)]
pub struct Args {
    /// The module's name
    module: String,
    /// Print the module's status afterwards, as JSON
    #[arg(long)]
    json: bool,
}

pub async fn start(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    print(&project.client()?.start(&args.module).await?, args.json)
}

pub async fn stop(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    print(&project.client()?.stop(&args.module).await?, args.json)
}

pub async fn restart(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    print(&project.client()?.restart(&args.module).await?, args.json)
}

fn print(module: &ModuleStatus, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return ui::print_json(module);
    }
    let pids: Vec<_> = module.pids.iter().map(u32::to_string).collect();
    let pids = if pids.is_empty() { String::new() } else { format!(" (pid {})", pids.join(", ")) };
    ui::say(format_args!("{} is {GOOD}{}{GOOD:#}{pids}", module.name, module.state));
    Ok(())
}
