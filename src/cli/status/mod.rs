//! `lf status`

mod events;

use lf_api::status::{LastExit, ModuleStatus, State, Status};
use lf_base::money::Dollars;
use lf_base::size;
use lf_supervisor::logs::plain;

use super::project::ProjectArg;
use super::ui;
use super::ui::{BAD, DIM, GOOD, WARN};

/// Show what each module, listen and webhook is doing
///
/// Exits with status 1 if no host runs.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf status --json | jq '.modules[].state'")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let status = project.client()?.status().await?;
    if args.json {
        return ui::print_json(&status);
    }
    let Status { pid, url, socket, .. } = &status;
    ui::print(format_args!(
        "lf (pid {pid}, up {}) at {url} and unix:{}\n",
        age(status.uptime_seconds),
        socket.display()
    ))?;
    ui::print(table(&status.modules))?;
    for module in status.modules.iter().filter(|module| module.error.is_some()) {
        ui::print(format_args!("\n{}", problem(module)))?;
    }
    events::print(&status)?;
    if status.dropped_log_lines > 0 {
        ui::print(format_args!(
            "\n{WARN}{} log lines were dropped{WARN:#}",
            status.dropped_log_lines
        ))?;
    }
    Ok(())
}

/// A module's error, as a sentence.
pub fn problem(module: &ModuleStatus) -> String {
    format!("{BAD}{}{BAD:#} {}", module.name, plain(module.error.as_deref().unwrap_or_default()))
}

fn table(modules: &[ModuleStatus]) -> String {
    let header = [
        "MODULE",
        "KIND",
        "STATE",
        "PIDS",
        "UPTIME",
        "MEMORY",
        "CALLS",
        "ERRORS",
        "COST",
        "RESTARTS",
        "LAST EXIT",
    ];
    let table = ui::table(header, modules.iter().map(row));

    // Colour is added after the layout, which would count its escapes as width.
    let mut rows = table.lines();
    let header = rows.next().unwrap_or_default().to_owned();
    let coloured = rows.zip(modules).map(|(row, ModuleStatus { state, .. })| {
        let style = match state {
            State::Ready => GOOD,
            State::Starting | State::Stopping => WARN,
            State::Backoff | State::Failed => BAD,
            State::Idle | State::Stopped => DIM,
        };
        row.replacen(&format!(" {state} "), &format!(" {style}{state}{style:#} "), 1)
    });
    std::iter::once(header).chain(coloured).collect::<Vec<_>>().join("\n")
}

fn row(module: &ModuleStatus) -> [String; 11] {
    let pids = module.pids.iter().map(u32::to_string).reduce(|all, pid| format!("{all},{pid}"));
    let exit = |LastExit { at, reason }: &LastExit| {
        let ago = age(jiff::Timestamp::now().duration_since(*at).as_secs().try_into().unwrap_or(0));
        // The whole reason is in the log, and below the table while the module has an error.
        format!("{ago} ago: {}", plain(reason.split([':', ';', '\n']).next().unwrap_or(reason)))
    };
    [
        Some(module.name.clone()),
        Some(module.kind.to_string()),
        Some(module.state.to_string()),
        pids,
        module.uptime_seconds.map(age),
        module.memory_bytes.map(size::display),
        Some(module.calls.to_string()),
        Some(module.errors.to_string()),
        (module.cost_microdollars > 0).then(|| Dollars(module.cost_microdollars).to_string()),
        Some(module.restarts.to_string()),
        module.last_exit.as_ref().map(exit),
    ]
    .map(Option::unwrap_or_default)
}

/// Formats a duration in the largest unit of which there are at least two.
fn age(seconds: u64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|&(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}
