//! The command line: a file for each command. Commands print, and decide nothing.

mod action;
mod atomic_file;
mod awaiting;
mod browser;
mod call;
mod call_all;
mod catalog;
mod check;
mod completion;
mod conformance;
mod connect;
mod connector;
mod contracts;
mod credential;
mod dashboard;
mod down;
mod events;
mod exit;
mod fields;
mod file;
mod init;
mod json_arg;
mod kv;
mod logs;
mod man;
mod new;
mod project;
mod reload;
mod replay;
mod runtime;
mod schema;
mod serve_module;
mod session;
mod start_stop;
mod status;
mod store;
mod ui;
mod up;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use futures_util::FutureExt;
use lf_supervisor::guardian;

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
    Start(start_stop::Args),
    /// Let a module finish its calls, and stop it
    #[command(after_help = "Example:\n  lf stop acme_crm")]
    Stop(start_stop::Args),
    /// Replace a module's processes without losing a call
    #[command(after_help = "Example:\n  lf restart acme_crm")]
    Restart(start_stop::Args),
    Conformance(Box<conformance::Args>),
    Connector(connector::Args),
    ServeModule(serve_module::Args),
    Contracts(contracts::Args),
    Replay(replay::Args),
    Schema(schema::Args),
    Completion(completion::Args),
    Man(man::Args),
}

/// The `lf` binary's `main`. No other program can call it, since it re-runs its own executable.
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
        Command::Check(args) => block_on(check::run(&project, &args).boxed_local()),
        Command::Up(args) => block_on(up::run(&project, &args).boxed_local()),
        Command::Down(_) => block_on(down::run(&project).boxed_local()),
        Command::Reload(args) => block_on(reload::run(&project, &args).boxed_local()),
        Command::Status(args) => block_on(status::run(&project, &args).boxed_local()),
        Command::Logs(args) => block_on(logs::run(&project, args).boxed_local()),
        Command::Dashboard(args) => block_on(dashboard::run(&project, args).boxed_local()),
        Command::Call(args) => block_on(call::run(&project, args).boxed_local()),
        Command::Action(args) => block_on(action::run(&project, args).boxed_local()),
        Command::File(args) => block_on(file::run(&project, args).boxed_local()),
        Command::Catalog(args) => block_on(catalog::run(&project, &args).boxed_local()),
        Command::Kv(args) => block_on(kv::run(&project, args).boxed_local()),
        Command::Events(args) => block_on(events::run(&project, args).boxed_local()),
        Command::Await(args) => block_on(awaiting::run(&project, args).boxed_local()),
        Command::Connect(args) => block_on(connect::run(&project, &args).boxed_local()),
        Command::Credential(args) => block_on(credential::run(&project, &args).boxed_local()),
        Command::Store(args) => block_on(store::run(&project, args).boxed_local()),
        Command::Start(args) => block_on(start_stop::start(&project, &args).boxed_local()),
        Command::Stop(args) => block_on(start_stop::stop(&project, &args).boxed_local()),
        Command::Restart(args) => block_on(start_stop::restart(&project, &args).boxed_local()),
        Command::Conformance(args) => block_on(conformance::run(&project, &args).boxed_local()),
        Command::Connector(args) => connector::run(&args),
        Command::ServeModule(args) => return serve_module::run(&args),
        Command::Contracts(args) => contracts::run(&args),
        Command::Replay(args) => block_on(replay::run(args).boxed_local()),
        Command::Schema(args) => schema::run(&args),
        Command::Completion(args) => completion::run(&args, Cli::command()),
        Command::Man(args) => man::run(&args, Cli::command()),
    }?;
    Ok(ExitCode::SUCCESS)
}
