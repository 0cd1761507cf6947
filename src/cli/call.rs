//! `lf call`

use std::time::Duration;

use anyhow::bail;
use futures_util::TryStreamExt;
use indicatif::HumanCount;
use lf_base::json;
use lf_client::{Error, Module};
use lf_protocol::methods::{GetRelated, IterateRelated, IterateRelatedPage, Method};
use serde_json::value::RawValue;

use super::exit::Usage;
use super::project::{Need, ProjectArg};
use super::{json_arg, ui};

/// The methods that return a list of items.
const LIST_METHODS: [&str; 3] = [IterateRelatedPage::NAME, IterateRelated::NAME, GetRelated::NAME];
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Call a method of a module, and print the result
///
/// Give only the params that matter: those that a module requires and that are usually empty, such
/// as `mutationContext`, are filled in. A list without a `position` starts from the root.
///
/// With no host running, starts the module for this one call. Exits with status 3 if the call was
/// sent but never answered, and so may have taken effect.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lf call acme_crm describe '{"typeId": "Company"}'
  lf call acme_crm getRelated '{"fieldId": "Company"}'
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
    let method = args.method.as_str();
    if args.all && !LIST_METHODS.contains(&method) {
        let methods = "iterateRelatedPage, iterateRelated and getRelated";
        bail!(Usage(format!("--all is for {methods}; call `{method}` without it")));
    }
    let params = json_arg::read("the params", &args.params)?;
    let outcome = project.with_host(Need::Module(&args.module), async |client| {
        let module = client.module(&args.module);
        let module = args.using.iter().fold(module, |module, entry| module.using(entry));
        let module = args.timeout.into_iter().fold(module, Module::timeout);
        let module = args.run.iter().fold(module, |module, run| module.run(run));
        if args.all {
            return print_all(&module, method, &params).await.map(|()| None);
        }
        Ok(Some(module.call_method::<Box<RawValue>>(method, &params).await?))
    });
    let outcome = outcome.await;
    let failure = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref);
    if let (Some(Error::Call(error)), true) = (failure, args.json) {
        ui::print_json(serde_json::from_slice::<&RawValue>(&error.to_answer())?)?;
    }
    outcome?.map_or(Ok(()), |result| ui::print_json(&result))
}

async fn print_all(module: &Module, method: &str, params: &RawValue) -> anyhow::Result<()> {
    let progress = ui::spinner("{spinner} {human_pos} items{msg}, {elapsed}")?;
    progress.enable_steady_tick(REDRAW_INTERVAL);
    let print = |items: Vec<Box<RawValue>>| {
        let lines: String = items.iter().map(|item| json::compact(item) + "\n").collect();
        progress.inc(items.len() as u64);
        progress.suspend(|| ui::print_bytes(lines.as_bytes()))
    };
    if method == GetRelated::NAME {
        return print(module.call_method(method, params).await?);
    }
    let (mut pages, mut count) = (module.pages(params), 0);
    while let Some(items) = pages.try_next().await? {
        count += 1;
        progress.set_message(format!(" by page {}", HumanCount(count)));
        print(items)?;
    }
    Ok(())
}
