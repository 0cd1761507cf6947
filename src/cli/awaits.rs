//! `lf awaits`

use lf_api::awaits::{Await, AwaitPage, AwaitRequest, AwaitState};
use lf_client::{AwaitsQuery, Client, Error};

use super::items::{self, MAX_PAGE_SIZE, Noun, state_parser};
use super::project::{Need, ProjectArg};
use super::ui::{self, cell};

const AWAIT: Noun = Noun { one: "await", many: "awaits", command: "awaits" };
const STATES: &[&str] = &["pending", "landed", "empty", "timed_out", "cancelled", "failed"];
const COLUMNS: [&str; 7] = ["ID", "CREATED", "MODULE", "USING", "WAITS FOR", "STATUS", "ERROR"];

/// List the awaits, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf awaits acme_crm --status pending")]
pub struct Args {
    /// Only this module's
    module: Option<String>,
    /// Only this connection's
    #[arg(long, value_name = "ENTRY")]
    using: Option<String>,
    /// Only those with this status
    #[arg(long, value_parser = state_parser::<AwaitState>(STATES))]
    status: Option<AwaitState>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(
    project: &ProjectArg,
    Args { module, using, status, json }: Args,
) -> anyhow::Result<()> {
    let mut query = AwaitsQuery::default();
    (query.module, query.using, query.status) = (module, using, status);
    query.limit = Some(MAX_PAGE_SIZE.into());
    let work = async |client: &Client| all(client, query.clone()).await;
    let awaits = project.with_host(Need::Store, work).await?;
    match json {
        true => ui::print_json(&AwaitPage { awaits, next: None }),
        false => items::print_table(&AWAIT, COLUMNS, awaits.iter().map(cells)),
    }
}

async fn all(client: &Client, mut query: AwaitsQuery) -> Result<Vec<Await>, Error> {
    let mut awaits = Vec::new();
    loop {
        let page = client.awaits(&query).await?;
        awaits.extend(page.awaits);
        query.after = page.next;
        if query.after.is_none() {
            return Ok(awaits);
        }
    }
}

fn cells(Await { id, status, error, request, created_at, .. }: &Await) -> [String; COLUMNS.len()] {
    let AwaitRequest { module, using, record_id, edge, trigger, .. } =
        request.clone().unwrap_or_default();
    let subject = trigger.unwrap_or_else(|| format!("{record_id} {edge}"));
    let at = created_at.map(|at| format!("{at:.0}")).unwrap_or_default();
    let [using, error] = [&using, error].map(|text| text.as_deref().unwrap_or_default());
    [id, &*at, &module, using, subject.trim(), &ui::word(status), error].map(cell)
}
