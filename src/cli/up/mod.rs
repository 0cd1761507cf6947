//! `lf up`

mod detach;
mod terminal;
mod upkeep;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use lf_api::logs::Level;
use lf_config::Project;
use lf_supervisor::logs::{self, Console, Format, LogBuffer};
use lf_supervisor::signals::Signals;
use lf_trace::Exporter;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::terminal::Terminal;
use super::project::ProjectArg;
use super::{exit, status, ui};
use crate::host::{Host, stop_note, systemd, watch};
use crate::server::Server;

/// Run the project's modules and processes, and answer calls
///
/// Once each is ready or has failed its first start, prints `listening unix:<path>` and
/// `listening <port>`. Ctrl-C lets calls finish and then stops the modules; a second kills them.
/// Closing the terminal stops them too.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lf up\n  lf up -d && lf logs -f")]
pub struct Args {
    /// Run in the background once started, logging to the state folder's logs/lf.log
    #[arg(long, short)]
    detach: bool,
    /// Reload when a file of the project changes, and restart a module or a process when its source does
    #[arg(long)]
    watch: bool,
    /// Add a line to this file for each run's calls, events and awaits, for `lf replay` and `replay:`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Keep the params and results of recent calls in memory, for `lf calls show`
    #[arg(long)]
    capture: bool,
    /// How to write the log
    #[arg(long, value_enum, default_value = "text", env = "LF_LOG_FORMAT", value_name = "FORMAT")]
    log_format: LogFormat,
    /// How much of lf's own log to write: error, warn, info or debug
    #[arg(long, default_value = "info", env = "LF_LOG", value_name = "LEVEL")]
    log_level: String,
    /// Be the background process of `--detach`
    #[arg(long, hide = true)]
    detached: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(arg: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    if args.detach && !args.detached {
        return detach::start(arg, &arg.locate()?).await;
    }
    let to_journal = !args.detached && systemd::stderr_is_journal();
    match run_here(arg, args, to_journal).await {
        // The journal needs every line of the error to be marked as such.
        Err(error) if to_journal => {
            for line in logs::plain(&format!("{error:#}")).lines() {
                ui::say(format_args!("{}{line}", logs::journal_prefix(Level::Error)));
            }
            Err(exit::Explained(exit::status(&error)).into())
        }
        outcome => outcome,
    }
}

async fn run_here(arg: &ProjectArg, args: &Args, to_journal: bool) -> anyhow::Result<()> {
    // SAFETY: the runtime has no thread of its own, and the log's is started below.
    #[expect(unsafe_code)]
    let manager = unsafe { systemd::inherit() }?;
    let terminal = if args.detached { None } else { Terminal::find() };
    // Listen before the files are read, so that an early SIGHUP still leads to a reload.
    let hangups = Signals::new(&[SIGHUP])?;
    let project = arg.load()?;
    let log_buffer = open_log(&project, args, to_journal)?;
    let exporter = project.tracing.as_ref().map(Exporter::start).transpose()?;
    let outcome = async {
        let host = Host::open_to_serve(project, Arc::clone(&log_buffer)).await?;
        host.reloader.follow(arg.named_file(&host.project.location));
        let _capturing = args.capture.then(|| host.services.history.capture());
        let served = serve(&host, manager, hangups, terminal, arg, args).await;
        // A host that could not begin to serve has still started what its slots need.
        host.services.processes.stop_all().await;
        served.and(host.finish_recording().await)
    };
    let outcome = outcome.await;
    OptionFuture::from(exporter.map(Exporter::finish)).await;
    log_buffer.console().flush();
    outcome
}

/// Starts the log, with `lf`'s own events in it.
fn open_log(project: &Project, args: &Args, to_journal: bool) -> anyhow::Result<Arc<LogBuffer>> {
    let processes = project.processes.iter().map(|process| process.name.len());
    let width =
        project.modules.iter().map(|module| module.name.len()).chain(processes).fold(2, usize::max);
    let format = match args.log_format {
        format if to_journal => Format::Journal { json: format == LogFormat::Json },
        LogFormat::Json => Format::Json,
        _ if !args.detached && ui::shows_colour(&io::stderr()) => Format::Colour { width },
        _ => Format::Plain { width },
    };
    let log_buffer = LogBuffer::new(match args.detached {
        true => Console::new(detach::log_file(&project.location)?, format)?,
        false => Console::new(io::stderr(), format)?,
    });
    logs::capture_tracing(Arc::clone(&log_buffer), &args.log_level)
        .map_err(|error| exit::Usage(format!("{error:#}")))?;
    Ok(log_buffer)
}

async fn serve(
    host: &Arc<Host>,
    (manager, sockets): (systemd::Manager, systemd::Inherited),
    mut hangups: Signals,
    terminal: Option<Terminal>,
    arg: &ProjectArg,
    args: &Args,
) -> anyhow::Result<()> {
    args.record.as_deref().map(|file| host.record_to(file)).transpose()?;
    let mut signals = Signals::new(&[SIGINT, SIGTERM])?;
    let mut server = Server::new(Arc::clone(host))?;
    let port = server.listen(sockets)?;
    let service = manager.report(&host.services, &host.reloader, Arc::clone(&host.addresses));
    host.project.notices.iter().for_each(|notice| tracing::info!("{notice}"));
    let watching = args.watch.then(|| watch::spawn(&host.services, &host.reloader)).transpose()?;

    let on_started = || {
        service.started();
        announce(host, port, arg, args.detached);
    };
    let mut outcome = Ok(());
    tokio::select! {
        // A hangup comes first, so that its SIGHUP starts no reload.
        biased;
        Some(()) = OptionFuture::from(terminal.map(Terminal::hung_up)) => {
            tracing::info!("the terminal has closed");
        }
        lost = upkeep::run(host, &mut server) => {
            let advice = "lf cannot run without it; put it back if you can, then run `lf up`";
            tracing::error!("{lost:#}; {advice}");
            let reason = anyhow::anyhow!("stopped because {lost:#}");
            if args.detached {
                stop_note::write(&host.project.location.state_dir, &reason);
            }
            outcome = Err(reason);
        }
        () = host.run(&mut hangups, on_started) => {}
        () = signals.next() => {}
        () = host.shutdown.signal().cancelled_owned() => {}
    }

    drop(watching);
    tracing::info!("shutting down once calls have finished; interrupt again to kill");
    tokio::select! {
        () = host.shutdown.run() => {}
        () = signals.next() => {
            host.shutdown.kill().await;
            anyhow::bail!("killed the modules before they had stopped");
        }
    }
    service.finish().await;
    server.finish().await;
    outcome
}

fn announce(host: &Host, port: u16, arg: &ProjectArg, detached: bool) {
    let status = host.status.brief();
    let lines = format!("listening unix:{}\nlistening {port}\n", status.socket.display());
    let log_buffer = Arc::clone(&host.log_buffer);
    let summary = status::summary(&status, arg);
    // This runs on a thread, because stdout may be a pipe that no one reads.
    tokio::task::spawn_blocking(move || {
        log_buffer.console().flush();
        let _ = ui::print_bytes(lines.as_bytes());
        if !detached {
            log_buffer.console().say(&(summary + "\n"));
        } else if let Err(error) = detach::close_output() {
            tracing::error!("cannot detach: {error}");
        }
    });
}
