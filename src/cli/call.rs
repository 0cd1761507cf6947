//! `lf call`

use std::time::Duration;

use anyhow::Context;
use lf_client::Error;
use serde_json::value::RawValue;

use super::exit::Usage;
use super::session::Need;
use super::{ProjectArg, session, ui, walk};

/// Call a method of a module, and print the result
///
/// With no host running, starts the module for this one call. Exits with status 3 if the call was
/// sent but never answered, and so may have taken effect.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lf call acme_crm describe '{"typeId": "Company"}'
  lf call text invokePlugin - < params.json
  lf call acme_crm iterateRelatedPage - --all < edge.json"#)]
pub struct Args {
    /// The module's name
    module: String,
    /// The method, such as `describe`
    method: String,
    /// The params as JSON, or `-` to read them from stdin
    #[arg(default_value = "{}")]
    params: String,
    /// Act as this connection [default: the only one, else the one marked default]
    #[arg(long, value_name = "ENTRY")]
    using: Option<String>,
    /// Follow every page of an edge, and print an item a line
    #[arg(long)]
    all: bool,
    /// Give up after this long, such as `500ms` or `10s`
    #[arg(long, value_parser = lf_protocol::parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
    /// Make the call part of this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// If the call fails, also print `{"ok": false, "error": …}`; a result is JSON anyway
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: Args) -> anyhow::Result<()> {
    if args.all {
        walk::check(&args.method)?;
    }
    let params = json_argument("the params", &args.params)?;
    let outcome = session::with(project, Need::Module(&args.module), async |client| {
        let mut module = client.module(&args.module);
        if let Some(entry) = &args.using {
            module = module.using(entry);
        }
        if let Some(timeout) = args.timeout {
            module = module.timeout(timeout);
        }
        if let Some(run) = &args.run {
            module = module.run(run);
        }
        if args.all {
            return walk::print_all(&module, &args.method, &params).await.map(|()| None);
        }
        Ok(Some(module.call_method::<Box<RawValue>>(&args.method, &params).await?))
    });
    let outcome = outcome.await?;
    let failure = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref);
    if let (Some(Error::Call(error)), true) = (failure, args.json) {
        ui::print_json(serde_json::from_slice::<&RawValue>(&error.to_answer())?)?;
    }
    outcome?.map_or(Ok(()), |result| ui::print_json(&result))
}

/// JSON from the command line, or from stdin for `-`.
pub fn json_argument(what: &str, argument: &str) -> anyhow::Result<Box<RawValue>> {
    let text = match argument {
        "-" => std::io::read_to_string(std::io::stdin()).context("cannot read stdin")?,
        text => text.to_owned(),
    };
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        Usage(format!("cannot read {what} as JSON: {error}; in a shell, put JSON in single quotes"))
            .into()
    })
}
