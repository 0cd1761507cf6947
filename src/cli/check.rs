//! `lf check`

use lf_config::{AwaitedAuth, Project};
use serde_json::json;

use super::exit::{BAD_USAGE, Explained};
use super::project::ProjectArg;
use super::ui;
use crate::bundled::BUNDLE;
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
    let (mut project, mut problems) = Project::inspect(&project.locate()?, BUNDLE);
    host::preflight(&project).await?.into_iter().for_each(|problem| problems.push(problem));
    host::unfit_connections(&project).into_iter().for_each(|problem| problems.push(problem));
    // Only the store can tell, and a check does not open it.
    for spec in
        project.modules.iter().filter(|spec| !problems.iter().any(|it| it.file == spec.file))
    {
        let notice = |it: &AwaitedAuth| {
            format!("`{}` needs a secret from `lf connect`, since {}", spec.name, it.advice)
        };
        project.notices.extend(spec.awaited_auth.as_ref().map(notice));
        let field = spec.webhook.as_ref().map(|webhook| &webhook.secret_field);
        project.notices.extend(field.filter(|it| spec.install_field(it).is_none()).map(|field| {
            let name = &spec.name;
            format!("`{name}` needs its webhook key from `lf connect`, since no file has `{field}`")
        }));
    }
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
