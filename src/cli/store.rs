//! `lf store`

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::HumanCount;
use lf_base::AtomicFile;
use lf_call::recording::make_private;
use lf_config::Project;
use lf_features::backup::store::{self, Counts};

use super::exit::Usage;
use super::project::ProjectArg;
use super::ui;
use crate::host::Processes;

/// Export the store alone, or move it to another
///
/// An export holds every kv value, credential, receipt, schedule and await. Credentials stay encrypted,
/// so keep the encryption key too. The secrets file is not in the store, and stored files are only if
/// `@lf/store-files` keeps them, as it does on PostgreSQL.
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
        /// Delete what the store holds now. Its files stay, unless the export has files too
        #[arg(long)]
        replace: bool,
    },
}

pub async fn run(project: &ProjectArg, args: Args) -> anyhow::Result<()> {
    let project = project.load()?;
    Processes::beside_core(&project, copy(&project, args)).await
}

async fn copy(project: &Project, Args { command, json }: Args) -> anyhow::Result<()> {
    let bar = ui::spinner("{spinner} {human_pos} keys and items, {elapsed}")?;
    let progress = move |counts: Counts| bar.set_position(counts.keys + counts.items);
    let (verb, counts, is_stdout_free) = match command {
        Command::Export { file } if file == Path::new("-") => {
            let refusal = "an export is no sight for a terminal; name a file, or add a pipe";
            ensure!(!io::stdout().is_terminal(), Usage(refusal.into()));
            make_private(&io::stdout().as_fd().try_clone_to_owned()?.into());
            let mut stdout = BufWriter::new(io::stdout());
            ("Exported", store::export(project, &mut stdout, progress).await?, false)
        }
        Command::Export { file } => {
            let failed = || format!("cannot write {}", file.display());
            let private = Permissions::from_mode(0o600);
            let output = AtomicFile::open(&file, private).with_context(failed)?;
            let counts =
                store::export(project, &mut BufWriter::new(&output.file), progress).await?;
            output.finish().with_context(failed)?;
            ("Exported", counts, true)
        }
        Command::Import { file, replace } => {
            let mut input = open(&file)?;
            ("Imported", store::import(project, &mut input, replace, progress).await?, true)
        }
    };
    let (keys, items) = (HumanCount(counts.keys), HumanCount(counts.items));
    ui::done(verb, format_args!("keys: {keys}, items: {items}"));
    if json && is_stdout_free { ui::print_json(&counts) } else { Ok(()) }
}

fn open(file: &Path) -> anyhow::Result<Box<dyn BufRead + Send>> {
    if file == Path::new("-") {
        ensure!(!io::stdin().is_terminal(), Usage("name the export's file, or pipe it in".into()));
        return Ok(Box::new(BufReader::new(io::stdin())));
    }
    let opened = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(Box::new(BufReader::new(opened)))
}
