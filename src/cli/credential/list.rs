//! `lf credential list`

use lf_api::connections::Connection;
use lf_client::Client;

use crate::cli::project::ProjectArg;
use crate::cli::session::Need;
use crate::cli::{session, ui};

pub async fn run(project: &ProjectArg, json: bool) -> anyhow::Result<()> {
    let all = session::with(project, Need::Store, Client::connections).await?;
    if json {
        return ui::print_json(&all);
    }
    if all.connections.is_empty() {
        ui::note("there are no connections; add one with `lf credential add MODULE`");
        return Ok(());
    }
    let header = ["NAME", "MODULE", "CREDENTIAL", "HEALTH", "EXPIRES", "SOURCE", "FIELDS"];
    Ok(ui::print(ui::table(header, all.connections.iter().map(row)))?)
}

fn row(connection: &Connection) -> [String; 7] {
    [
        format!("{}{}", connection.name, if connection.default { " (default)" } else { "" }),
        connection.module.clone(),
        connection.credential.clone().unwrap_or_else(|| "-".into()),
        ui::word(&connection.health),
        connection.expires_at.map_or_else(|| "-".into(), |at| format!("{at:.0}")),
        ui::word(&connection.source),
        connection.fields.join(", "),
    ]
}
