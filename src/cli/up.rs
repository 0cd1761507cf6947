//! `lf up`

use std::io;
use std::sync::Arc;

use lf_protocol::Kind;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::ui::{self, DIM, GOOD, TYPE, WARN};
use super::{ProjectArg, detach, exit, status};
use crate::config::Project;
use crate::host::{Host, Status};
use crate::logs::{self, Console, Format, Logbook};
use crate::server::Server;
use crate::signals::Signals;
use crate::supervisor::State;

/// Run the project's modules, and answer calls to them
///
/// Once every module is ready or has failed its first start, prints `listening unix:<path>` and
/// `listening <port>`. Ctrl-C lets calls finish and then stops the modules; a second one kills them.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lf up\n  lf up -d && lf logs -f")]
pub struct Args {
    /// Run in the background once started, logging to the state folder's logs/lf.log
    #[arg(long, short)]
    detach: bool,
    /// How to write the log
    #[arg(long, value_enum, default_value = "text", env = "LF_LOG_FORMAT", value_name = "FORMAT")]
    log_format: LogFormat,
    /// How much of lf's own log to write: error, warn, info or debug
    #[arg(long, default_value = "info", env = "LF_LOG", value_name = "LEVEL")]
    log_level: String,
    /// Be the background half of `--detach`
    #[arg(long, hide = true)]
    detached: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(arg: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let location = arg.locate()?;
    if args.detach && !args.detached {
        return detach::start(arg, &location).await;
    }
    let project = Project::load(&location)?;
    let logbook = Logbook::new(console(&project, args)?);
    logs::capture_tracing(Arc::clone(&logbook), &args.log_level)
        .map_err(|error| exit::Usage(format!("{error:#}")))?;
    let outcome = serve(project, Arc::clone(&logbook), arg, args).await;
    logbook.console().flush();
    outcome
}

fn console(project: &Project, args: &Args) -> anyhow::Result<Console> {
    let width = project.modules.iter().map(|module| module.name.len()).max().unwrap_or(0).max(2);
    let format = match args.log_format {
        LogFormat::Json => Format::Json,
        LogFormat::Text if !args.detached && ui::shows_colour(&io::stderr()) => {
            Format::Colour { width }
        }
        LogFormat::Text => Format::Plain { width },
    };
    Ok(match args.detached {
        true => Console::new(detach::log_file(&project.location)?, format)?,
        false => Console::new(io::stderr(), format)?,
    })
}

async fn serve(
    project: Project,
    logbook: Arc<Logbook>,
    arg: &ProjectArg,
    args: &Args,
) -> anyhow::Result<()> {
    let host = Host::open(project, logbook).await?;
    let mut signals = Signals::new(&[SIGINT, SIGTERM])?;
    let mut hangups = Signals::new(&[SIGHUP])?;
    let mut server = Server::new(Arc::clone(&host))?;
    let port = server.listen()?;
    host.project.notices.iter().for_each(|notice| tracing::info!("{notice}"));

    let running = async {
        host.start_all().await;
        announce(&host, port, arg, args.detached);
        loop {
            hangups.next().await;
            // The outcome is in the log.
            let _ = host.reload().await;
        }
    };
    tokio::select! {
        () = running => {}
        () = signals.next() => {}
        () = host.closing() => {}
    }

    tracing::info!("shutting down once calls have finished; interrupt again to kill");
    tokio::select! {
        () = host.shut_down() => {}
        () = signals.next() => {
            host.kill().await;
            anyhow::bail!("killed the modules before they had stopped");
        }
    }
    server.finish().await;
    Ok(())
}

fn announce(host: &Host, port: u16, arg: &ProjectArg, detached: bool) {
    let status = host.status();
    let lines = format!("listening unix:{}\nlistening {port}\n", status.socket.display());
    let logbook = Arc::clone(&host.logbook);
    let summary = summary(&status, arg);
    // On a thread, because stdout may be a pipe that no one reads.
    tokio::task::spawn_blocking(move || {
        logbook.console().flush();
        let _ = ui::print_bytes(lines.as_bytes());
        if detached { detach::let_go() } else { logbook.console().say(&(summary + "\n")) }
    });
}

/// What has started, and a command to try.
pub fn summary(status: &Status, arg: &ProjectArg) -> String {
    let lf = arg.invocation();
    let ready: Vec<_> = status
        .modules
        .iter()
        .filter(|module| matches!(module.state, State::Ready | State::Idle))
        .collect();
    let failed: Vec<_> = status.modules.iter().filter(|module| module.error.is_some()).collect();
    let mut text =
        format!("\n{GOOD}Running{GOOD:#} {} at {}", ui::count(ready.len(), "module"), status.url);
    if !failed.is_empty() {
        text += &format!("; {WARN}{} failed to start{WARN:#}", failed.len());
        text.extend(failed.iter().map(|module| format!("\n\n{}", status::problem(module))));
        text += "\n";
    }
    let adapter = ready.iter().find(|module| module.kind == Kind::Adapter);
    let suggestion = match (adapter, ready.first(), failed.first()) {
        (Some(module), _, _) => format!("{lf} call {} listEntryPoints", module.name),
        (None, Some(module), _) => format!("{lf} call {} manifest", module.name),
        (None, None, Some(module)) => format!("{lf} logs {}", module.name),
        (None, None, None) => format!("{lf} status"),
    };
    text + &format!("\n{DIM}Try{DIM:#} {TYPE}{suggestion}{TYPE:#}")
}
