//! `lf connect`

use lf_api::connections::{Connected, InstallRequest};
use lf_client::Client;

use super::fields::{FieldArgs, is_interactive};
use super::project::ProjectArg;
use super::session::Need;
use super::{session, ui};

/// Give a module its secret, settings, webhook secret and OAuth app
///
/// Asks at a terminal; elsewhere it takes flags, or without any reads stdin. The values are kept
/// encrypted in the store, and a remote module must answer with them first. Fields that are not
/// given stay as they are. A generated webhook secret is printed once.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf connect acme_crm
  lf connect acme_crm --set base=app123 --set-env token=CRM_TOKEN")]
pub struct Args {
    /// The module's name
    module: String,
    #[command(flatten)]
    field_args: FieldArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let request = InstallRequest { fields: args.field_args.read_or_piped().await? };
    let work = async |client: &Client| connect(client, args, request).await;
    let connected = session::with(project, Need::Module(&args.module), work).await?;
    for field in &connected.shadowed {
        ui::warn(format_args!(
            "the secrets file or the environment also sets `{field}`, and wins; remove it there"
        ));
    }
    match connected.fields.join(", ").as_str() {
        "" => ui::done("Connected", format_args!("{}, with nothing to keep", args.module)),
        fields => ui::done("Connected", format_args!("{} ({fields})", args.module)),
    }
    if args.json {
        ui::print_json(&connected)?;
    } else if let Some(secret) = &connected.webhook_secret {
        ui::note("give this webhook secret to the provider; it is not shown again");
        ui::print(secret)?;
    }
    Ok(())
}

async fn connect(
    client: &Client,
    args: &Args,
    mut request: InstallRequest,
) -> anyhow::Result<Connected> {
    let Args { module, field_args, .. } = args;
    if is_interactive() {
        let first = client.install_form(module).await?;
        field_args.ask(&first.fields, &mut request.fields).await?;
        // A module that needed its secret before it would answer can now list its other fields.
        if first.unread.is_some() {
            let mut rest = client.probe(module, &request).await?.fields;
            rest.retain(|question| first.fields.iter().all(|asked| asked.name != question.name));
            field_args.ask(&rest, &mut request.fields).await?;
        }
    }
    Ok(client.connect(module, &request).await?)
}
