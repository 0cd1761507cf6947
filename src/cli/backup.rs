//! `lf backup` and `lf restore`

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, BufWriter, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanCount, ProgressBar};
use lf_base::{AtomicFile, Secret};
use lf_call::recording::make_private;
use lf_config::Project;
use lf_features::backup::{AsOwner, Options, Restore, Snapshot, Summary};

use super::exit::Usage;
use super::fields::is_interactive;
use super::project::ProjectArg;
use super::ui;
use crate::bundled::BUNDLE;
use crate::host::Processes;

const PASSPHRASE_VARIABLE: &str = "LF_BACKUP_PASSPHRASE";
const WRITE_BUFFER_SIZE: usize = 1 << 16;

/// Write the whole project to one file, whether or not hosts are running
///
/// A backup is a tar file of the project's files, the store, stored files and modules' own files.
/// With a passphrase it also holds the encryption key and the secrets, and is encrypted in the age
/// format. A terminal is asked for the passphrase, unless LF_BACKUP_PASSPHRASE or a file gives it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf backup ~/shop.tar.age
  lf backup --no-secrets --exclude '**/node_modules' - | gzip > ~/shop.tar.gz")]
pub struct BackupArgs {
    /// The file, which is replaced only once the backup is whole, or `-` for stdout
    file: PathBuf,
    #[command(flatten)]
    passphrase: PassphraseArg,
    /// Use no passphrase, and so leave out the key and the secrets
    #[arg(long, conflicts_with = "passphrase_file")]
    no_secrets: bool,
    /// Leave out the paths below the project's folder that match this glob
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Print `{files, keys, items, secrets, warnings}` as JSON, unless the backup goes to stdout
    #[arg(long)]
    json: bool,
}

/// Make a project of a backup, all or nothing. No host may be running
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lf restore ~/shop.tar.age shop && cd shop && lf up")]
pub struct RestoreArgs {
    /// The backup, or `-` for stdin
    file: PathBuf,
    /// The project's folder, which is made if need be [default: the working folder]
    dir: Option<PathBuf>,
    #[command(flatten)]
    passphrase: PassphraseArg,
    /// Replace files that differ from the backup's, and all that the store holds
    #[arg(long)]
    replace: bool,
    /// Print `{files, keys, items, secrets, warnings}` as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct PassphraseArg {
    /// Take the passphrase from this file's first line
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

impl PassphraseArg {
    fn given(&self) -> Result<Option<Secret>> {
        let (text, place) = match (&self.passphrase_file, std::env::var(PASSPHRASE_VARIABLE)) {
            (Some(file), _) => {
                let place = file.display().to_string();
                let text =
                    fs::read_to_string(file).with_context(|| format!("cannot read {place}"))?;
                (text.trim_start_matches('\u{feff}').lines().next().unwrap_or("").into(), place)
            }
            (None, Err(std::env::VarError::NotPresent)) => return Ok(None),
            (None, text) => (text.unwrap_or_default(), PASSPHRASE_VARIABLE.into()),
        };
        ensure!(
            !text.is_empty(),
            Usage(format!("there is no passphrase in {place}; put one there"))
        );
        Ok(Some(Secret::new(text)))
    }

    fn for_backup(&self) -> Result<Option<Secret>> {
        let given = self.given()?;
        if given.is_some() || !is_interactive() {
            return Ok(given);
        }
        let typed = ask("Passphrase (Enter leaves out the key and the secrets): ")?;
        if typed.expose().is_empty() {
            return Ok(None);
        }
        ensure!(typed == ask("The same again: ")?, Usage("the passphrases differ".into()));
        Ok(Some(typed))
    }

    fn for_restore(&self) -> Result<Secret> {
        if let Some(given) = self.given()? {
            return Ok(given);
        }
        let missing =
            format!("it has a passphrase; set {PASSPHRASE_VARIABLE}, or add --passphrase-file");
        // The backup itself may be on stdin.
        ensure!(io::stderr().is_terminal(), Usage(missing));
        ask("Passphrase: ")
    }
}

fn ask(prompt: &str) -> Result<Secret> {
    rpassword::prompt_password(prompt).map(Secret::new).context("no passphrase was typed")
}

pub async fn back_up(project: &ProjectArg, args: &BackupArgs) -> Result<()> {
    let (project, is_stream) = (project.load()?, args.file == Path::new("-"));
    let refusal = "a backup is no sight for a terminal; name a file, or add a pipe";
    ensure!(!(is_stream && io::stdout().is_terminal()), Usage(refusal.into()));
    let passphrase = if args.no_secrets { None } else { args.passphrase.for_backup()? };
    let summary = if is_stream {
        let stdout = io::stdout().as_fd().try_clone_to_owned()?.into();
        make_private(&stdout);
        write(&project, args, passphrase.as_ref(), &stdout).await?
    } else {
        let failed = || format!("cannot write {}", args.file.display());
        let private = Permissions::from_mode(0o600);
        let output = AtomicFile::open(&args.file, private).with_context(failed)?;
        let summary = write(&project, args, passphrase.as_ref(), &output.file).await?;
        output.finish().with_context(failed)?;
        summary
    };
    report("Backed up", &summary, args.json && !is_stream)
}

async fn write(
    project: &Project,
    args: &BackupArgs,
    passphrase: Option<&Secret>,
    file: &File,
) -> Result<Summary> {
    let (bar, written) = (progress()?, file.metadata()?);
    let output = Some(&*args.file).filter(|path| *path != Path::new("-"));
    let options = Options { passphrase, excluded: &args.exclude, output, written: &written };
    let snapshot = {
        let _owner = AsOwner::of(&project.location.state_dir)?;
        Processes::beside_core(project, Snapshot::take(project, options)).await?
    };
    snapshot.write(&mut BufWriter::with_capacity(WRITE_BUFFER_SIZE, bar.wrap_write(file)))
}

impl RestoreArgs {
    /// The folder to restore into. `--config` may name a project that does not exist yet.
    pub fn folder<'a>(&'a self, project: &'a ProjectArg) -> &'a Path {
        let configured = project.config.as_deref().and_then(|path| match path.extension() {
            Some(_) if !path.is_dir() => path.parent(),
            _ => Some(path),
        });
        let named = self.dir.as_deref().or(configured);
        named.filter(|path| !path.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

pub async fn restore(project: &ProjectArg, args: &RestoreArgs) -> Result<()> {
    let file = if args.file == Path::new("-") {
        ensure!(!is_interactive(), Usage("name the backup's file, or pipe it in".into()));
        io::stdin().as_fd().try_clone_to_owned()?.into()
    } else {
        File::open(&args.file).with_context(|| format!("cannot read {}", args.file.display()))?
    };
    let filled = fill(args.folder(project), args, file).await;
    let mut summary = filled.context("nothing was restored")?.finish()?;
    if !summary.secrets {
        let warning = "the backup had no passphrase, so it holds no key, secrets file or .env";
        summary.warnings.insert(0, warning.into());
    }
    report("Restored", &summary, args.json)
}

async fn fill(folder: &Path, args: &RestoreArgs, file: File) -> Result<Restore> {
    let bar = progress()?;
    let passphrase = || bar.suspend(|| args.passphrase.for_restore());
    let mut input = BufReader::new(bar.wrap_read(file));
    let mut restore = Restore::unpack(&mut input, passphrase, folder, args.replace)?;
    let project = restore.place(BUNDLE).await?;
    // This is dropped before `restore`, which needs root to undo its work.
    let _owner = AsOwner::of(&project.location.state_dir)?;
    Processes::beside_core(&project, restore.import(&project)).await?;
    Ok(restore)
}

fn progress() -> Result<ProgressBar> {
    let bar = ui::spinner("{spinner} {bytes}, {elapsed}")?;
    bar.enable_steady_tick(Duration::from_millis(200));
    Ok(bar)
}

fn report(verb: &str, summary: &Summary, json: bool) -> Result<()> {
    summary.warnings.iter().for_each(ui::warn);
    let Summary { files, store, secrets, .. } = summary;
    let [files, keys, items] = [*files, store.keys, store.items].map(HumanCount);
    let secrets = if *secrets { "with" } else { "without" };
    ui::done(verb, format_args!("files: {files}, keys: {keys}, items: {items}; {secrets} secrets"));
    if json { ui::print_json(summary) } else { Ok(()) }
}
