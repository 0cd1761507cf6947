//! `lf up`

mod detach;
mod terminal;
mod transitions;
mod upkeep;

use std::future::pending;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{anyhow, ensure};
use futures_util::future::OptionFuture;
use lf_api::logs::Level;
use lf_config::Project;
use lf_discovery::Location;
use lf_supervisor::logs::{self, Console, Format, LogBuffer};
use lf_supervisor::signals::Signals;
use lf_trace::Exporter;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio::sync::{SetOnce, mpsc};

use self::terminal::Terminal;
use super::project::ProjectArg;
use super::runtime::block_on;
use super::{contracts, exit, status, ui};
use crate::bundled::BUNDLE;
use crate::host::upgrade::{Handover, Launch, Runner, Successor, Takeover};
use crate::host::{self, Host, stop_note, systemd, watch};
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
    /// Check this project for a host that is about to upgrade, and describe this binary to it
    #[arg(long, hide = true, value_name = "FILE")]
    preflight: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn run(arg: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    if let Some(file) = &args.preflight {
        return block_on(preflight(file));
    }
    if args.detach && !args.detached {
        return block_on(detach::start(arg, &arg.locate()?));
    }
    let to_journal = !args.detached && systemd::stderr_is_journal();
    match run_here(arg, args, to_journal) {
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

async fn preflight(file: &Path) -> anyhow::Result<()> {
    let (_, problems) = host::check(&Location::find(Some(file))?).await?;
    ensure!(problems.is_empty(), problems);
    ui::print_json(&contracts::release())
}

/// Runs a host, and then the binary that it hands over to, if any.
fn run_here(arg: &ProjectArg, args: &Args, to_journal: bool) -> anyhow::Result<()> {
    // SAFETY: no second thread has been started.
    #[expect(unsafe_code)]
    let handover = unsafe { Handover::inherit() }?;
    let launch = Arc::new(match &handover {
        Some(handover) => Launch::capture(handover.binary().into(), handover.has_terminal()),
        None => Launch::capture(
            Launch::find_binary()?,
            !args.detached && !terminal::is_hangup_ignored(),
        ),
    });
    let takeover = handover.map(|handover| Takeover::new(handover, &launch));
    let up = Up { arg, args, to_journal, launch, takeover, is_interrupted: Arc::default() };
    // The runtime ends before the next binary runs, so that the store and the limiter are closed.
    let outcome = catch_unwind(AssertUnwindSafe(|| block_on(up.run())));
    let is_interrupted = up.is_interrupted.load(Ordering::Relaxed);
    match (outcome.unwrap_or_else(|_| Err(anyhow!("lf panicked"))), &up.takeover) {
        (Ok(Some(successor)), _) if !is_interrupted => Err(successor.run(&up.launch)),
        (Ok(_), _) => Ok(()),
        (Err(error), Some(takeover)) if !is_interrupted => {
            let error = takeover.fail(error);
            if args.detached {
                stop_note::write(takeover.state_dir(), &anyhow!("stopped because {error:#}"));
            }
            Err(error)
        }
        (Err(error), _) => Err(error),
    }
}

/// One binary's time as the host.
struct Up<'a> {
    arg: &'a ProjectArg,
    args: &'a Args,
    to_journal: bool,
    launch: Arc<Launch>,
    /// Present if an upgrade has run this binary.
    takeover: Option<Takeover>,
    /// Set by a signal to stop, even by one that comes too late for the host to see it.
    is_interrupted: Arc<AtomicBool>,
}

impl Up<'_> {
    async fn run(&self) -> anyhow::Result<Option<Successor>> {
        let (args, takeover) = (self.args, self.takeover.as_ref());
        // SAFETY: the runtime has no thread of its own, and the others are started below.
        #[expect(unsafe_code)]
        let manager = unsafe { systemd::inherit() }?;
        let terminal = self.launch.has_terminal.then(Terminal::find).flatten();
        // Listen before the files are read, so that an early SIGHUP still leads to a reload.
        let hangups = Signals::new(&[SIGHUP])?;
        takeover.map(Takeover::begin).transpose()?;
        let (project, named_file) = self.load()?;
        let log_buffer = open_log(&project, args, self.to_journal)?;
        let exporter = project.tracing.as_ref().map(Exporter::start).transpose()?;
        let outcome = async {
            let host = Host::open_to_serve(project, Arc::clone(&log_buffer), takeover).await?;
            host.reloader.follow(named_file);
            let _capturing = args.capture.then(|| host.services.history.capture());
            let served = self.serve(&host, manager, hangups, terminal).await;
            // A host that could not begin to serve has still started what its slots need.
            host.services.processes.stop_all().await;
            match (served, host.finish_recording().await) {
                (Ok(Some(successor)), Err(error)) => {
                    tracing::error!("{error:#}");
                    Ok(Some(successor))
                }
                (served, recorded) => served.and_then(|served| recorded.map(|()| served)),
            }
        };
        let outcome = outcome.await;
        OptionFuture::from(exporter.map(Exporter::finish)).await;
        log_buffer.console().flush();
        outcome
    }

    /// The project, and its file by way of the links that it was named with.
    fn load(&self) -> anyhow::Result<(Project, PathBuf)> {
        let Some(takeover) = &self.takeover else {
            let project = self.arg.load()?;
            let file = self.arg.named_file(&project.location);
            return Ok((project, file));
        };
        let (file, state_dir) = (takeover.project_file(), takeover.state_dir().into());
        let location = Location { state_dir, ..Location::find(Some(file))? };
        Ok((Project::load(&location, BUNDLE)?, file.into()))
    }

    async fn serve(
        &self,
        host: &Arc<Host>,
        (manager, sockets): (systemd::Manager, systemd::Inherited),
        mut hangups: Signals,
        terminal: Option<Terminal>,
    ) -> anyhow::Result<Option<Successor>> {
        let args = self.args;
        args.record.as_deref().map(|file| host.record_to(file)).transpose()?;
        let mut signals = Signals::new(&[SIGINT, SIGTERM])?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&self.is_interrupted))?;
        }
        let (mut server, port) = self.listen(host, sockets)?;
        let service = manager.report(&host.services, &host.reloader, Arc::clone(&host.addresses));
        host.project.notices.iter().for_each(|notice| tracing::info!("{notice}"));
        let watching =
            args.watch.then(|| watch::spawn(&host.services, &host.reloader)).transpose()?;

        let (booted, (plans, mut planned)) = (SetOnce::new(), mpsc::channel(1));
        let serving = async {
            let upgrade = match &self.takeover {
                Some(takeover) => Some(transitions::take_over(host, &mut server, takeover).await?),
                None => None,
            };
            let announcing = async {
                booted.wait().await;
                upgrade.into_iter().for_each(|upgrade| host.upgrades.record(upgrade));
                let (launch, release) = (Arc::clone(&self.launch), contracts::release());
                host.upgrades.open(Runner { launch, release, plans });
                service.started();
                announce(host, port, self.arg, args.detached);
                pending().await
            };
            let lost = tokio::select! {
                lost = upkeep::run(host, &mut server) => lost,
                never = announcing => never,
            };
            let advice = "lf cannot run without it; put it back if you can, then run `lf up`";
            tracing::error!("{lost:#}; {advice}");
            let reason = anyhow!("stopped because {lost:#}");
            if args.detached {
                stop_note::write(&host.project.location.state_dir, &reason);
            }
            Err(reason)
        };
        let outcome = tokio::select! {
            // A hangup comes first, so that its SIGHUP starts no reload.
            biased;
            Some(()) = OptionFuture::from(terminal.map(Terminal::hung_up)) => {
                tracing::info!("the terminal has closed");
                Ok(None)
            }
            failed = serving => failed,
            () = host.run(&mut hangups, || booted.set(()).unwrap_or_default()) => Ok(None),
            () = signals.next() => Ok(None),
            () = host.shutdown.signal().cancelled_owned() => Ok(None),
            Some(plan) = planned.recv() => Ok(Some(plan)),
        };

        drop(watching);
        let successor = match outcome {
            Ok(Some(plan)) => {
                transitions::hand_over(host, server, &mut signals, plan, &self.launch).await
            }
            Ok(None) => {
                // A binary that is told to stop while it takes over does not fall back.
                self.takeover.as_ref().map(Takeover::commit);
                host.shutdown.request();
                transitions::stop(host, server, &mut signals).await.map(|()| None)
            }
            Err(error) => transitions::stop(host, server, &mut signals).await.and(Err(error)),
        };
        service.finish().await;
        successor
    }

    fn listen(
        &self,
        host: &Arc<Host>,
        sockets: systemd::Inherited,
    ) -> anyhow::Result<(Server, u16)> {
        if let Some(takeover) = &self.takeover {
            return Server::take_over(Arc::clone(host), takeover.copy_listeners()?);
        }
        let mut server = Server::new(Arc::clone(host))?;
        let port = server.listen(sockets)?;
        Ok((server, port))
    }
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
