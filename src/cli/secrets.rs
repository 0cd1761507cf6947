//! `lf secrets`

use lf_features::backup::{Rotated, Rotation};

use super::project::ProjectArg;
use super::ui;
use crate::host::Processes;

/// Change the key that the store's secrets are encrypted with
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  lf secrets rotate")]
pub enum Operation {
    /// Make a new key, and encrypt every stored secret with it. No host may be running
    ///
    /// The new key goes on the first line of the key's file, and the old keys stay below it. If this
    /// is stopped at any point, the project still opens.
    #[command(after_help = "Examples:
  lf down && lf secrets rotate && lf up -d
  LF_SECRETS_KEY=$NEW,$OLD lf secrets rotate")]
    Rotate {
        /// Make no key, but use the one that you have put on the first line of the key's file
        #[arg(long)]
        use_first: bool,
        /// Afterwards, delete the old keys from the file that `keyFile` or LF_SECRETS_KEY_FILE names
        #[arg(long)]
        drop_old: bool,
        /// Print `{records, damaged, keyFile, oldKeys}` as JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(project: &ProjectArg, operation: &Operation) -> anyhow::Result<()> {
    let &Operation::Rotate { use_first, drop_old, json } = operation;
    let (project, rotation) =
        (project.load()?, Rotation { uses_first: use_first, drops_old: drop_old });
    let rotated = Processes::beside_core(&project, rotation.run(&project)).await?;
    let Rotated { records, damaged, old_keys, .. } = rotated;
    let records = ui::count(records as usize, "record");
    ui::done("Encrypted", format_args!("{records} with the first key {}", project.key));
    if damaged > 0 {
        ui::warn(format_args!(
            "no key opens {}, left as before",
            ui::count(damaged as usize, "record")
        ));
    }
    if old_keys > 0 {
        let keys = ui::count(old_keys, "old key");
        ui::note(format_args!(
            "only other projects and earlier exports can need the {keys} after it"
        ));
    }
    if json { ui::print_json(&rotated) } else { Ok(()) }
}
