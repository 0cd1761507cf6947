//! `lf listens`

use anyhow::ensure;
use lf_api::listens::{CreatedListen, ListenDeleted, ListenPage};
use lf_client::{Client, Error, ListenQuery};

use super::items::{self, MAX_PAGE_SIZE, Noun};
use super::project::{Need, ProjectArg};
use super::ui::{self, cell};

const LISTEN: Noun = Noun { one: "listen", many: "listens", command: "listens" };
const COLUMNS: [&str; 6] = ["LISTEN", "MODULE", "USING", "TAKES", "DELIVERY", "ERROR"];

/// See or delete the listens that applications have created
///
/// `lf status` shows the listens of lf.yaml.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf listens list --using larch")]
pub struct Args {
    #[command(subcommand)]
    operation: Operation,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Operation {
    /// Show the created listens, in order of name
    #[command(after_help = "Example:\n  lf listens list acme_crm --using larch")]
    List {
        /// Only this module's
        module: Option<String>,
        /// Only this connection's
        #[arg(long, value_name = "ENTRY")]
        using: Option<String>,
    },
    /// Delete a created listen and end its subscription. Its receipts are kept
    #[command(after_help = "Example:\n  lf listens delete larch-companies")]
    Delete {
        /// The listen's name
        listen: String,
    },
}

pub async fn run(project: &ProjectArg, Args { operation, json }: Args) -> anyhow::Result<()> {
    match operation {
        Operation::List { module, using } => {
            let mut query = ListenQuery::default();
            (query.module, query.using, query.limit) = (module, using, Some(MAX_PAGE_SIZE.into()));
            let work = async |client: &Client| all(client, query.clone()).await;
            let listens = project.with_host(Need::Store, work).await?;
            match json {
                true => ui::print_json(&ListenPage { listens, next: None }),
                false => items::print_table(&LISTEN, COLUMNS, listens.iter().map(cells)),
            }
        }
        Operation::Delete { listen } => {
            let work = async |client: &Client| client.listen(&listen).delete().await;
            let deleted = project.with_host(Need::Store, work).await?;
            ensure!(
                deleted,
                "there is no created listen `{}`; see `lf listens list`",
                cell(&listen)
            );
            ui::done("Deleted", &listen);
            if json { ui::print_json(&ListenDeleted { deleted }) } else { Ok(()) }
        }
    }
}

async fn all(client: &Client, mut query: ListenQuery) -> Result<Vec<CreatedListen>, Error> {
    let mut listens = Vec::new();
    loop {
        let page = client.listens(&query).await?;
        listens.extend(page.listens);
        query.after = page.next;
        if query.after.is_none() {
            return Ok(listens);
        }
    }
}

fn cells(CreatedListen { name, request, error, .. }: &CreatedListen) -> [String; COLUMNS.len()] {
    let events = request.events.as_ref().map(|events| events.join(", "));
    let takes = request.edge.clone().or(request.trigger.clone()).or(events);
    let delivery = match (&request.group, &request.fire) {
        (Some(group), _) => format!("group {group}"),
        (None, Some(fire)) if fire.url.is_some() => "url".into(),
        (None, Some(_)) => "plugin".into(),
        (None, None) => "pull".into(),
    };
    let [using, takes, error] =
        [&request.using, &takes, error].map(|text| text.as_deref().unwrap_or_default());
    [name, &*request.module, using, takes, &delivery, error].map(cell)
}
