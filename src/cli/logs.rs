//! `lf logs`

use std::time::Duration;

use lf_client::{Error, LogQuery};
use lf_supervisor::logs::Format;

use super::project::ProjectArg;
use super::ui;

pub const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(30);

/// Show what the modules and processes have printed, and what lf has logged about them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf logs acme_crm -f")]
pub struct Args {
    /// Show only this module or process
    #[arg(value_name = "NAME")]
    module: Option<String>,
    /// Go on showing new lines until the host ends
    #[arg(long, short)]
    follow: bool,
    /// How many past lines to show
    #[arg(long, short = 'n', default_value_t = 100, value_name = "N")]
    lines: usize,
    /// Print a JSON object for each line
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: Args) -> anyhow::Result<()> {
    let client = project.client()?;
    let width = match &args.module {
        Some(name) => name.len(),
        None => {
            let status = client.status().await?;
            let processes = status.processes.iter().map(|process| process.name.len());
            status
                .modules
                .iter()
                .map(|module| module.name.len())
                .chain(processes)
                .fold(2, usize::max)
        }
    };
    let format = match (args.json, ui::shows_colour(&std::io::stdout())) {
        (true, _) => Format::Json,
        (false, true) => Format::Colour { width },
        (false, false) => Format::Plain { width },
    };
    let mut query = LogQuery::default();
    (query.module, query.lines) = (args.module, Some(args.lines));
    let mut page = client.logs(&query).await?;
    loop {
        let mut text = Vec::new();
        page.lines.iter().for_each(|line| format.render(line, &mut text));
        ui::print_bytes(&text)?;
        if !args.follow {
            return Ok(());
        }
        (query.lines, query.after, query.wait) = (Some(usize::MAX), page.next, LONG_POLL_TIMEOUT);
        let Some(next) = unless_host_ended(client.logs(&query).await)? else { return Ok(()) };
        page = next;
    }
}

/// The answer to a long poll, or `None`, with a note, once the host has ended.
pub fn unless_host_ended<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    if let Err(Error::Unreachable { .. } | Error::Lost(_)) = answer {
        ui::note("lf no longer answers");
        return Ok(None);
    }
    answer.map(Some)
}
