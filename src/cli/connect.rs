//! `lf connect`

use lf_api::connections::InstallRequest;

use super::fields::{FieldArgs, is_interactive};
use super::project::{Need, ProjectArg};
use super::ui;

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
    let Args { module, field_args, json } = args;
    let mut request = InstallRequest { fields: field_args.read_or_piped().await? };
    let connecting = project.with_host(Need::Module(module), async |client| {
        if is_interactive() {
            let first = client.install_form(module).await?;
            first.unread.iter().for_each(ui::note);
            field_args.ask(&first.fields, &mut request.fields).await?;
            // A module that needed its secret before it would answer can now list its other fields.
            if first.unread.is_some() {
                let mut rest = client.probe(module, &request).await?.fields;
                rest.retain(|field| first.fields.iter().all(|asked| asked.name != field.name));
                field_args.ask(&rest, &mut request.fields).await?;
            }
        }
        anyhow::Ok(client.connect(module, &request).await?)
    });
    let connected = connecting.await?;
    for field in &connected.shadowed {
        ui::warn(format_args!(
            "the secrets file or the environment also sets `{field}`, and wins; remove it there"
        ));
    }
    match connected.fields.join(", ").as_str() {
        "" => ui::done("Connected", format_args!("{module}, with nothing to keep")),
        fields => ui::done("Connected", format_args!("{module} ({fields})")),
    }
    if *json {
        ui::print_json(&connected)?;
    } else if let Some(secret) = &connected.webhook_secret {
        ui::note("give this webhook secret to the provider; it is not shown again");
        ui::print(secret)?;
    }
    Ok(())
}
