//! `lf events list`, `show` and `tail`

use std::time::Duration;

use lf_api::receipts::{Receipt, ReceiptState};
use lf_base::json;
use lf_client::{Error, ReceiptQuery};

use crate::cli::project::ProjectArg;
use crate::cli::session::Need;
use crate::cli::ui::{DIM, TYPE, cell};
use crate::cli::{session, ui};

/// The most receipts that a host gives at once.
pub const MAX_PAGE_SIZE: u16 = 1000;
const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(30);
/// How many characters of an error fit in a table.
const MAX_ERROR_WIDTH: usize = 60;

pub async fn list(
    project: &ProjectArg,
    listen: Option<String>,
    state: Option<ReceiptState>,
    limit: u16,
    as_json: bool,
) -> anyhow::Result<()> {
    let mut query = ReceiptQuery::default();
    (query.listen, query.state, query.limit) = (listen, state, Some(limit.into()));
    let page =
        session::with(project, Need::Store, async |client| client.receipts(&query).await).await?;
    if as_json {
        return ui::print_json(&page);
    }
    if page.receipts.is_empty() {
        ui::note("there are no such receipts");
        return Ok(());
    }
    let rows = page.receipts.iter().map(|receipt| {
        let mut cells = cells(receipt);
        let [.., error] = &mut cells;
        if let Some((end, _)) = error.char_indices().nth(MAX_ERROR_WIDTH) {
            error.replace_range(end.., "…");
        }
        cells
    });
    Ok(ui::print(ui::table(COLUMNS, rows))?)
}

pub async fn show(project: &ProjectArg, id: &str, as_json: bool) -> anyhow::Result<()> {
    let receipt =
        session::with(project, Need::Store, async |client| client.receipt(id).await).await?;
    if as_json {
        return ui::print_json(&receipt);
    }
    for (name, text) in COLUMNS.iter().zip(cells(&receipt)) {
        ui::print(format_args!("{DIM}{name:<10}{DIM:#}{text}"))?;
    }
    Ok(ui::print(format_args!("\n{}", json::pretty(&receipt.event)))?)
}

pub async fn tail(
    project: &ProjectArg,
    listen: Option<String>,
    as_json: bool,
) -> anyhow::Result<()> {
    let client = project.client()?;
    let mut query = ReceiptQuery::default();
    (query.listen, query.limit) = (listen, Some(1));
    query.after = Some(client.receipts(&query).await?.next);
    (query.limit, query.wait) = (Some(MAX_PAGE_SIZE.into()), LONG_POLL_TIMEOUT);
    ui::note("waiting for new receipts");
    loop {
        let page = match client.receipts(&query).await {
            Err(Error::Unreachable { .. } | Error::Lost(_)) => {
                ui::note("lf no longer answers");
                return Ok(());
            }
            page => page?,
        };
        for receipt in &page.receipts {
            if as_json {
                ui::print(json::compact(&serde_json::value::to_raw_value(receipt)?))?;
            } else {
                let [id, at, listen, _, kind, ..] = cells(receipt);
                let event = json::compact(&receipt.event);
                ui::print(format_args!(
                    "{DIM}{at} {id}{DIM:#} {TYPE}{listen}{TYPE:#} {kind} {event}"
                ))?;
            }
        }
        query.after = Some(page.next);
        if page.receipts.is_empty() {
            // A host that is stopping answers at once, and this loop must not spin.
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

const COLUMNS: [&str; 8] =
    ["ID", "RECEIVED", "LISTEN", "MODULE", "TYPE", "STATE", "ATTEMPTS", "ERROR"];

fn cells(receipt: &Receipt) -> [String; COLUMNS.len()] {
    [
        Some(receipt.id.clone()),
        Some(format!("{:.0}", receipt.received_at)),
        Some(receipt.listen.clone()),
        Some(receipt.module.clone()),
        receipt.record_type.clone(),
        receipt.state.map(|state| ui::word(&state)),
        Some(receipt.attempts.to_string()),
        receipt.error.clone(),
    ]
    .map(|text| cell(text.as_deref().unwrap_or_default()))
}
