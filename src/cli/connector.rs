//! `lf connector`

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use lf_config::Connector;
use lf_features::connectors::breaks;
use lf_yaml::Problems;
use serde_json::json;

use super::exit::{BAD_USAGE, Explained};
use super::ui;

/// Check a connector manifest, or compare two versions of one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf connector check connector.yaml
  lf connector diff released.yaml connector.yaml")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print the report as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Report every problem in a manifest, with status 2 if there is one
    #[command(after_help = "Example:\n  lf connector check connector.yaml --overlay alice.yaml")]
    Check {
        /// The manifest, in YAML or JSON
        file: PathBuf,
        /// Check this schema overlay against it too
        #[arg(long, value_name = "FILE")]
        overlay: Option<PathBuf>,
        /// The connection that the overlay must be for
        #[arg(long, value_name = "ENTRY", requires = "overlay")]
        connection: Option<String>,
    },
    /// List what NEW breaks, with status 1 unless its major version is greater
    #[command(after_help = "Example:\n  lf connector diff released.yaml connector.yaml")]
    Diff {
        /// The earlier manifest
        old: PathBuf,
        /// The later one
        new: PathBuf,
    },
}

pub fn run(Args { command, json }: &Args) -> anyhow::Result<()> {
    match command {
        Command::Check { file, overlay, connection: entry } => {
            let checked = Connector::load(file).and_then(|connector| match overlay {
                Some(path) => connector.load_overlay(path, entry.as_deref()).map(|_| connector),
                None => Ok(connector),
            });
            report(checked, *json)
        }
        Command::Diff { old, new } => diff(old, new, *json),
    }
}

fn report(checked: Result<Connector, Problems>, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        let problems = checked.err().unwrap_or_default();
        ui::print_json(&json!({ "ok": problems.is_empty(), "problems": problems }))?;
        return if problems.is_empty() { Ok(()) } else { Err(Explained(BAD_USAGE).into()) };
    }
    let Connector { name, version, actions, triggers, .. } = checked?;
    let (actions, triggers) =
        (ui::count(actions.len(), "action"), ui::count(triggers.len(), "trigger"));
    ui::done("Checked", format_args!("{name} {version}: {actions}, {triggers}, no problems"));
    Ok(())
}

fn diff(old: &Path, new: &Path, as_json: bool) -> anyhow::Result<()> {
    let (old, new) = match [old, new].map(Connector::load) {
        [Ok(old), Ok(new)] => (old, new),
        loaded => {
            let failures = loaded.iter().filter_map(|result| result.as_ref().err());
            bail!(failures.flat_map(Problems::iter).cloned().collect::<Problems>());
        }
    };
    let (breaks, from, to) = (breaks(&old, &new), &old.version, &new.version);
    let is_allowed = breaks.is_empty() || to.major > from.major;
    if as_json {
        let (from, to) = (from.to_string(), to.to_string());
        ui::print_json(&json!({ "ok": is_allowed, "old": from, "new": to, "breaks": breaks }))?;
    } else {
        breaks.iter().try_for_each(|change| ui::print(ui::cell(&change.to_string())))?;
    }
    let count = ui::count(breaks.len(), "breaking change");
    let major = from.major.saturating_add(1);
    ensure!(is_allowed, "{count} from {from} to {to}; undo, or make the version {major}.0.0");
    if to.cmp_precedence(from).is_le() && old != new {
        ui::warn(format_args!("the manifests differ, and {to} is not later than {from}"));
    }
    ui::done("Compared", format_args!("{from} and {to}: {count}"));
    Ok(())
}
