//! `lf call`

use std::time::Duration;

use lf_client::Error;
use serde_json::value::RawValue;

use super::project::ProjectArg;
use super::session::Need;
use super::{call_all, json_arg, session, ui};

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
        call_all::check_method(&args.method)?;
    }
    let params = json_arg::read("the params", &args.params)?;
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
            return call_all::print_all(&module, &args.method, &params).await.map(|()| None);
        }
        Ok(Some(module.call_method::<Box<RawValue>>(&args.method, &params).await?))
    });
    let outcome = outcome.await;
    let failure = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref);
    if let (Some(Error::Call(error)), true) = (failure, args.json) {
        ui::print_json(serde_json::from_slice::<&RawValue>(&error.to_answer())?)?;
    }
    outcome?.map_or(Ok(()), |result| ui::print_json(&result))
}
