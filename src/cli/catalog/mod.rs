//! `lf catalog`

mod page;

use futures_util::future::join_all;
use lf_client::Client;
use lf_protocol::Kind;

use super::exit::{Explained, FAILED};
use super::project::ProjectArg;
use super::session::Need;
use super::{session, ui};

/// Show a module's types, fields, edges, plugins, actions, triggers and events
///
/// Works with no host running. Without MODULE, a module that fails is reported, the others are
/// still shown, and the status is 1.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf catalog
  lf catalog acme_crm --json | jq '.types[].displayName'")]
pub struct Args {
    /// The module's name [default: every adapter and plugin module]
    module: Option<String>,
    /// Ask as this connection [default: the only one, else the one marked default]
    #[arg(long, value_name = "ENTRY", requires = "module")]
    using: Option<String>,
    /// Print JSON: the module's catalog, or without MODULE a list of them
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let Some(name) = &args.module else {
        let work = async |client: &Client| print_all(client, args.json).await;
        return session::with(project, Need::Callable, work).await;
    };
    let catalog = session::with(project, Need::Module(name), async |client| {
        let module = client.module(name);
        args.using.iter().fold(module, |module, entry| module.using(entry)).catalog().await
    });
    let catalog = catalog.await?;
    if args.json { ui::print_json(&catalog) } else { Ok(ui::print(page::render(&catalog))?) }
}

async fn print_all(client: &Client, as_json: bool) -> anyhow::Result<()> {
    let mut modules = client.status().await?.modules;
    modules.retain(|module| module.kind != Kind::Core);
    let requests = modules.iter().map(async |module| client.module(&module.name).catalog().await);
    let (mut catalogs, mut failures) = (Vec::new(), Vec::new());
    for (module, answer) in modules.iter().zip(join_all(requests).await) {
        match answer {
            Ok(catalog) => catalogs.push(catalog),
            Err(error) => failures.push(format!("no catalog of `{}`: {error}", module.name)),
        }
    }
    if as_json {
        ui::print_json(&catalogs)?;
    } else if modules.is_empty() {
        ui::note("the project has no adapter or plugin module");
    } else if !catalogs.is_empty() {
        ui::print(catalogs.iter().map(page::render).collect::<Vec<_>>().join("\n\n"))?;
    }
    // Failures are printed last, so that they do not scroll away.
    failures.iter().for_each(ui::error);
    if failures.is_empty() { Ok(()) } else { Err(Explained(FAILED).into()) }
}
