//! The command line: a file for each command or family of them. Commands print, and decide nothing.

mod action;
mod awaiting;
mod awaits;
mod backup;
mod call;
mod calls;
mod catalog;
mod check;
mod conformance;
mod connect;
mod connector;
mod contracts;
mod control;
mod credential;
mod events;
mod exit;
mod fields;
mod file;
mod folder;
mod generate;
mod init;
mod items;
mod json_arg;
mod kit;
mod kv;
mod listens;
mod logs;
mod mcp;
mod new;
mod owner;
mod project;
mod receipts;
mod replay;
mod runtime;
mod schema;
mod secrets;
mod serve_module;
mod status;
mod store;
mod token;
mod ui;
mod up;
mod upgrade;
mod webhook_send;
mod webhooks;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use lf_discovery::{Location, Record};
use lf_supervisor::guardian;
use signal_hook::consts::SIGXFSZ;

use self::control::Verb;
use self::project::ProjectArg;
use self::runtime::block_on;

/// Runs modules that speak Listen-Fire's adapter protocol 2, and calls them
#[derive(Parser)]
#[command(name = "lf", version, styles = ui::HELP, max_term_width = 100, after_help = "\
Example:
  lf init demo && cd demo && lf up -d
  lf call acme_crm listEntryPoints

Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 outcome unknown")]
struct Cli {
    #[command(flatten)]
    project: ProjectArg,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    New(new::Args),
    #[command(subcommand)]
    Kit(kit::Operation),
    Check(check::Args),
    Up(up::Args),
    /// Let calls finish, stop every process and module, and end the host
    #[command(after_help = "Example:\n  lf down")]
    Down,
    Reload(control::ReloadArgs),
    Upgrade(upgrade::Args),
    Status(status::Args),
    Logs(logs::Args),
    Calls(calls::Args),
    Dashboard(control::DashboardArgs),
    Call(call::Args),
    Action(action::Args),
    #[command(subcommand)]
    File(file::Operation),
    Catalog(catalog::Args),
    Generate(generate::Args),
    Mcp(mcp::Args),
    Kv(kv::Args),
    Listens(listens::Args),
    Events(events::Args),
    Webhooks(webhooks::Args),
    Await(awaiting::Args),
    Awaits(awaits::Args),
    Connect(connect::Args),
    Credential(credential::Args),
    Token(token::Args),
    #[command(subcommand)]
    Secrets(secrets::Operation),
    Backup(backup::BackupArgs),
    Restore(backup::RestoreArgs),
    Store(store::Args),
    /// Start a module or a process, and wait until it is ready
    #[command(after_help = "Example:\n  lf start acme_crm")]
    Start(control::UnitArgs),
    /// Stop a process, or a module once it has finished its calls
    #[command(after_help = "Example:\n  lf stop acme_crm")]
    Stop(control::UnitArgs),
    /// Restart a process, or replace a module's without losing a call
    #[command(after_help = "Example:\n  lf restart acme_crm")]
    Restart(control::UnitArgs),
    Unthrottle(control::UnthrottleArgs),
    Conformance(Box<conformance::Args>),
    Connector(connector::Args),
    ServeModule(serve_module::Args),
    Contracts(contracts::Args),
    Replay(replay::Args),
    Schema(schema::Args),
    /// Print a script that completes lf's commands in a shell
    #[command(after_help = "Example:\n  source <(lf completion bash)")]
    Completion {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
    /// Write a manual page for lf and for each of its commands
    #[command(after_help = "Example:\n  lf man ~/.local/share/man/man1")]
    Man {
        /// The folder for them, which is made if need be
        dir: PathBuf,
    },
}

impl Command {
    /// Whether the command opens the state folder itself when no host is running.
    fn opens_state(&self) -> bool {
        matches!(
            self,
            Self::Action(_)
                | Self::Await(_)
                | Self::Awaits(_)
                | Self::Call(_)
                | Self::Catalog(_)
                | Self::Connect(_)
                | Self::Credential(_)
                | Self::Events(_)
                | Self::File(_)
                | Self::Generate(_)
                | Self::Kv(_)
                | Self::Listens(_)
                | Self::Store(_)
                | Self::Token(_)
                | Self::Unthrottle(_)
                | Self::Webhooks(_)
        )
    }
}

/// The `lf` binary's `main`. No other program can call it, since it re-runs its own executable.
pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == guardian::ARGUMENT) {
        guardian::run();
        return ExitCode::SUCCESS;
    }
    // A write past the limit on a file's size must fail, and not end the process. The signal gets
    // a handler, because children would inherit its being ignored.
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::new(AtomicBool::new(false)));
    run(Cli::parse()).unwrap_or_else(|error| exit::report(&error))
}

fn run(Cli { project, command }: Cli) -> anyhow::Result<ExitCode> {
    act_as_owner(&project, &command)?;
    match command {
        Command::Init(args) => init::run(&args),
        Command::New(args) => new::run(&project, &args),
        Command::Kit(operation) => kit::run(&project, &operation),
        Command::Check(args) => block_on(check::run(&project, &args)),
        Command::Up(args) => up::run(&project, &args),
        Command::Down => block_on(control::down(&project)),
        Command::Reload(args) => block_on(control::reload(&project, &args)),
        Command::Upgrade(args) => block_on(upgrade::run(&project, &args)),
        Command::Status(args) => block_on(status::run(&project, &args)),
        Command::Logs(args) => block_on(logs::run(&project, args)),
        Command::Dashboard(args) => block_on(control::dashboard(&project, args)),
        Command::Call(args) => block_on(call::run(&project, args)),
        Command::Action(args) => block_on(action::run(&project, args)),
        Command::File(args) => block_on(file::run(&project, args)),
        Command::Catalog(args) => block_on(catalog::run(&project, &args)),
        Command::Generate(args) => block_on(generate::run(&project, &args)),
        Command::Mcp(args) => block_on(mcp::run(&project, args)),
        Command::Kv(args) => block_on(kv::run(&project, args)),
        Command::Listens(args) => block_on(listens::run(&project, args)),
        Command::Awaits(args) => block_on(awaits::run(&project, args)),
        Command::Calls(args) => block_on(calls::run(&project, args)),
        Command::Events(args) => block_on(events::run(&project, args)),
        Command::Webhooks(args) => block_on(webhooks::run(&project, args)),
        Command::Await(args) => block_on(awaiting::run(&project, args)),
        Command::Connect(args) => block_on(connect::run(&project, &args)),
        Command::Credential(args) => block_on(credential::run(&project, &args)),
        Command::Token(args) => block_on(token::run(&project, args)),
        Command::Secrets(operation) => block_on(secrets::run(&project, &operation)),
        Command::Backup(args) => block_on(backup::back_up(&project, &args)),
        Command::Restore(args) => block_on(backup::restore(&project, &args)),
        Command::Store(args) => block_on(store::run(&project, args)),
        Command::Start(args) => block_on(control::unit(&project, &args, Verb::Start)),
        Command::Stop(args) => block_on(control::unit(&project, &args, Verb::Stop)),
        Command::Restart(args) => block_on(control::unit(&project, &args, Verb::Restart)),
        Command::Unthrottle(args) => block_on(control::unthrottle(&project, &args)),
        Command::Conformance(args) => block_on(conformance::run(&project, &args)),
        Command::Connector(args) => connector::run(&args),
        Command::ServeModule(args) => return serve_module::run(&project, &args),
        Command::Contracts(args) => contracts::run(&args),
        Command::Replay(args) => block_on(replay::run(args)),
        Command::Schema(args) => schema::run(&args),
        Command::Completion { shell } => print_completion(shell),
        Command::Man { dir } => write_manual(&dir),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Switches to the state folder's owner for a command that does a host's work itself. A project
/// that cannot be found is left for the command to report.
fn act_as_owner(project: &ProjectArg, command: &Command) -> anyhow::Result<()> {
    let locate = || project.locate().ok();
    let has_no_host = |location: &Location| matches!(Record::find(&location.state_dir), Ok(None));
    let switched = match command {
        Command::Restore(args) => Some(owner::take_variables(&[args.folder(project)])),
        Command::Backup(_) => {
            locate().map(|found| owner::take_variables(&[&found.root, &found.state_dir]))
        }
        Command::Check(_) | Command::Secrets(_) => locate().as_ref().map(owner::switch),
        _ if command.opens_state() => locate().filter(has_no_host).as_ref().map(owner::switch),
        _ => None,
    };
    switched.unwrap_or(Ok(()))
}

fn print_completion(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // Through a buffer, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "lf", &mut script);
    ui::print_bytes(&script)
}

fn write_manual(dir: &Path) -> anyhow::Result<()> {
    (std::fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(Cli::command(), dir)))
        .with_context(|| format!("cannot write in {}", dir.display()))?;
    ui::done("Wrote", format_args!("the manual pages in {}", dir.display()));
    Ok(())
}
