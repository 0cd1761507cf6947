//! `lf check`

use serde_json::json;

use super::exit::{BAD_USAGE, Explained};
use super::project::ProjectArg;
use super::ui;
use crate::host;

/// Report every problem in the project's files, and start no module
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf check --config lf.yaml.example")]
pub struct Args {
    /// Print `{ok, modules, problems, notices}` as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let (project, problems) = host::check(&project.locate()?).await?;
    let (ok, notices) = (problems.is_empty(), &project.notices);
    if args.json {
        let modules: Vec<_> = project.modules.iter().map(|module| &module.name).collect();
        ui::print_json(
            &json!({ "ok": ok, "modules": modules, "problems": problems, "notices": notices }),
        )?;
        return if ok { Ok(()) } else { Err(Explained(BAD_USAGE).into()) };
    }
    notices.iter().for_each(ui::note);
    if !ok {
        return Err(problems.into());
    }
    ui::done(
        "Checked",
        format_args!("{}: no problems", ui::count(project.modules.len(), "module")),
    );
    Ok(())
}
