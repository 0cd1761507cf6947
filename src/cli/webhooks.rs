//! `lf webhooks`

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use lf_base::{json, size};
use lf_client::{Client, WebhookDelivery, WebhookDeliveryState, WebhookQuery};
use lf_supervisor::logs::plain;

use super::items::{self, MAX_PAGE_SIZE, Noun, state_parser};
use super::project::{Need, ProjectArg};
use super::ui::{self, cell};
use super::webhook_send;

const DELIVERY: Noun = Noun { one: "delivery", many: "deliveries", command: "webhooks" };

/// See what providers have delivered to webhooks, replay or discard it, or send a delivery
///
/// A verified delivery is kept on disk. A refused one is remembered, without its body, while the
/// host runs. All but `send` also work with no host running.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf webhooks list --state refused
  lf webhooks replay --module github")]
pub struct Args {
    #[command(subcommand)]
    operation: Operation,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Operation {
    /// Sign a body as the module's provider would, deliver it, and say what became of it
    ///
    /// The delivery is verified, kept and read like any other, and its receipts reach the
    /// application.
    #[command(after_help = "Examples:
  lf webhooks send github push.json
  lf webhooks send forge push.json -H 'x-gitea-event: push' --scheme hmac_sha256_hex")]
    Send(webhook_send::Args),
    /// Show the newest deliveries, oldest first
    #[command(after_help = "Example:\n  lf webhooks list github --state dead -n 10")]
    List {
        /// Only this module's
        module: Option<String>,
        /// Only those in this state
        #[arg(long, value_parser = state_parser::<WebhookDeliveryState>(&["pending", "done", "dead", "refused"]))]
        state: Option<WebhookDeliveryState>,
        /// How many to show, up to 1,000
        #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
        #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_PAGE_SIZE)))]
        limit: u16,
    },
    /// Show one delivery with its body
    #[command(after_help = "Example:\n  lf webhooks show ID --body > delivery.json")]
    Show {
        /// The delivery's id
        id: String,
        /// Write only the body, byte for byte as it was kept
        #[arg(long, conflicts_with = "json")]
        body: bool,
    },
    /// Have a module read deliveries again: those named, or all of its dead ones
    ///
    /// An event that was found before makes no second receipt.
    #[command(after_help = "Examples:
  lf webhooks replay ID
  lf webhooks replay --module github --state done")]
    Replay(Selection),
    /// Give up on deliveries: those named, or all of a module's dead ones
    #[command(
        after_help = "Examples:\n  lf webhooks discard ID\n  lf webhooks discard --module github"
    )]
    Discard(Selection),
    /// Give up on withdrawing a subscription that no listen needs. The provider is not told
    #[command(after_help = "Example:\n  lf webhooks forget github/alice")]
    Forget {
        /// The webhook's name, as `lf status` gives it
        #[arg(value_name = "MODULE/ENTRY")]
        name: String,
    },
}

#[derive(clap::Args)]
struct Selection {
    /// The deliveries' ids
    #[arg(value_name = "ID", required_unless_present = "module", conflicts_with = "module")]
    ids: Vec<String>,
    /// The module whose deliveries are meant
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    /// Which of the module's deliveries
    #[arg(long, conflicts_with = "ids", default_value = "dead")]
    #[arg(value_parser = state_parser::<WebhookDeliveryState>(&["dead", "pending", "done"]))]
    state: WebhookDeliveryState,
}

pub async fn run(project: &ProjectArg, Args { operation, json }: Args) -> anyhow::Result<()> {
    match operation {
        Operation::Send(send) => webhook_send::run(&project.client()?, send, json).await,
        Operation::List { module, state, limit } => {
            let mut query = WebhookQuery::default();
            (query.module, query.state, query.limit) = (module, state, Some(limit.into()));
            let work = async |client: &Client| client.webhooks().list(&query).await;
            let page = project.with_host(Need::Store, work).await?;
            match json {
                true => ui::print_json(&page),
                false => items::print_table(&DELIVERY, COLUMNS, page.deliveries.iter().map(cells)),
            }
        }
        Operation::Show { id, body } => {
            let work = async |client: &Client| client.webhooks().get(&id).await;
            let delivery = project.with_host(Need::Store, work).await?;
            if json { ui::print_json(&delivery) } else { show(&delivery, body) }
        }
        Operation::Replay(Selection { ids, module, state }) => {
            let work = async |client: &Client| match (client.webhooks(), &module) {
                (webhooks, Some(module)) => {
                    webhooks.replay_all(module, state).await.map(Into::into)
                }
                (webhooks, None) => {
                    items::move_each(&ids, async |id| webhooks.replay(id).await).await
                }
            };
            project.with_host(Need::Store, work).await?.report("Replayed", &DELIVERY, json)
        }
        Operation::Forget { name } => {
            let work = async |client: &Client| client.webhooks().forget(&name).await;
            project.with_host(Need::Store, work).await?;
            ui::done("Forgot", format_args!("the subscription {name}"));
            if json { ui::print_json(&serde_json::json!({})) } else { Ok(()) }
        }
        Operation::Discard(Selection { ids, module, state }) => {
            let work = async |client: &Client| match (client.webhooks(), &module) {
                (webhooks, Some(module)) => {
                    webhooks.discard_all(module, state).await.map(Into::into)
                }
                (webhooks, None) => {
                    items::move_each(&ids, async |id| webhooks.discard(id).await).await
                }
            };
            project.with_host(Need::Store, work).await?.report("Discarded", &DELIVERY, json)
        }
    }
}

fn show(delivery: &WebhookDelivery, only_body: bool) -> anyhow::Result<()> {
    let body = delivery.body.as_ref().map(|body| BASE64_STANDARD.decode(body)).transpose()?;
    if only_body {
        return ui::print_bytes(&body.context("this delivery's body was not kept")?);
    }
    let mut fields = Vec::from_iter(COLUMNS.into_iter().zip(cells(delivery)));
    for (name, text) in [("TYPE", &delivery.content_type), ("SENT AS", &delivery.delivery_id)] {
        fields.extend(text.as_deref().map(|text| (name, cell(text))));
    }
    items::print_fields(fields)?;
    let Some(body) = body else { return Ok(()) };
    match serde_json::from_slice(&body) {
        Ok(value) => ui::print(format_args!("\n{}", json::pretty(value))),
        Err(_) => ui::print(format_args!("\n{}", plain(&String::from_utf8_lossy(&body)))),
    }
}

const COLUMNS: [&str; 9] =
    ["ID", "RECEIVED", "MODULE", "ENTRY", "SIZE", "STATE", "EVENTS", "ATTEMPTS", "ERROR"];

fn cells(delivery: &WebhookDelivery) -> [String; COLUMNS.len()] {
    let WebhookDelivery { id, module, entry, state, attempts, cause, error, .. } = delivery;
    let at = format!("{:.0}", delivery.received_at);
    let size = delivery.size.map(|bytes| size::display(bytes as u64)).unwrap_or_default();
    let events = delivery.events.map(|events| events.to_string()).unwrap_or_default();
    let error = Vec::from_iter(cause.iter().chain(error).map(String::as_str)).join(": ");
    [id, &at, module, entry, &size, &ui::word(state), &events, &attempts.to_string(), &error]
        .map(|text| cell(text))
}
