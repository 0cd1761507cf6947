//! The command line: a file for each command. Commands print, and decide nothing.

mod action;
mod answers;
mod awaiting;
mod browser;
mod call;
mod catalog;
mod check;
mod completion;
mod conformance;
mod connect;
mod connector;
mod contracts;
mod credential;
mod dashboard;
mod detach;
mod down;
mod draft;
mod events;
mod exit;
mod file;
mod init;
mod kv;
mod logs;
mod man;
mod new;
mod operate;
mod reload;
mod replay;
mod schema;
mod serve_module;
mod session;
mod status;
mod store;
mod ui;
mod up;
mod walk;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use lf_client::Client;
use lf_discovery::Location;
use lf_supervisor::guardian;
use lf_yaml::Problems;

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

#[derive(clap::Args)]
struct ProjectArg {
    /// The project's lf.yaml [default: the nearest, from the working folder upwards]
    #[arg(long, short, global = true, env = "LF_CONFIG", value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    New(new::Args),
    Check(check::Args),
    Up(up::Args),
    Down(down::Args),
    Reload(reload::Args),
    Status(status::Args),
    Logs(logs::Args),
    Dashboard(dashboard::Args),
    Call(call::Args),
    Action(action::Args),
    File(file::Args),
    Catalog(catalog::Args),
    Kv(kv::Args),
    Events(events::Args),
    Await(awaiting::Args),
    Connect(connect::Args),
    Credential(credential::Args),
    Store(store::Args),
    /// Start a module, and wait until it is ready
    #[command(after_help = "Example:\n  lf start acme_crm")]
    Start(operate::Args),
    /// Let a module finish its calls, and stop it
    #[command(after_help = "Example:\n  lf stop acme_crm")]
    Stop(operate::Args),
    /// Replace a module's processes without losing a call
    #[command(after_help = "Example:\n  lf restart acme_crm")]
    Restart(operate::Args),
    Conformance(Box<conformance::Args>),
    Connector(connector::Args),
    ServeModule(serve_module::Args),
    Contracts(contracts::Args),
    Replay(replay::Args),
    Schema(schema::Args),
    Completion(completion::Args),
    Man(man::Args),
}

/// The `lf` binary's `main`. It starts copies of its own executable, so no other program can use it.
pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == guardian::ARGUMENT) {
        guardian::run();
        return ExitCode::SUCCESS;
    }
    run(Cli::parse()).unwrap_or_else(|error| exit::report(&error))
}

fn run(Cli { project, command }: Cli) -> anyhow::Result<ExitCode> {
    match command {
        Command::Init(args) => init::run(&args),
        Command::New(args) => new::run(&project, &args),
        Command::Check(args) => block_on(check::run(&project, &args)),
        Command::Up(args) => block_on(up::run(&project, &args)),
        Command::Down(_) => block_on(down::run(&project)),
        Command::Reload(args) => block_on(reload::run(&project, &args)),
        Command::Status(args) => block_on(status::run(&project, &args)),
        Command::Logs(args) => block_on(logs::run(&project, args)),
        Command::Dashboard(args) => block_on(dashboard::run(&project, args)),
        Command::Call(args) => block_on(call::run(&project, args)),
        Command::Action(args) => block_on(action::run(&project, args)),
        Command::File(args) => block_on(file::run(&project, args)),
        Command::Catalog(args) => block_on(catalog::run(&project, &args)),
        Command::Kv(args) => block_on(kv::run(&project, args)),
        Command::Events(args) => block_on(events::run(&project, args)),
        Command::Await(args) => block_on(awaiting::run(&project, args)),
        Command::Connect(args) => block_on(connect::run(&project, &args)),
        Command::Credential(args) => block_on(credential::run(&project, &args)),
        Command::Store(args) => block_on(store::run(&project, args)),
        Command::Start(args) => block_on(operate::run(&project, &args, Client::start)),
        Command::Stop(args) => block_on(operate::run(&project, &args, Client::stop)),
        Command::Restart(args) => block_on(operate::run(&project, &args, Client::restart)),
        Command::Conformance(args) => block_on(conformance::run(&project, &args)),
        Command::Connector(args) => connector::run(&args),
        Command::ServeModule(args) => return serve_module::run(&args),
        Command::Contracts(args) => contracts::run(&args),
        Command::Replay(args) => block_on(replay::run(args)),
        Command::Schema(args) => schema::run(&args),
        Command::Completion(args) => completion::run(&args),
        Command::Man(args) => man::run(&args),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// One thread runs everything: a call is too little work to gain from crossing threads, and the
/// parent-death signal needs children to be spawned by a thread that lasts.
fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start the async runtime")?;
    let outcome = runtime.block_on(command);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

impl ProjectArg {
    fn locate(&self) -> Result<Location, Problems> {
        Location::find(self.config.as_deref())
    }

    /// A client of the project's running host.
    fn client(&self) -> anyhow::Result<Client> {
        Ok(Client::at(&self.locate()?)?)
    }

    /// How to type `lf` so that it means this project again.
    fn invocation(&self) -> String {
        match &self.config {
            Some(file) if std::env::var_os("LF_CONFIG").as_deref() != Some(file.as_os_str()) => {
                format!("lf --config {}", shell_words::quote(&file.to_string_lossy()))
            }
            _ => "lf".into(),
        }
    }
}
