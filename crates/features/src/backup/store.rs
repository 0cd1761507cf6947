//! A store's contents as a file: lines of JSON, with a head, a line for each part, and an end.

use std::io::{self, BufRead, Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use lf_base::clock;
use lf_call::credentials::Vault;
use lf_call::slots::BundledStore;
use lf_config::Project;
use lf_discovery::{Lock, state};
use lf_protocol::slots::{Archive, Part, Store};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::failure::{failure, without_code};
use super::kept_files;
use crate::awaits::convert_deadline;
use crate::queues::CLOCK_MARKER_PREFIX;

pub const VERSION: u32 = 1;
const FORMAT: &str = "lf-store";
/// An item's body is no larger than `maxBodySize`, which is far below this by default.
const MAX_LINE_LENGTH: u64 = 1 << 30;

type Visit<'a> = dyn FnMut(&mut Part, Counts) -> Result<()> + Send + 'a;

#[derive(Deserialize, Serialize)]
struct Head {
    format: String,
    version: u32,
}

/// The last line, without which the file has been cut short.
#[derive(Deserialize, Serialize)]
struct End {
    /// The hash of the lines between the head and this one, without their line breaks.
    sha256: String,
}

/// How much has been written or read.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub keys: u64,
    pub items: u64,
}

/// What an import does with a store that is not empty.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Existing {
    Refuse,
    /// Its files stay, unless the export has files of its own.
    ReplaceButKeepFiles,
    Replace,
}

/// Hashes and counts the parts so far.
#[derive(Default)]
struct Progress {
    digest: Sha256,
    counts: Counts,
}

impl Progress {
    fn add(&mut self, part: &Part, line: &str) -> Counts {
        self.digest.update(line);
        self.counts.keys += u64::from(matches!(part, Part::Entry { .. }));
        self.counts.items += u64::from(matches!(part, Part::Item { .. }));
        self.counts
    }

    fn sha256(&self) -> String {
        hex::encode(self.digest.clone().finalize())
    }
}

/// Writes the store as it is at one instant. Hosts may be running.
pub async fn export(
    project: &Project,
    out: &mut (dyn Write + Send),
    mut report: impl FnMut(Counts) + Send,
) -> Result<Counts> {
    if !project.location.state_dir.exists() {
        state::prepare(&project.location)?;
    }
    write(&open(project).await?, out, |_, counts| report(counts)).await
}

/// As [`export`], for a store that is open. `visit` sees each part.
pub(super) async fn write(
    bundled: &BundledStore,
    out: &mut (dyn Write + Send),
    mut visit: impl FnMut(&Part, Counts) + Send,
) -> Result<Counts> {
    let mut progress = Progress::default();
    let write_error = |error: io::Error| failure(format!("cannot write the export: {error}"));
    let head = serde_json::to_string(&Head { format: FORMAT.into(), version: VERSION })?;
    writeln!(out, "{head}").map_err(write_error).map_err(without_code)?;
    let mut sink = |part: Part| {
        if is_clock_marker(&part) {
            return Ok(());
        }
        let part = on_clock(part, clock::to_wall);
        let line = serde_json::to_string(&part).map_err(failure)?;
        visit(&part, progress.add(&part, &line));
        writeln!(out, "{line}").map_err(write_error)
    };
    archive(&*bundled.store)?.export(&mut sink).await.map_err(without_code)?;
    let end = serde_json::to_string(&End { sha256: progress.sha256() })?;
    writeln!(out, "{end}").and_then(|()| out.flush()).map_err(write_error).map_err(without_code)?;
    Ok(progress.counts)
}

/// Makes the store hold what `input` does, or leaves it as it was. No host may be running.
pub async fn import(
    project: &Project,
    input: &mut (dyn BufRead + Send),
    replaces: bool,
    mut report: impl FnMut(Counts) + Send,
) -> Result<Counts> {
    let mut visit = |_: &mut Part, counts| {
        report(counts);
        Ok(())
    };
    let existing = if replaces { Existing::ReplaceButKeepFiles } else { Existing::Refuse };
    import_with(project, input, existing, &mut visit).await
}

/// As [`import`], where `visit` may change each part first.
pub(super) async fn import_with(
    project: &Project,
    input: &mut (dyn BufRead + Send),
    existing: Existing,
    visit: &mut Visit<'_>,
) -> Result<Counts> {
    let mut lines = Lines { input, line: String::new(), number: 0, progress: Progress::default() };
    lines.advance()?;
    let head = serde_json::from_str::<Head>(trim(&lines.line)).ok();
    let head = head.filter(|head| head.format == FORMAT);
    let Head { version, .. } = head.context("this is not a file from `lf store export`")?;
    ensure!(
        version == VERSION,
        "the export has format version {version}, and this lf reads {VERSION}; upgrade lf"
    );

    state::prepare(&project.location)?;
    let _lock = Lock::acquire(&project.location.state_dir)
        .await
        .context("an import needs every host stopped")?;
    let bundled = open(project).await?;
    let archive = archive(&*bundled.store)?;
    if existing == Existing::Refuse {
        // A restore into a new folder reaches the original's database, which is easily overlooked.
        let store = match bundled.store.is_shared() {
            true => "the project's secrets name a database whose store",
            false => "the store",
        };
        let mut refuse = |part| match part {
            Part::Tenant(_) => Ok(()),
            _ if is_clock_marker(&part) => Ok(()),
            Part::Entry { install, key, .. } if Vault::is_key_check(&install, &key) => Ok(()),
            _ => {
                Err(failure(format!("{store} is not empty; `--replace` deletes all that it holds")))
            }
        };
        archive.export(&mut refuse).await.map_err(without_code)?;
    }
    let mut kept = None;
    if existing == Existing::ReplaceButKeepFiles && kept_files::are_in(&bundled.store).await? {
        let folder = &project.location.state_dir;
        let failed = || format!("cannot copy the stored files to {}", folder.display());
        kept = Some(kept_files::set_aside(archive, folder).await.with_context(failed)?);
    }
    let aborted = |error| failure(format!("{error:#}; nothing was imported"));
    let mut exported = std::iter::from_fn(|| lines.part(visit).map_err(aborted).transpose()).fuse();
    let next = || {
        let Some(part) = exported.next() else { return kept.as_mut()?.next() };
        kept.take_if(|_| part.as_ref().is_ok_and(kept_files::is_file));
        Some(part.map(|part| on_clock(part, clock::from_wall)))
    };
    archive.import(&mut std::iter::from_fn(next)).await.map_err(without_code)?;
    Ok(lines.progress.counts)
}

fn is_clock_marker(part: &Part) -> bool {
    matches!(part, Part::Item { item, .. } if item.id.starts_with(CLOCK_MARKER_PREFIX))
}

/// An export has its times by the wall clock, since each store has a steady clock of its own.
fn on_clock(mut part: Part, convert: fn(Timestamp) -> Timestamp) -> Part {
    if let Part::Item { item, at, .. } = &mut part {
        convert_deadline(item, convert);
        // Zero means "due" on any clock.
        if !at.is_zero() {
            *at = convert(*at);
        }
    }
    part
}

struct Lines<'a> {
    input: &'a mut (dyn BufRead + Send),
    line: String,
    number: u64,
    progress: Progress,
}

impl Lines<'_> {
    /// Moves to the next line that is not blank, and says whether there is one.
    fn advance(&mut self) -> Result<bool> {
        loop {
            self.line.clear();
            self.number += 1;
            let read = self.input.take(MAX_LINE_LENGTH).read_line(&mut self.line);
            match read.with_context(|| format!("cannot read line {} of the export", self.number))? {
                0 => return Ok(false),
                _ if trim(&self.line).is_empty() => {}
                _ => return Ok(true),
            }
        }
    }

    fn part(&mut self, visit: &mut Visit<'_>) -> Result<Option<Part>> {
        ensure!(self.advance()?, "the export has been cut short");
        let text = trim(&self.line);
        let parse_error = match serde_json::from_str(text) {
            Ok(mut part) => {
                let counts = self.progress.add(&part, text);
                visit(&mut part, counts)?;
                return Ok(Some(part));
            }
            Err(error) => error,
        };
        let Ok(End { sha256 }) = serde_json::from_str(text) else {
            let problem =
                if parse_error.is_eof() { "has been cut short at" } else { "is damaged at" };
            bail!("the export {problem} line {}", self.number);
        };
        let is_intact = sha256 == self.progress.sha256();
        ensure!(is_intact, "the export has been changed since it was written");
        ensure!(!self.advance()?, "the export goes on past its end, at line {}", self.number);
        Ok(None)
    }
}

fn trim(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim()
}

pub(super) async fn open(project: &Project) -> Result<BundledStore> {
    BundledStore::of(project, Duration::ZERO).await?.context(
        "the store is a module of the project's own, which lf cannot copy; name a bundled one under `core`, or use that module's own tools",
    )
}

pub(super) fn archive(store: &dyn Store) -> Result<&dyn Archive> {
    store.archive().context("this store cannot be copied")
}
