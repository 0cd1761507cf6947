//! `lf check`

use serde_json::json;

use super::exit::{BAD_USAGE, Explained};
use super::project::ProjectArg;
use super::ui;
use crate::host;

/// Report every problem in the project's files, and start nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf check --config lf.yaml.example")]
pub struct Args {
    /// Print `{ok, modules, processes, problems, notices}` as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let (project, problems) = host::check(&project.locate()?).await?;
    let (ok, notices) = (problems.is_empty(), &project.notices);
    if args.json {
        let names: Vec<_> = project.modules.iter().map(|module| &module.name).collect();
        let processes: Vec<_> = project.processes.iter().map(|process| &process.name).collect();
        let report = json!({
            "ok": ok,
            "modules": names,
            "processes": processes,
            "problems": problems,
            "notices": notices,
        });
        ui::print_json(&report)?;
        return if ok { Ok(()) } else { Err(Explained(BAD_USAGE).into()) };
    }
    notices.iter().for_each(ui::note);
    anyhow::ensure!(ok, problems);
    let modules = ui::count_units(project.modules.len(), project.processes.len());
    ui::done("Checked", format_args!("{modules}: no problems"));
    Ok(())
}
