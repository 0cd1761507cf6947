//! `lf store`

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use lf_config::Project;
use lf_features::backup;
use lf_features::backup::Tally;

use super::draft::Draft;
use super::exit::Usage;
use super::{ProjectArg, ui};
use crate::bundled::BUNDLE;

/// Back up the store, or move it to another
///
/// An export holds every key, credential, receipt, schedule and await. Credentials stay encrypted,
/// so keep the key too. Stored files and the secrets file are not in the store.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf store export backup.jsonl")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print `{keys, items}` as JSON, unless the export itself goes to stdout
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write out the store as it is at one instant, whether or not hosts are running
    #[command(after_help = "Example:\n  lf store export | gzip > backup.jsonl.gz")]
    Export {
        /// The file, which is replaced only once the export is whole, or `-` for stdout
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Fill an empty store from an export, all or nothing. No host may be running
    #[command(after_help = "Example:\n  lf store import backup.jsonl")]
    Import {
        /// The export, or `-` for stdin
        #[arg(default_value = "-")]
        file: PathBuf,
        /// Delete all that the store holds now
        #[arg(long)]
        replace: bool,
    },
}

pub async fn run(project: &ProjectArg, Args { command, json }: Args) -> anyhow::Result<()> {
    let project = Project::load(&project.locate()?, BUNDLE)?;
    // It draws only if stderr is a terminal, and is wiped however the work ends.
    let style = ProgressStyle::with_template("{spinner} {human_pos} keys and items, {elapsed}")?;
    let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    let progress = move |tally: Tally| bar.set_position(tally.keys + tally.items);
    let (verb, tally, is_stdout_free) = match command {
        Command::Export { file } if file == Path::new("-") => {
            if io::stdout().is_terminal() {
                bail!(Usage(
                    "an export is no sight for a terminal; name a file, or add a pipe".into()
                ));
            }
            (
                "Exported",
                backup::export(&project, &mut BufWriter::new(io::stdout()), progress).await?,
                false,
            )
        }
        Command::Export { file } => ("Exported", save(&project, &file, progress).await?, true),
        Command::Import { file, replace } => {
            let mut input: Box<dyn BufRead + Send> = match file == Path::new("-") {
                true if io::stdin().is_terminal() => {
                    bail!(Usage("name the export's file, or pipe it in".into()))
                }
                true => Box::new(BufReader::new(io::stdin())),
                false => Box::new(BufReader::new(
                    File::open(&file).with_context(|| format!("cannot read {}", file.display()))?,
                )),
            };
            ("Imported", backup::import(&project, &mut input, replace, progress).await?, true)
        }
    };
    ui::done(
        verb,
        format_args!("keys: {}, items: {}", HumanCount(tally.keys), HumanCount(tally.items)),
    );
    if json && is_stdout_free { ui::print_json(&tally) } else { Ok(()) }
}

/// The file is private, and on disk before it takes the place of an earlier one.
async fn save(
    project: &Project,
    file: &Path,
    progress: impl FnMut(Tally) + Send,
) -> anyhow::Result<Tally> {
    let failed = || format!("cannot write {}", file.display());
    let draft = Draft::open(file, Permissions::from_mode(0o600)).with_context(failed)?;
    let tally = backup::export(project, &mut BufWriter::new(draft.file()), progress).await?;
    draft.finish().map(|()| tally).with_context(failed)
}
