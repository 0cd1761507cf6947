//! `lf calls`

use anyhow::Context;
use lf_api::history::{CallRecord, CallTimings, Captured};
use lf_base::json;
use lf_client::{CallsQuery, Client, Error};
use lf_supervisor::logs::plain;
use serde_json::value::RawValue;

use super::items::{self, MAX_PAGE_SIZE, Noun};
use super::logs::{LONG_POLL_TIMEOUT, unless_host_ended};
use super::project::ProjectArg;
use super::ui::{self, BAD, DIM, GOOD, TYPE, cell};

const CALL: Noun = Noun { one: "call", many: "calls", command: "calls" };
const COLUMNS: [&str; 9] =
    ["ID", "STARTED", "MODULE", "METHOD", "USING", "BY", "TOOK", "OUTCOME", "ERROR"];

/// Show the host's recent calls, and why those that failed did
///
/// Successes never push out failures. Params and results are kept only under `lf up --capture` or
/// `lf calls -f --capture`, or while the dashboard's inspector asks for them.
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true,
    after_help = "Examples:
  lf calls --failed
  lf calls acme_crm -f
  lf calls show ID"
)]
pub struct Args {
    #[command(subcommand)]
    operation: Option<Operation>,
    /// Only this module's
    module: Option<String>,
    /// Only those that did not succeed
    #[arg(long)]
    failed: bool,
    /// Go on showing new calls until the host ends
    #[arg(long, short)]
    follow: bool,
    /// Have params and results kept while following, for `lf calls show`
    #[arg(long, requires = "follow")]
    capture: bool,
    /// How many past calls to show, up to 1,000
    #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_PAGE_SIZE)))]
    limit: u16,
    /// Print JSON. With --follow, one call a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Operation {
    /// Show one call: where its time went, its error, and its params and result if they were kept
    #[command(after_help = "Examples:\n  lf calls show ID\n  lf calls show ID --command")]
    Show {
        /// The call's id, from `lf calls`, the log or the answer's `lf-call-id` header
        id: String,
        /// Print only the `lf call` line that makes the call again
        #[arg(long)]
        command: bool,
    },
}

pub async fn run(project: &ProjectArg, args: Args) -> anyhow::Result<()> {
    let client = project.client()?;
    if let Some(Operation::Show { id, command }) = &args.operation {
        let call = client.recent_call(id).await?;
        let missing = "its params were not kept whole; run `lf calls -f --capture`, and call again";
        return match (command, args.json) {
            (true, _) => ui::print(call.command.context(missing)?),
            (false, true) => ui::print_json(&call),
            (false, false) => show(&call),
        };
    }
    let mut query = CallsQuery::default();
    (query.module, query.failed, query.capture) = (args.module, args.failed, args.capture);
    query.limit = Some(args.limit.into());
    if args.follow {
        return follow(&client, query, args.json).await;
    }
    let page = client.calls(&query).await?;
    match args.json {
        true => ui::print_json(&page),
        false => items::print_table(&CALL, COLUMNS, page.calls.iter().map(cells)),
    }
}

async fn follow(client: &Client, mut query: CallsQuery, as_json: bool) -> anyhow::Result<()> {
    let mut next = Some(client.calls(&query).await?);
    ui::note("waiting for new calls");
    while let Some(page) = next {
        if page.missed {
            ui::note("calls came faster than they could be shown, so some are left out");
        }
        for call in &page.calls {
            ui::print(if as_json { json::compact(&json::raw(call)) } else { line(call) })?;
        }
        (query.after, query.limit, query.wait) =
            (Some(page.next), Some(MAX_PAGE_SIZE.into()), LONG_POLL_TIMEOUT);
        next = match client.calls(&query).await {
            // The host is shutting down.
            Err(Error::Refused { status: 503, .. }) => None,
            answer => unless_host_ended(answer)?,
        };
    }
    Ok(())
}

fn line(call: &CallRecord) -> String {
    let [id, at, module, method, using, by, took, outcome, error] = cells(call);
    let (style, error) =
        if call.outcome == "ok" { (GOOD, String::new()) } else { (BAD, format!(" {error}")) };
    format!(
        "{DIM}{at} {id}{DIM:#} {TYPE}{module}{TYPE:#} {method} {DIM}{using} {by}{DIM:#} {took} {style}{outcome}{style:#}{error}"
    )
}

fn cells(call: &CallRecord) -> [String; COLUMNS.len()] {
    let by = call.token.as_deref().unwrap_or(if call.internal { "(lf)" } else { "(api)" });
    let (at, took) = (format!("{:.0}", call.started_at), time(call.timings.total_ms));
    let (outcome, error) =
        call.error.as_ref().map_or((&call.outcome, ""), |error| (&error.code, &error.message));
    let using = call.connection.as_deref().unwrap_or_default();
    [&*call.id, &at, &call.module, &call.method, using, by, &took, outcome, error].map(cell)
}

fn show(call: &CallRecord) -> anyhow::Result<()> {
    let CallTimings { waiting_ms, limiter_ms, refresh_ms, module_ms, total_ms } = call.timings;
    let own = (total_ms - waiting_ms - limiter_ms - refresh_ms - module_ms).max(0.0);
    let parts = [
        (waiting_ms, "waiting for the module"),
        (limiter_ms, "waiting for the limits"),
        (refresh_ms, "refreshing the credential"),
        (module_ms, "in the module"),
        (own, "in lf"),
    ];
    let parts =
        parts.iter().filter(|(ms, _)| *ms > 0.0).map(|(ms, what)| format!("{} {what}", time(*ms)));
    let sent = if call.dispatched { "yes" } else { "no: the module never saw it" };
    let more = [
        ("RUN", cell(call.run.as_deref().unwrap_or_default())),
        ("SENT", sent.into()),
        ("TIME", Vec::from_iter(parts).join(", ")),
    ];
    items::print_fields(COLUMNS.into_iter().zip(cells(call)).chain(more))?;
    for (title, value) in [("PARAMS", &call.params), ("ANSWER", &call.result)] {
        if let Some(value) = value {
            ui::print(format_args!("\n{DIM}{title}{DIM:#}\n{}", captured(value)))?;
        }
    }
    match &call.command {
        Some(command) => ui::print(format_args!("\n{DIM}AGAIN{DIM:#}\n{command}"))?,
        None if !call.captured && !call.internal => {
            ui::note(
                "its params and result were not kept; `lf calls -f --capture` keeps those of new calls",
            );
        }
        None => {}
    }
    Ok(())
}

fn captured(Captured { text, bytes, cut }: &Captured) -> String {
    match serde_json::from_str::<&RawValue>(text) {
        Ok(whole) if !cut => plain(&json::pretty(whole)).to_string(),
        _ => format!("{}… ({bytes} bytes in all)", plain(text)),
    }
}

fn time(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.2}ms"),
        ..1000.0 => format!("{ms:.0}ms"),
        _ => format!("{:.1}s", ms / 1000.0),
    }
}
