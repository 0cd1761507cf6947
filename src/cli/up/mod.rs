//! `lf up`

mod detach;
mod log;
mod summary;

use std::path::PathBuf;
use std::sync::Arc;

use lf_supervisor::signals::Signals;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::log::{LogArgs, Sink};
use super::project::ProjectArg;
use super::ui;
use crate::host::systemd::{Inherited, Manager};
use crate::host::{Host, systemd};
use crate::server::Server;

/// Run the project's modules, and answer calls to them
///
/// Once every module is ready or has failed its first start, prints `listening unix:<path>` and
/// `listening <port>`. Ctrl-C lets calls finish and then stops the modules; a second kills them.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  lf up\n  lf up -d && lf logs -f")]
pub struct Args {
    /// Run in the background once started, logging to the state folder's logs/lf.log
    #[arg(long, short)]
    detach: bool,
    /// Reload when a file of the project changes, and restart a module when its source does
    #[arg(long)]
    watch: bool,
    /// Add a line to this file for each run's calls, for `lf replay` and `replay:`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    log: LogArgs,
    /// Be the background process of `--detach`
    #[arg(long, hide = true)]
    detached: bool,
}

pub async fn run(arg: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    if args.detach && !args.detached {
        return detach::start(arg, &arg.locate()?).await;
    }
    if args.detached {
        run_here(arg, args, Sink::File).await
    } else if systemd::stderr_is_journal() {
        run_here(arg, args, Sink::Journal).await.map_err(|error| log::explain_to_journal(&error))
    } else {
        run_here(arg, args, Sink::Stderr).await
    }
}

async fn run_here(arg: &ProjectArg, args: &Args, sink: Sink) -> anyhow::Result<()> {
    // SAFETY: the runtime has no thread of its own, and the log's is started below.
    #[expect(unsafe_code)]
    let (manager, sockets) = unsafe { systemd::inherit() }?;
    // Listen before the files are read, so that an early SIGHUP still leads to a reload.
    let hangups = Signals::new(&[SIGHUP])?;
    let project = arg.load()?;
    let log_buffer = log::open(&project, &args.log, sink)?;
    let outcome = async {
        let host = Host::open_to_serve(project, Arc::clone(&log_buffer)).await?;
        args.record.as_deref().map(|file| host.record_to(file)).transpose()?;
        let served = serve(&host, manager, sockets, hangups, arg, args).await;
        served.and(host.finish_recording().await)
    };
    let outcome = outcome.await;
    log_buffer.console().flush();
    outcome
}

async fn serve(
    host: &Arc<Host>,
    manager: Manager,
    sockets: Inherited,
    mut hangups: Signals,
    arg: &ProjectArg,
    args: &Args,
) -> anyhow::Result<()> {
    let mut signals = Signals::new(&[SIGINT, SIGTERM])?;
    let mut server = Server::new(Arc::clone(host))?;
    let port = server.listen(sockets)?;
    let service = host.report_to(manager);
    host.project.notices.iter().for_each(|notice| tracing::info!("{notice}"));
    let watching = args.watch.then(|| host.watch()).transpose()?;

    let on_started = || {
        service.started();
        announce(host, port, arg, args.detached);
    };
    tokio::select! {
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
    Ok(())
}

fn announce(host: &Host, port: u16, arg: &ProjectArg, detached: bool) {
    let status = host.status.brief();
    let lines = format!("listening unix:{}\nlistening {port}\n", status.socket.display());
    let log_buffer = Arc::clone(&host.log_buffer);
    let summary = summary::render(&status, arg);
    // This runs on a thread, because stdout may be a pipe that no one reads.
    tokio::task::spawn_blocking(move || {
        log_buffer.console().flush();
        let _ = ui::print_bytes(lines.as_bytes());
        if detached { detach::close_output() } else { log_buffer.console().say(&(summary + "\n")) }
    });
}
