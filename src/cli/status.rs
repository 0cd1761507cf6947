//! `lf status`

use comfy_table::{Table, presets};

use super::ProjectArg;
use super::ui::{self, BAD, DIM, GOOD, WARN};
use crate::host::{ModuleStatus, Status};
use crate::logs::plain;
use crate::supervisor::State;

/// Show what each module is doing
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
    ui::print(format_args!("lf (pid {pid}) at {url} and unix:{}\n", socket.display()))?;
    ui::print(table(&status.modules))?;
    for module in status.modules.iter().filter(|module| module.error.is_some()) {
        ui::print(format_args!("\n{}", problem(module)))?;
    }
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
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["MODULE", "KIND", "STATE", "PIDS", "RESTARTS"]);
    for module in modules {
        let pids: Vec<_> = module.pids.iter().map(u32::to_string).collect();
        let pids = if pids.is_empty() { "-".into() } else { pids.join(",") };
        let (kind, state) = (module.kind.to_string(), module.state.to_string());
        table.add_row([module.name.clone(), kind, state, pids, module.restarts.to_string()]);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }

    // Coloured after the layout, which would count the escapes as width.
    let mut rows = table.lines();
    let header = format!("{DIM}{}{DIM:#}", rows.next().unwrap_or_default().trim_end());
    let coloured = rows.zip(modules).map(|(row, ModuleStatus { state, .. })| {
        let style = match state {
            State::Ready => GOOD,
            State::Starting | State::Stopping => WARN,
            State::Backoff | State::Failed => BAD,
            State::Idle | State::Stopped => DIM,
        };
        row.trim_end().replacen(&format!(" {state} "), &format!(" {style}{state}{style:#} "), 1)
    });
    std::iter::once(header).chain(coloured).collect::<Vec<_>>().join("\n")
}
