//! `lf file`

use std::fs::{File, Permissions};
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use lf_base::size;
use lf_client::Client;
use lf_features::records;
use lf_protocol::methods::FileRef;

use super::atomic_file::AtomicFile;
use super::exit::Usage;
use super::project::{Need, ProjectArg};
use super::{json_arg, ui};

/// Store a file, or read the one behind a ref
///
/// Works with no host running.
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  lf file put deck.pdf | lf file get - -o copy.pdf")]
pub enum Operation {
    /// Store a file, and print its ref as JSON
    #[command(after_help = "Example:\n  lf file put deck.pdf > deck.json")]
    Put(Put),
    /// Write out the bytes behind a ref, stored or a module's
    #[command(after_help = "Example:\n  lf file get - -o deck.pdf < deck.json")]
    Get(Get),
}

#[derive(clap::Args)]
pub struct Put {
    /// The file, or `-` for stdin
    path: PathBuf,
    /// Its name in the ref [default: the file's own, or `stdin`]
    #[arg(long)]
    name: Option<String>,
    /// Its media type [default: by the name's extension]
    #[arg(long = "type", value_name = "TYPE")]
    content_type: Option<String>,
}

#[derive(clap::Args)]
pub struct Get {
    /// The ref as JSON, or `-` to read it from stdin
    r#ref: String,
    /// Write to this file, which is replaced only once all has arrived [default: stdout]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// The module that gave a ref with only a `url`
    #[arg(long)]
    module: Option<String>,
    /// Ask the file's module as this connection
    #[arg(long, value_name = "ENTRY")]
    using: Option<String>,
}

pub async fn run(project: &ProjectArg, operation: Operation) -> anyhow::Result<()> {
    match operation {
        Operation::Put(args) => put(project, args).await,
        Operation::Get(args) => get(project, args).await,
    }
}

async fn put(project: &ProjectArg, Put { path, name, content_type }: Put) -> anyhow::Result<()> {
    let limit = project.load()?.max_body_size as u64;
    let path = Some(path).filter(|path| path != Path::new("-"));
    let shown = path.as_ref().map_or("stdin".into(), |path| path.to_string_lossy());
    let bytes = read(path.as_deref(), limit + 1).with_context(|| format!("cannot read {shown}"))?;
    if bytes.len() as u64 > limit {
        bail!("{shown} is larger than {}; raise `maxBodySize` in lf.yaml", size::display(limit));
    }
    let name = name.as_deref().unwrap_or(&shown);
    let content_type = content_type
        .unwrap_or_else(|| mime_guess::from_path(name).first_or_octet_stream().to_string());
    let work = async |client: &Client| client.upload(name, &content_type, bytes).await;
    ui::print_json(&project.with_host(Need::Files(None), work).await?)
}

fn read(path: Option<&Path>, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match path {
        Some(path) => File::open(path)?.take(limit).read_to_end(&mut bytes),
        None => io::stdin().take(limit).read_to_end(&mut bytes),
    }?;
    Ok(bytes)
}

async fn get(project: &ProjectArg, args: Get) -> anyhow::Result<()> {
    if args.output.is_none() && io::stdout().is_terminal() {
        bail!(Usage("a file's bytes could upset the terminal; add `-o PATH`, or a pipe".into()));
    }
    let file: FileRef = serde_path_to_error::deserialize(&*json_arg::read("the ref", &args.r#ref)?)
        .map_err(|error| Usage(format!("that is not a file ref: {error}")))?;
    let (module, using) = (args.module.as_deref(), args.using.as_deref());
    let need = Need::Files(records::owner_of(&file).or(module));
    let work = async |client: &Client| {
        let mut reader = client.open_as(&file, module, using).await?;
        let Some(path) = &args.output else {
            while let Some(chunk) = reader.chunk().await? {
                ui::print_bytes(&chunk)?;
            }
            return Ok(());
        };
        let failed = || format!("cannot write {}", path.display());
        let mode = path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let mut output = AtomicFile::open(path, mode).with_context(failed)?;
        while let Some(chunk) = reader.chunk().await? {
            output.file.write_all(&chunk).with_context(failed)?;
        }
        output.finish().with_context(failed)
    };
    project.with_host(need, work).await
}
