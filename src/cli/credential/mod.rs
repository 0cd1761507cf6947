//! `lf credential`

mod redirect;
mod sign_in;

use anyhow::{Context, bail};
use lf_api::connections::{Connection, ConnectionUpdate, CredentialQuery, NewConnection, Source};
use lf_base::suggest;
use lf_client::Client;
use lf_protocol::CredentialKind;

use super::exit::Usage;
use super::fields::FieldArgs;
use super::project::{Need, ProjectArg};
use super::ui;

/// Add, change and list connections: the accounts that calls act as
///
/// Values are kept encrypted in the store, and a running host uses them from its next call.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf credential add hubspot --name alice
  lf call hubspot listEntryPoints --using alice")]
pub struct Args {
    #[command(subcommand)]
    operation: Operation,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Operation {
    /// Sign in at the module's provider, or enter a static credential
    ///
    /// For OAuth, prints the provider's page and waits for its redirect to this machine, or for the
    /// redirect's address to be pasted. Giving an `access_token` or a `refresh_token` skips that.
    /// A connection of the same name is replaced.
    #[command(after_help = "Examples:
  lf credential add github --name alice --port 8976
  lf credential add hubspot --redirect-uri http://localhost:3000/oauth-callback
  lf credential add mailer --set-env api_key=MAILER_KEY")]
    Add(Add),
    /// Change some of a connection's fields, or make it the default
    #[command(after_help = "Example:\n  lf credential update alice --default")]
    Update(Update),
    /// Forget a connection. The provider is not told
    #[command(after_help = "Example:\n  lf credential delete alice")]
    Delete {
        /// The connection's name
        entry: String,
    },
    /// Show each connection and its health, and no value
    #[command(after_help = "Example:\n  lf credential list")]
    List,
}

#[derive(clap::Args)]
struct Add {
    /// The module's name
    module: String,
    /// The connection's name [default: the credential's]
    #[arg(long, value_name = "ENTRY")]
    name: Option<String>,
    /// Which credential, if the module declares several
    #[arg(long, value_name = "NAME")]
    credential: Option<String>,
    /// Act as this connection when a call names none
    #[arg(long)]
    default: bool,
    #[command(flatten)]
    field_args: FieldArgs,
    #[command(flatten)]
    browser: sign_in::BrowserArgs,
}

#[derive(clap::Args)]
struct Update {
    /// The connection's name
    entry: String,
    /// Act as this connection when a call names none; `--default=false` ends that
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    default: Option<bool>,
    #[command(flatten)]
    field_args: FieldArgs,
}

pub async fn run(project: &ProjectArg, Args { operation, json }: &Args) -> anyhow::Result<()> {
    let connection = match operation {
        Operation::Add(args) => {
            let work = async |client: &Client| add(project, client, args).await;
            project.with_host(Need::Module(&args.module), work).await?
        }
        Operation::Update(args) => update(project, args).await?,
        Operation::Delete { entry } => return delete(project, entry, *json).await,
        Operation::List => return list(project, *json).await,
    };
    if *json { ui::print_json(&connection) } else { Ok(()) }
}

async fn add(project: &ProjectArg, client: &Client, args: &Add) -> anyhow::Result<Connection> {
    let Add { module, field_args, .. } = args;
    let query = CredentialQuery { credential: args.credential.clone(), entry: args.name.clone() };
    let form = client.credential_form(module, &query).await?;
    if form.exists && args.name.is_none() {
        ui::note(format_args!("this replaces `{}`; `--name` adds another", form.entry));
    }
    // During a sign-in, stdin is for the redirect's address.
    let is_oauth = form.kind == CredentialKind::OAuth2;
    let mut fields =
        if is_oauth { field_args.read().await } else { field_args.read_or_piped().await }?;
    field_args.ask(&form.fields, &mut fields).await?;

    let has_token = fields.contains_key("access_token") || fields.contains_key("refresh_token");
    let (credential, default) = (Some(form.credential), args.default.then_some(true));
    let new = NewConnection { module: module.clone(), credential, default, fields };
    let connection = if is_oauth && !has_token {
        let connection = sign_in::run(project, client, &form.entry, new, &args.browser).await?;
        let is_renewable = connection.fields.iter().any(|field| field == "refresh_token");
        if let Some(expiry) = connection.expires_at.filter(|_| !is_renewable) {
            ui::warn(format_args!(
                "the provider gave no refresh token, and the access token expires at {expiry:.0}; \
                 the module's `scopes` or `authorizeParams` may need to ask for offline access"
            ));
        }
        connection
    } else {
        client.add_connection(&form.entry, &new).await?
    };
    let verb = if form.exists { "Replaced" } else { "Added" };
    ui::done(verb, format_args!("{}, a connection of {module}", form.entry));
    Ok(connection)
}

async fn update(project: &ProjectArg, args: &Update) -> anyhow::Result<Connection> {
    let Update { entry, default, field_args } = args;
    let all = project.with_host(Need::Connections, Client::connections).await?.connections;
    let existing = all.iter().find(|connection| connection.name == *entry).with_context(|| {
        let names: Vec<_> = all.iter().map(|connection| connection.name.as_str()).collect();
        format!("there is no connection `{entry}`; {}", suggest::hint(entry, &names))
    })?;
    let module = &existing.module;
    let work = async |client: &Client| {
        if default.is_some() {
            let update = ConnectionUpdate { default: *default, fields: field_args.read().await? };
            return Ok(client.amend_connection(entry, &update).await?);
        }
        let query = CredentialQuery { credential: None, entry: Some(entry.clone()) };
        let mut questions = client.credential_form(module, &query).await?.fields;
        for question in &mut questions {
            question.source = existing.fields.contains(&question.name).then_some(Source::Store);
        }
        let mut fields = field_args.read_or_piped().await?;
        field_args.ask(&questions, &mut fields).await?;
        if fields.is_empty() {
            let again = format!("sign in again with `lf credential add {module} --name {entry}`");
            bail!(Usage(format!("nothing to change; give `--set` or `--default`, or {again}")));
        }
        Ok(client.amend_connection(entry, &ConnectionUpdate { default: None, fields }).await?)
    };
    let connection = project.with_host(Need::Module(module), work).await?;
    ui::done("Updated", entry);
    Ok(connection)
}

async fn delete(project: &ProjectArg, entry: &str, json: bool) -> anyhow::Result<()> {
    let work = async |client: &Client| client.delete_connection(entry).await;
    let deleted = project.with_host(Need::Connections, work).await?;
    ui::done("Deleted", entry);
    if deleted.remains {
        ui::warn(format_args!("calls now use the `{entry}` that the secrets file has"));
    }
    if json { ui::print_json(&deleted) } else { Ok(()) }
}

async fn list(project: &ProjectArg, json: bool) -> anyhow::Result<()> {
    let all = project.with_host(Need::Connections, Client::connections).await?;
    if json {
        return ui::print_json(&all);
    }
    if all.connections.is_empty() {
        ui::note("there are no connections; add one with `lf credential add MODULE`");
        return Ok(());
    }
    all.connections.iter().filter_map(|connection| connection.error.as_ref()).for_each(ui::warn);
    let rows = all.connections.into_iter().map(|connection| {
        let Connection { name, module, credential, health, source, fields, .. } = connection;
        let name = if connection.default { name + " (default)" } else { name };
        let credential = credential.unwrap_or_default();
        let expires = connection.expires_at.map(|at| format!("{at:.0}")).unwrap_or_default();
        [name, module, credential, ui::word(&health), expires, ui::word(&source), fields.join(", ")]
    });
    let header = ["NAME", "MODULE", "CREDENTIAL", "HEALTH", "EXPIRES", "SOURCE", "FIELDS"];
    ui::print(ui::table(header, rows))
}
