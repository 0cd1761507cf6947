//! The checks that are made while the old binary still serves.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use lf_protocol::display_duration;
use lf_supervisor::{Command, Reaper, describe_exit, logs};
use serde::{Deserialize, Serialize};

use super::launch::Launch;

/// The name of the handover among a release's formats.
pub const HANDOVER_FORMAT: &str = "handover";
/// The listeners and the lock are handed over as they are, so these keys cannot change.
const FIXED_KEYS: [&str; 4] = ["listen", "publicListen", "stateDir", "tls"];

/// What `lf up --preflight` prints of its binary. A later release may only add to it.
#[derive(Deserialize, Serialize)]
pub struct Release {
    pub version: String,
    pub formats: Vec<Format>,
}

/// A row of `lf contracts`.
#[derive(Deserialize, Serialize)]
pub struct Format {
    pub name: String,
    pub writes: String,
    pub reads: Vec<String>,
}

impl Format {
    fn can_read(&self, other: &Self) -> bool {
        self.writes == other.writes || self.reads.contains(&other.writes)
    }
}

impl Release {
    /// The formats that `next` writes and this release cannot read. Fails if `next` cannot read one
    /// that this release writes.
    pub(super) fn formats_migrated_by(&self, next: &Self) -> anyhow::Result<Vec<String>> {
        let mut migrated = Vec::new();
        for own @ Format { name, writes, .. } in &self.formats {
            let theirs = next.formats.iter().find(|format| format.name == *name);
            ensure!(
                theirs.map_or(name != HANDOVER_FORMAT, |theirs| theirs.can_read(own)),
                "lf {} cannot read version {writes} of `{name}`, which the running lf writes; see \
                 `lf contracts`, and restart lf if you mean to run that binary",
                next.version
            );
            migrated.extend(theirs.filter(|theirs| !own.can_read(theirs)).map(|_| name.clone()));
        }
        Ok(migrated)
    }
}

pub(super) fn check_addresses(changed_keys: &[String]) -> anyhow::Result<()> {
    match changed_keys.iter().find(|key| FIXED_KEYS.contains(&key.as_str())) {
        Some(key) => bail!("`{key}` has changed, which needs a full restart (`lf down`, `lf up`)"),
        None => Ok(()),
    }
}

/// Has the new binary parse the host's own command line, and check the project as `lf check` does.
pub(super) async fn run(
    reaper: &Arc<Reaper>,
    launch: &Launch,
    project_file: &Path,
    timeout: Duration,
) -> anyhow::Result<Release> {
    let added = [OsString::from("--preflight"), project_file.into()];
    let command = Command {
        program: launch.binary.clone(),
        arguments: launch.arguments.iter().cloned().chain(added).collect(),
        environment: std::env::vars_os().collect(),
        folder: None,
    };
    let binary = launch.binary.display();
    let Ok(output) = tokio::time::timeout(timeout, reaper.output(command)).await else {
        bail!("{binary} did not check the project within {}", display_duration(timeout));
    };
    let output = output.with_context(|| format!("cannot run {binary}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let said = String::from_iter(said.lines().map(|line| format!("\n  {}", logs::plain(line))));
    let ending = describe_exit(output.status);
    ensure!(output.status.success(), "{binary} {ending} when asked to check the project{said}");
    serde_json::from_slice(&output.stdout)
        .ok()
        .with_context(|| format!("{binary} did not answer as lf does{said}"))
}
