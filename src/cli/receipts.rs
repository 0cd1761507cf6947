//! Shows receipts as a table, and finds those that a command has caused.

use lf_base::json;
use lf_client::{Client, Error, Receipt, ReceiptQuery};
use serde::{Deserialize, Serialize};

use super::items::{self, MAX_PAGE_SIZE, Noun};
use super::ui::{self, cell};

pub const RECEIPT: Noun = Noun { one: "receipt", many: "receipts", command: "events" };

pub const COLUMNS: [&str; 8] =
    ["ID", "RECEIVED", "LISTEN", "MODULE", "TYPE", "STATE", "ATTEMPTS", "ERROR"];

pub fn cells(receipt: &Receipt) -> [String; COLUMNS.len()] {
    let Receipt { id, listen, module, record_type, attempts, error, .. } = receipt;
    let at = format!("{:.0}", receipt.received_at);
    let state = receipt.state.map(|state| ui::word(&state)).unwrap_or_default();
    let [kind, error] = [record_type, error].map(|text| text.as_deref().unwrap_or_default());
    [id.as_str(), &at, listen, module, kind, &state, &attempts.to_string(), error].map(cell)
}

/// The query for the receipts that are stored from now on.
pub async fn from_now(client: &Client, listen: Option<String>) -> Result<ReceiptQuery, Error> {
    let mut query = ReceiptQuery::default();
    (query.listen, query.limit) = (listen, Some(1));
    query.after = Some(client.receipts(&query).await?.next);
    query.limit = Some(MAX_PAGE_SIZE.into());
    Ok(query)
}

/// Runs `work`, and also returns the first page of the receipts that `module` has caused meanwhile.
pub async fn during<T>(
    client: &Client,
    module: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<(T, Vec<Receipt>), Error> {
    let query = from_now(client, None).await?;
    let outcome = work.await?;
    let mut receipts = client.receipts(&query).await?.receipts;
    receipts.retain(|receipt| receipt.module == module);
    Ok((outcome, receipts))
}

/// Prints the new receipts, as JSON beside the members of the host's `answer` or else as a table.
pub fn print_new(answer: &impl Serialize, new: &[Receipt], as_json: bool) -> anyhow::Result<()> {
    if as_json {
        let mut all = json::Object::deserialize(&*json::raw(answer))?;
        all.set("receipts", json::raw(new));
        return ui::print_json(&all);
    }
    if new.is_empty() {
        Ok(())
    } else {
        items::print_table(&RECEIPT, COLUMNS, new.iter().map(cells))
    }
}

/// Says why events or arrivals that were taken in may have made no receipt.
pub fn note_none(module: &str) {
    ui::note(format_args!(
        "no receipt was made: no listen of `{module}` selects this, or it repeats an earlier \
         `idempotencyKey` or `identity`; `lf status` shows the listens"
    ));
}
