//! `lf dashboard`

use super::project::ProjectArg;
use super::{browser, ui};

/// Print and open a link that signs a browser in to the running host's dashboard
///
/// The link holds a ticket that is good for ten minutes, and never the API token.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf dashboard
  lf dashboard --no-browser --url http://localhost:8080   # through an ssh tunnel")]
pub struct Args {
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
    /// How the browser reaches the host [default: its `listen`]
    #[arg(long)]
    url: Option<String>,
    /// Print `{url}` as JSON, and open nothing
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: Args) -> anyhow::Result<()> {
    let client = project.client()?;
    let url = args.url.unwrap_or(client.status().await?.url);
    let link = client.dashboard_link(&url, false).await?;
    if args.json {
        return ui::print_json(&serde_json::json!({ "url": link }));
    }
    ui::print(ui::cell(&link))?;
    if !args.no_browser {
        // Other users can read a command line, so the browser's link works only once.
        browser::open(&client.dashboard_link(&url, true).await?);
    }
    Ok(())
}
