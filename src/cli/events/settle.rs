//! `lf events replay` and `discard`

use lf_api::receipts::ReceiptState;
use lf_client::{Client, Error, Listen};
use serde_json::json;

use crate::cli::exit::{Explained, FAILED};
use crate::cli::project::ProjectArg;
use crate::cli::session::Need;
use crate::cli::{session, ui};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Selection {
    /// The receipts' ids
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// The listen whose receipts are meant
    #[arg(long, value_name = "NAME")]
    listen: Option<String>,
}

pub async fn replay(
    project: &ProjectArg,
    selection: &Selection,
    as_json: bool,
) -> anyhow::Result<()> {
    let work =
        async |client: &Client| selection.apply(client, Listen::replay, Client::replay).await;
    report("Replayed", session::with(project, Need::Store, work).await?, as_json)
}

pub async fn discard(
    project: &ProjectArg,
    selection: &Selection,
    state: ReceiptState,
    as_json: bool,
) -> anyhow::Result<()> {
    let all = async |listen: &Listen| listen.discard(state).await;
    let work = async |client: &Client| selection.apply(client, all, Client::discard).await;
    report("Discarded", session::with(project, Need::Store, work).await?, as_json)
}

#[derive(Default)]
struct Outcome {
    moved: u64,
    /// The ids that name no receipt.
    unknown: Vec<String>,
}

impl Selection {
    /// An unknown id does not hold up the others.
    async fn apply(
        &self,
        client: &Client,
        all: impl AsyncFnOnce(&Listen) -> Result<u64, Error>,
        one: impl AsyncFn(&Client, &str) -> Result<(), Error>,
    ) -> Result<Outcome, Error> {
        let mut outcome = Outcome::default();
        if let Some(name) = &self.listen {
            outcome.moved = all(&client.listen(name)).await?;
        }
        for id in &self.ids {
            match one(client, id).await {
                Ok(()) => outcome.moved += 1,
                Err(Error::Refused { status: 404, .. }) => outcome.unknown.push(id.clone()),
                Err(error) => return Err(error),
            }
        }
        Ok(outcome)
    }
}

fn report(verb: &str, Outcome { moved, unknown }: Outcome, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        ui::print_json(&json!({ "moved": moved }))?;
    } else {
        ui::done(verb, ui::count(moved.try_into()?, "receipt"));
    }
    for id in &unknown {
        ui::error(format_args!("there is no receipt `{id}`; see `lf events list`"));
    }
    if unknown.is_empty() { Ok(()) } else { Err(Explained(FAILED).into()) }
}
