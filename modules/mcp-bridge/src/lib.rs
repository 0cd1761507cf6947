//! `@lf/mcp-bridge`: serves the tools of one MCP server as plugins.
//!
//! The bridge and its server live and die together. It listens only once the server has listed its
//! tools, fails a health probe when the server does, and exits when the server does. So the host
//! supervises the server by supervising the bridge.

mod config;
mod failure;
mod http_client;
#[cfg(target_os = "linux")]
mod isolation;
mod log;
mod output;
mod plugins;
mod server;
mod session;
mod stdio;
mod transport;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use lf_base::display_duration;
use lf_kit::Module;
use lf_kit::methods::Fields;
use rmcp::model::Tool;
use tokio::time::timeout;

use self::config::Config;
use self::server::Server;
use self::session::Session;

/// The name that `lf serve-module` knows the bridge by.
pub const NAME: &str = "@lf/mcp-bridge";

/// Runs the bridge until it is stopped or its server exits. `command` starts a server on stdio.
pub fn run(command: &[OsString]) -> Result<ExitCode> {
    let config = Config::from_env()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(bridge(&config, command));
    runtime.shutdown_background();
    outcome
}

async fn bridge(config: &Config, command: &[OsString]) -> Result<ExitCode> {
    let start = async {
        let session = Session::open(config, command).await?;
        anyhow::Ok((session.server.tools().await?, session))
    };
    // A little sooner than the host gives up, since the host cannot say what was being waited for.
    let started = timeout(config.start_timeout.mul_f64(0.9), start).await;
    let (tools, mut session) = started.map_err(|_| {
        anyhow!(
            "the MCP server did not list its tools within {} (startTimeout); check that it speaks \
             MCP there, or allow longer for a start that downloads",
            display_duration(config.start_timeout)
        )
    })??;
    let server = session.server.clone();
    ensure!(!tools.is_empty(), "the MCP server has no tools, and lf uses nothing else of a server");
    log::line(format_args!("{}; tools: {}", server.describe(), tools.len()));

    let module = module(config, &server, &tools);
    tokio::select! {
        served = module.serve(session.ended()) => served?,
        never = server.report_changes(&tools) => match never {},
    }
    session.close().await
}

fn module(config: &Config, server: &Server, tools: &[Tool]) -> Module {
    let probed = server.clone();
    let mut module = Module::plugins(&config.module, &config.module)
        .about(&config.module, &server.describe())
        .declare(|manifest| manifest.limits.clone_from(&config.limits))
        .health(move || probed.clone().probe());
    for (spec, tool) in plugins::declare(tools) {
        let (server, name) = (server.clone(), tool.name.clone());
        module = module.plugin(spec, move |_, arguments: Fields| {
            let call = server.clone().call(name.clone(), arguments);
            async { output::convert(call.await?) }
        });
    }
    module
}
