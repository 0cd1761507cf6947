//! `lf down`, `reload`, `start`, `stop`, `restart`, `unthrottle` and `dashboard`, which act on a
//! host.

use anyhow::{Context, ensure};
use lf_api::control::Cleared;
use lf_api::status::State;
use lf_client::{Client, Error};
use lf_config::Project;
use lf_discovery::Record;
use lf_protocol::Address;

use super::exit::{BAD_USAGE, Explained, FAILED};
use super::project::{Need, ProjectArg};
use super::ui::{self, GOOD};
use crate::bundled::BUNDLE;
use crate::host::stop_note;

pub async fn down(project: &ProjectArg) -> anyhow::Result<()> {
    let location = project.locate()?;
    let Some(record) = Record::find(&location.state_dir)? else {
        stop_note::read(&location.state_dir).inspect(|note| ui::note(note));
        ui::note("lf is not running");
        return Ok(());
    };
    Client::at(&location)?.shut_down().await?;
    record.ended(&location.state_dir).await?;
    ui::done("Stopped", format_args!("lf (pid {})", record.pid));
    Ok(())
}

/// Apply what the project's files now say, touching only what has changed
///
/// Changed modules are replaced without losing a call. If a file has a problem nothing changes,
/// and if a new instance fails the old one keeps serving. SIGHUP does the same.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf check && lf reload")]
pub struct ReloadArgs {
    /// Print `{added, changed, removed, listens?, failures, needsRestart, unwithdrawn?}` as JSON
    #[arg(long)]
    json: bool,
}

pub async fn reload(project: &ProjectArg, args: &ReloadArgs) -> anyhow::Result<()> {
    let (location, client) = (project.locate()?, project.client()?);
    let reloaded = match client.reload().await {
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
    // A host that an earlier version of lf runs does not name its project.
    let read = client.status().await.map(|status| status.project).unwrap_or_default();
    anyhow::ensure!(
        read.parent().is_none_or(|root| root == location.root),
        "the host read {}, not {}; restart it, and to have it follow a link to each new release, \
         name the link with `--config`",
        read.display(),
        location.file.display()
    );
    if reloaded.failures.is_empty() { Ok(()) } else { Err(Explained(FAILED).into()) }
}

#[derive(clap::Args)]
pub struct UnitArgs {
    /// The name of a module or a process
    name: String,
    /// Print its status afterwards, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
pub enum Verb {
    Start,
    Stop,
    Restart,
}

/// Acts on the module or the process that `args` names, and prints its state afterwards.
pub async fn unit(project: &ProjectArg, args: &UnitArgs, verb: Verb) -> anyhow::Result<()> {
    let (client, name) = (project.client()?, &args.name);
    let process = client.process(name);
    // Any refusal but "no such process" is met again on the module's route.
    if process.status().await.is_ok() {
        let status = match verb {
            Verb::Start => process.start().await?,
            Verb::Stop => process.stop().await?,
            Verb::Restart => process.restart().await?,
        };
        return report(args, &status, status.state, &status.pids);
    }
    let status = match verb {
        Verb::Start => client.start(name).await?,
        Verb::Stop => client.stop(name).await?,
        Verb::Restart => client.restart(name).await?,
    };
    report(args, &status, status.state, &status.pids)
}

fn report(
    args: &UnitArgs,
    status: &impl serde::Serialize,
    state: State,
    pids: &[u32],
) -> anyhow::Result<()> {
    if args.json {
        return ui::print_json(status);
    }
    let pids: Vec<_> = pids.iter().map(u32::to_string).collect();
    let pids = if pids.is_empty() { String::new() } else { format!(" (pid {})", pids.join(", ")) };
    ui::say(format_args!("{} is {GOOD}{state}{GOOD:#}{pids}", args.name));
    Ok(())
}

/// End the pauses that a module has asked for with `retryAfter`
///
/// The calls that are waiting go at once. The module's declared limits still hold.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf unthrottle acme_crm")]
pub struct UnthrottleArgs {
    /// The module's name
    module: String,
    /// Print `{cleared}` as JSON
    #[arg(long)]
    json: bool,
}

pub async fn unthrottle(project: &ProjectArg, args: &UnthrottleArgs) -> anyhow::Result<()> {
    let work = async |client: &Client| client.unthrottle(&args.module).await;
    let cleared = project.with_host(Need::Module(&args.module), work).await?;
    ui::done("Ended", ui::count(cleared as usize, "throttle"));
    if args.json { ui::print_json(&Cleared { cleared }) } else { Ok(()) }
}

/// Print and open a link that signs a browser in to the running host's dashboard
///
/// The link holds a ticket that is good for ten minutes, and never the API token.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf dashboard
  lf dashboard --no-browser --url http://localhost:8080   # through an ssh tunnel")]
pub struct DashboardArgs {
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
    /// How the browser reaches the host [default: its `listen`]
    #[arg(long)]
    url: Option<String>,
    /// Print `{url}` as JSON, and open nothing
    #[arg(long)]
    json: bool,
}

pub async fn dashboard(project: &ProjectArg, args: DashboardArgs) -> anyhow::Result<()> {
    let client = project.client()?;
    let url = args.url.unwrap_or(client.status().await?.url);
    let address: Address = url.parse().context("--url takes an http:// or https:// URL")?;
    ensure!(
        address.is_confidential()
            || Project::inspect(&project.locate()?, BUNDLE).0.is_network_trusted,
        "through {url}, the API token would cross the network in the clear; use https:// or an ssh \
         tunnel, or write `trustedNetwork: true` in lf.yaml if a private network protects it"
    );
    let link = client.dashboard_link(&url, true).await?;
    if args.json {
        return ui::print_json(&serde_json::json!({ "url": link }));
    }
    ui::print(ui::cell(&link))?;
    if !args.no_browser {
        // A link works only once, so the browser gets its own.
        ui::open_in_browser(&client.dashboard_link(&url, true).await?);
    }
    Ok(())
}
