//! `lf token`

use std::time::Duration;

use lf_api::tokens::{Token, TokenRequest, TokenScope};
use lf_call::scope::matches;
use lf_client::{Client, Connection, Error};
use lf_protocol::parse_duration;

use super::exit::Usage;
use super::project::{Need, ProjectArg};
use super::ui;

/// Create, list and revoke tokens that can do only what they name
///
/// An application sends such a token in place of the API token. Works with no host running.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf token create reports --module acme_crm --read-only --expires 30d
  lf token revoke reports")]
pub struct Args {
    #[command(subcommand)]
    operation: Operation,
    /// Print the answer as the HTTP route gives it
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Operation {
    Create(Create),
    /// List the tokens, and what each allows
    #[command(after_help = "Example:\n  lf token list")]
    List,
    /// End a token at once, on every host of the store
    #[command(after_help = "Example:\n  lf token revoke reports")]
    Revoke {
        /// The token's name
        name: String,
    },
}

/// Create a token, and print it once
///
/// Repeat a flag to name several. A name that ends in `*` stands for every name that starts so.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  lf token create acme --module crm --using acme --listen 'acme-*'"
)]
struct Create {
    /// Up to 64 letters, digits, `_` and `-`
    name: String,
    /// A module that it may call
    #[arg(long = "module", value_name = "MODULE")]
    modules: Vec<String>,
    /// A connection that it may act as
    #[arg(long, value_name = "CONNECTION")]
    using: Vec<String>,
    /// A listen or a group whose receipts it may have
    #[arg(long = "listen", value_name = "LISTEN")]
    listens: Vec<String>,
    /// Allow only what changes nothing
    #[arg(long)]
    read_only: bool,
    /// How long it lasts, such as 12h or 30d [default: until it is revoked]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    expires: Option<Duration>,
}

pub async fn run(project: &ProjectArg, Args { operation, json }: Args) -> anyhow::Result<()> {
    match operation {
        Operation::Create(Create { name, modules, using, listens, read_only, expires }) => {
            let scope = TokenScope { modules, using, listens, read_only };
            let request = TokenRequest { name, scope, expires };
            let work = async |client: &Client| create(client, &request, json).await;
            project.with_host(Need::Connections, work).await
        }
        Operation::List => {
            let tokens = project.with_host(Need::Store, async |lf| lf.tokens().await).await?;
            if json { ui::print_json(&lf_api::tokens::TokenList { tokens }) } else { list(tokens) }
        }
        Operation::Revoke { name } => {
            project.with_host(Need::Store, async |lf| lf.revoke_token(&name).await).await?;
            ui::done("Revoked", format_args!("the token {name}"));
            if json { ui::print("{}") } else { Ok(()) }
        }
    }
}

async fn create(client: &Client, request: &TokenRequest, as_json: bool) -> anyhow::Result<()> {
    let created = match client.create_token(request).await {
        Err(error @ Error::Refused { status: 400, .. }) => {
            return Err(Usage(error.to_string()).into());
        }
        created => created?,
    };
    if as_json { ui::print_json(&created) } else { ui::print(&created.token) }?;
    ui::done("Created", format_args!("the token {}; it cannot be shown again", request.name));
    // The token works whether or not the connections can be listed.
    if let Ok(listed) = client.connections().await {
        gaps(&request.scope, &listed.connections).iter().for_each(ui::warn);
    }
    Ok(())
}

/// The ways in which a token may allow less than its author expects.
fn gaps(scope: &TokenScope, connections: &[Connection]) -> Vec<String> {
    let mut gaps = Vec::new();
    if scope.modules.is_empty() && scope.listens.is_empty() {
        gaps.push("it allows nothing, since it has neither `--module` nor `--listen`".into());
    }
    for name in scope.using.iter().filter(|name| !name.ends_with('*')) {
        if !connections.iter().any(|connection| connection.name == *name) {
            gaps.push(format!("there is no connection `{name}` yet; see `lf credential list`"));
        }
    }
    for module in scope.modules.iter().filter(|_| scope.using.is_empty()) {
        let is_own = |own: &&Connection| matches(module, &own.module) && own.credential.is_some();
        gaps.extend(connections.iter().find(is_own).map(|Connection { name, module, .. }| {
            format!("a call to `{module}` needs a connection; name one, as in `--using {name}`")
        }));
    }
    gaps
}

fn list(tokens: Vec<Token>) -> anyhow::Result<()> {
    let row = |Token { name, scope, expires_at, error, .. }| {
        let access = if scope.read_only { "read-only" } else { "read, write" };
        [
            name,
            scope.modules.join(", "),
            scope.using.join(", "),
            scope.listens.join(", "),
            error.unwrap_or_else(|| access.into()),
            expires_at.map_or("never".into(), |end| format!("{end:.0}")),
        ]
    };
    let header = ["TOKEN", "MODULES", "USING", "LISTENS", "ACCESS", "EXPIRES"];
    let Some(table) = ui::table_if_any(header, tokens.into_iter().map(row)) else {
        ui::note("there are no tokens; `lf token create` makes one");
        return Ok(());
    };
    ui::print(table)
}
