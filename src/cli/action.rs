//! `lf action`

use std::time::Duration;

use lf_api::actions::{ActionOutcome, ActionRequest, ActionStatus};

use super::exit::{Explained, FAILED, OUTCOME_UNKNOWN};
use super::project::{Need, ProjectArg};
use super::{json_arg, ui};

/// Run a connector's action, and print its outcome
///
/// Works with no host running. The status is 0 for a success or a suppressed write, 1 for a
/// failure, and 3 if it is unknown whether the action took effect.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lf action acme_crm.create_company '{"name": "Vireo Robotics"}' --idempotency-key order-7
  lf action acme_crm.get_company '{"id": "company-1"}' | jq .output"#)]
pub struct Args {
    /// The action, as `lf catalog` lists it
    #[arg(value_name = "CONNECTOR.ACTION")]
    name: String,
    /// Its arguments as JSON, or `-` to read them from stdin
    #[arg(default_value = "{}")]
    input: String,
    /// Act as this connection [default: the only one, else the one marked default]
    #[arg(long, value_name = "ENTRY")]
    using: Option<String>,
    /// For a keyed action: with the same key, it takes effect once [default: a new one]
    #[arg(long, visible_alias = "key", value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Change nothing: a write is sent only if it declares `dry_run: delegate`
    #[arg(long)]
    dry_run: bool,
    /// Give up on an attempt after this long, such as `500ms` or `10s`
    #[arg(long, value_parser = lf_protocol::parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
    /// Make it part of this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Leave out the message on stderr; an outcome is JSON anyway
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: Args) -> anyhow::Result<()> {
    let Args { name, input, using, idempotency_key, dry_run, timeout, run, json } = args;
    let input = Some(json_arg::read("the input", &input)?);
    let request =
        ActionRequest { input, using, idempotency_key, dry_run, timeout, run, step: None };
    let need = Need::Connector(name.split('.').next().unwrap_or_default());
    let outcome = project.with_host(need, async |client| client.action(&name, &request).await);
    let outcome = outcome.await?;
    ui::print_json(&outcome)?;
    if !json {
        explain(&name, &outcome);
    }
    match outcome.status {
        ActionStatus::Success | ActionStatus::Suppressed => Ok(()),
        ActionStatus::Failure => Err(Explained(FAILED).into()),
        ActionStatus::Ambiguous => Err(Explained(OUTCOME_UNKNOWN).into()),
    }
}

fn explain(name: &str, outcome: &ActionOutcome) {
    let [code, message] =
        [&outcome.code, &outcome.message].map(|text| text.as_deref().unwrap_or_default());
    match outcome.status {
        ActionStatus::Success => {}
        ActionStatus::Suppressed => {
            ui::note(format_args!("`{name}` writes, so the dry run did not send it"))
        }
        ActionStatus::Failure => ui::error(format_args!("`{name}` failed: {code}: {message}")),
        ActionStatus::Ambiguous => {
            ui::error(format_args!("`{name}` may or may not have taken effect: {code}: {message}"))
        }
    }
    if let Some(key) = &outcome.idempotency_key {
        ui::note(format_args!("it is safe to try again with `--idempotency-key {key}`"));
    }
}
