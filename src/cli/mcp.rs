//! `lf mcp`

use lf_api::mcp::McpQuery;
use lf_client::Client;

use super::project::ProjectArg;

/// Serve the modules to an agent, as an MCP server on stdin and stdout
///
/// Needs a running host. The tools only read, unless you give --write. With a scoped token in
/// LF_API_TOKEN, the agent gets only what that token allows.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf --config /srv/shop/lf.yaml mcp
  lf mcp --write --module acme_crm --run agent-1")]
pub struct Args {
    /// Also offer the tools that change things
    #[arg(long)]
    write: bool,
    /// Offer only this module; may be repeated [default: every adapter and plugin module]
    #[arg(long, value_name = "NAME")]
    module: Vec<String>,
    /// Make every call part of this run, so that maxRunCostUsd caps what the agent spends
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

pub async fn run(project: &ProjectArg, Args { write, module, run }: Args) -> anyhow::Result<()> {
    // An agent's client shows a server that cannot start more plainly than a failed request.
    project.client()?;
    let location = project.locate()?;
    let query = McpQuery { write, module: (!module.is_empty()).then(|| module.join(",")), run };
    lf_mcp::relay(&|| Client::at(&location), &query).await
}
