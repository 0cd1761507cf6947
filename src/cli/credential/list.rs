//! `lf credential list`

use lf_api::connections::{Connection, Health, Source};
use lf_client::Client;

use crate::cli::session::Need;
use crate::cli::{ProjectArg, session, ui};

pub async fn run(project: &ProjectArg, json: bool) -> anyhow::Result<()> {
    let all = session::with(project, Need::Store, Client::connections).await??;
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
    let health = match connection.health {
        Health::Ok => "ok",
        Health::Expired => "expired",
        Health::Refused => "refused",
    };
    let source = match connection.source {
        Source::File => "file",
        Source::Store => "store",
    };
    [
        format!("{}{}", connection.name, if connection.default { " (default)" } else { "" }),
        connection.module.clone(),
        connection.credential.clone().unwrap_or_else(|| "-".into()),
        health.into(),
        connection.expires_at.map_or_else(|| "-".into(), |at| format!("{at:.0}")),
        source.into(),
        connection.fields.join(", "),
    ]
}
