//! `lf events`

use std::io::IsTerminal;
use std::time::Duration;

use lf_api::control::Cleared;
use lf_api::push::Accepted;
use lf_api::receipts::{Receipt, ReceiptState, SigningKey};
use lf_base::json;
use lf_client::{Client, Error, Listen, ReceiptQuery};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::exit::Usage;
use super::items::{self, MAX_PAGE_SIZE, Moves, state_parser};
use super::json_arg;
use super::logs::{LONG_POLL_TIMEOUT, unless_host_ended};
use super::project::{Need, ProjectArg};
use super::receipts::{self, COLUMNS, RECEIPT, cells};
use super::ui::{self, DIM, TYPE, cell};

/// See the events that listens have received, replay or discard them, or emit some
///
/// Each listen gets a receipt for each of its events. All but `tail` and `emit` work with no host
/// running.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf events list --state dead
  lf events replay --listen welcome")]
pub struct Args {
    #[command(subcommand)]
    operation: Operation,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Operation {
    /// Show the newest receipts, oldest first
    #[command(after_help = "Example:\n  lf events list welcome --state dead -n 10")]
    List {
        /// Only this listen's
        listen: Option<String>,
        /// Only those in this state
        #[arg(long, value_parser = state_parser::<ReceiptState>(&["pending", "done", "dead"]))]
        state: Option<ReceiptState>,
        /// How many to show, up to 1,000
        #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
        #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_PAGE_SIZE)))]
        limit: u16,
    },
    /// Show one receipt with its event
    #[command(after_help = "Example:\n  lf events show ID --json | jq .event")]
    Show {
        /// The receipt's id
        id: String,
    },
    /// Show each new receipt as it comes, without claiming it, until the host ends
    #[command(after_help = "Example:\n  lf events tail welcome --json | jq .event")]
    Tail {
        /// Only this listen's
        listen: Option<String>,
    },
    /// Hand the host events as if a module had pushed them, and show their receipts
    ///
    /// The module is not involved. The receipts are real, and reach the application.
    #[command(after_help = r#"Examples:
  lf events emit acme_crm --type company.created '{"Name": "Larch Bio"}'
  lf events emit acme_crm < events.json
  lf events emit acme_crm --arrival '{"edge": "Company", "identity": "1", "landing": {"fields": {}}}'"#)]
    Emit(Emit),
    /// Deliver receipts again: those named, or all of a listen's dead ones
    #[command(after_help = "Examples:\n  lf events replay ID\n  lf events replay --listen welcome")]
    Replay(Selection),
    /// Give up on receipts: those named, or all of a listen's dead ones
    #[command(after_help = "Examples:
  lf events discard ID
  lf events discard --listen welcome --state pending")]
    Discard {
        #[command(flatten)]
        selection: Selection,
        /// Which of the listen's receipts [default: dead]
        #[arg(long, conflicts_with = "ids", value_parser = state_parser::<ReceiptState>(&["dead", "pending"]))]
        state: Option<ReceiptState>,
    },
    /// Go on with posts that the application has stopped with a 410, or paused with a 429
    #[command(after_help = "Example:\n  lf events resume welcome")]
    Resume {
        /// The listen's name
        listen: String,
    },
    /// Print the key that a listen's posts are signed with, if it has no `secretEnv`
    #[command(after_help = "Example:\n  lf events key welcome")]
    Key {
        /// The listen's name
        listen: String,
        /// Replace the key first. The next post is signed with the new one
        #[arg(long)]
        rotate: bool,
    },
    /// Delete a checkpoint, so that its poll or webhook starts again without one
    #[command(after_help = "Example:\n  lf events reset poll/orders/shop/")]
    Reset {
        /// The checkpoint's name, as `lf status` gives it for one that is damaged
        checkpoint: String,
    },
}

#[derive(clap::Args)]
struct Emit {
    /// The module's name
    module: String,
    /// An event as `ctx.emit` takes it, or a list of them; `-` reads stdin
    #[arg(value_name = "JSON", default_value = "-")]
    given: String,
    /// Take JSON as the payload of one event, with this `eventType` and `tag`
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Take JSON as an arrival, as `ctx.arrive` takes it, or a list of them
    #[arg(long, conflicts_with = "event_type")]
    arrival: bool,
    /// The connection that the events belong to
    #[arg(long, value_name = "ENTRY")]
    using: Option<String>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Selection {
    /// The receipts' ids
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// The listen whose receipts are meant
    #[arg(long, value_name = "NAME")]
    listen: Option<String>,
}

pub async fn run(project: &ProjectArg, Args { operation, json }: Args) -> anyhow::Result<()> {
    match operation {
        Operation::List { listen, state, limit } => {
            let mut query = ReceiptQuery::default();
            (query.listen, query.state, query.limit) = (listen, state, Some(limit.into()));
            let work = async |client: &Client| client.receipts(&query).await;
            let page = project.with_host(Need::Store, work).await?;
            match json {
                true => ui::print_json(&page),
                false => items::print_table(&RECEIPT, COLUMNS, page.receipts.iter().map(cells)),
            }
        }
        Operation::Show { id } => {
            let work = async |client: &Client| client.receipt(&id).await;
            let receipt = project.with_host(Need::Store, work).await?;
            if json { ui::print_json(&receipt) } else { show(&receipt) }
        }
        Operation::Tail { listen } => tail(&project.client()?, listen, json).await,
        Operation::Emit(emit) => emit.run(&project.client()?, json).await,
        Operation::Replay(selection) => {
            let work = async |client: &Client| {
                selection.apply(client, Listen::replay, Client::replay).await
            };
            project.with_host(Need::Store, work).await?.report("Replayed", &RECEIPT, json)
        }
        Operation::Discard { selection, state } => {
            let state = state.unwrap_or(ReceiptState::Dead);
            let all = async |listen: &Listen| listen.discard(state).await;
            let work = async |client: &Client| selection.apply(client, all, Client::discard).await;
            project.with_host(Need::Store, work).await?.report("Discarded", &RECEIPT, json)
        }
        Operation::Resume { listen } => {
            let work = async |client: &Client| client.listen(&listen).resume().await;
            let was_paused = project.with_host(Need::Store, work).await?;
            match was_paused {
                true => ui::done("Resumed", &listen),
                false => ui::note(format_args!("`{listen}` was not paused")),
            }
            if json { ui::print_json(&Cleared { cleared: was_paused.into() }) } else { Ok(()) }
        }
        Operation::Key { listen, rotate } => {
            let work = async |client: &Client| match rotate {
                true => client.listen(&listen).rotate_signing_key().await,
                false => client.listen(&listen).signing_key().await,
            };
            let key = project.with_host(Need::Store, work).await?;
            if json { ui::print_json(&SigningKey { key }) } else { ui::print(key) }
        }
        Operation::Reset { checkpoint } => {
            let work = async |client: &Client| client.delete_checkpoint(&checkpoint).await;
            project.with_host(Need::Store, work).await?;
            ui::done("Deleted", format_args!("the checkpoint {checkpoint}"));
            if json { ui::print_json(&serde_json::json!({})) } else { Ok(()) }
        }
    }
}

fn show(receipt: &Receipt) -> anyhow::Result<()> {
    let using = receipt.connection.as_deref().map(|name| ("USING", cell(name)));
    items::print_fields(COLUMNS.into_iter().zip(cells(receipt)).chain(using))?;
    ui::print(format_args!("\n{}", json::pretty(receipt.content())))
}

async fn tail(client: &Client, listen: Option<String>, as_json: bool) -> anyhow::Result<()> {
    let mut query = receipts::from_now(client, listen).await?;
    query.wait = LONG_POLL_TIMEOUT;
    ui::note("waiting for new receipts");
    while let Some(page) = unless_host_ended(client.receipts(&query).await)? {
        for receipt in &page.receipts {
            if as_json {
                ui::print(json::compact(&json::raw(receipt)))?;
            } else {
                let [id, at, listen, _, kind, ..] = cells(receipt);
                let event = json::compact(receipt.content());
                ui::print(format!("{DIM}{at} {id}{DIM:#} {TYPE}{listen}{TYPE:#} {kind} {event}"))?;
            }
        }
        query.after = Some(page.next);
        if page.receipts.is_empty() {
            // A host that is stopping answers at once, and this loop must not spin.
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
    Ok(())
}

impl Emit {
    async fn run(self, client: &Client, as_json: bool) -> anyhow::Result<()> {
        let (items, mut module) = (self.items()?, client.module(&self.module));
        if let Some(connection) = self.using {
            module = module.using(connection);
        }
        let push = async {
            if self.arrival { module.arrive(&items).await } else { module.emit(&items).await }
        };
        let (accepted, new) = receipts::during(client, &self.module, push).await?;
        let count = ui::count(items.len(), if self.arrival { "arrival" } else { "event" });
        ui::done("Emitted", format_args!("{count} as {}", self.module));
        if new.is_empty() {
            receipts::note_none(&self.module);
        }
        receipts::print_new(&Accepted { accepted }, &new, as_json)
    }

    fn items(&self) -> anyhow::Result<Vec<Box<RawValue>>> {
        if self.given == "-" && std::io::stdin().is_terminal() {
            ui::note("type the JSON, and end it with Ctrl-D");
        }
        let given = json_arg::read("the event", &self.given)?;
        if let Some(name) = &self.event_type {
            let name = &*json::raw(name);
            return Ok(vec![json::object([
                ("payload", &*given),
                ("eventType", name),
                ("tag", name),
            ])]);
        }
        let items =
            Vec::<Box<RawValue>>::deserialize(&*given).unwrap_or_else(|_| vec![given.clone()]);
        if !self.arrival && items.iter().any(|event| json::at(event, ["payload"]).is_none()) {
            let advice = "an event needs a `payload`; to give only the payload, add --type TYPE";
            return Err(Usage(advice.into()).into());
        }
        Ok(items)
    }
}

impl Selection {
    async fn apply(
        &self,
        client: &Client,
        all: impl AsyncFnOnce(&Listen) -> Result<u64, Error>,
        one: impl AsyncFn(&Client, &str) -> Result<(), Error>,
    ) -> Result<Moves, Error> {
        match &self.listen {
            Some(name) => all(&client.listen(name)).await.map(Moves::from),
            None => items::move_each(&self.ids, async |id| one(client, id).await).await,
        }
    }
}
