//! `lf file`

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use lf_api::files::MAX_LISTED;
use lf_base::AtomicFile;
use lf_call::files::owner_of;
use lf_client::Client;
use lf_protocol::methods::FileRef;
use lf_protocol::slots::ListedFile;

use super::exit::Usage;
use super::project::{Need, ProjectArg};
use super::{json_arg, ui};

/// Store, read, list and delete files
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
    /// List the stored files, oldest first
    #[command(after_help = "Example:\n  lf file list --json | jq '.[].ref.name'")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a stored file for good
    #[command(after_help = "Example:\n  lf file delete - < deck.json")]
    Delete {
        /// The file's URI, its ref as JSON, or `-` to read the ref from stdin
        file: String,
    },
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
        Operation::List { json } => list(project, json).await,
        Operation::Delete { file } => delete(project, &file).await,
    }
}

async fn put(project: &ProjectArg, Put { path, name, content_type }: Put) -> anyhow::Result<()> {
    let path = Some(path).filter(|path| path != Path::new("-"));
    let shown = path.as_ref().map_or("stdin".into(), |path| path.to_string_lossy());
    let unreadable = || format!("cannot read {shown}");
    let (mut input, mut length) = open(path.as_deref()).with_context(unreadable)?;
    // This command would hold the state folder while it waits for its input, which another `lf`
    // command in the same pipeline may be unable to produce until it has had that folder.
    if length.is_none() && project.client().is_err() {
        let project = project.load()?;
        let mut copy =
            tempfile::tempfile_in(&project.location.root).or_else(|_| tempfile::tempfile())?;
        let copied = io::copy(&mut input.take(project.max_file_size + 1), &mut copy);
        length = Some(copied.with_context(|| format!("cannot copy {shown} to a temporary file"))?);
        copy.rewind()?;
        input = copy;
    }
    let name = name.as_deref().unwrap_or(&shown);
    let content_type = content_type
        .unwrap_or_else(|| mime_guess::from_path(name).first_or_octet_stream().to_string());
    let work = async |client: &Client| client.upload_from(name, &content_type, length, input).await;
    ui::print_json(&project.with_host(Need::Files(None), work).await?)
}

/// Opens a file or stdin, and returns how many bytes are left in it if that is known.
fn open(path: Option<&Path>) -> io::Result<(File, Option<u64>)> {
    let mut file = match path {
        Some(path) => File::open(path)?,
        None => io::stdin().as_fd().try_clone_to_owned()?.into(),
    };
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    // A file in /proc has the length 0, whatever it holds.
    let position = file.stream_position().ok().filter(|_| metadata.is_file() && metadata.len() > 0);
    Ok((file, position.map(|position| metadata.len().saturating_sub(position))))
}

async fn list(project: &ProjectArg, json: bool) -> anyhow::Result<()> {
    let work = async |client: &Client| {
        let mut all = client.files(None, MAX_LISTED).await?;
        while let Some(after) = all.next {
            let page = client.files(Some(&after), MAX_LISTED).await?;
            all.files.extend(page.files);
            all.next = page.next;
        }
        anyhow::Ok(all.files)
    };
    let mut files = project.with_host(Need::Files(None), work).await?;
    files.sort_by_key(|file| file.stored_at);
    if json {
        return ui::print_json(&files);
    }
    let rows = files.into_iter().map(|ListedFile { r#ref: file, stored_at }| {
        let uri = file.source.get("objectUri").and_then(|uri| uri.as_str()).unwrap_or_default();
        let size = file.size.map(|size| size.to_string()).unwrap_or_default();
        [file.name.unwrap_or_default(), size, format!("{stored_at:.0}"), uri.into()]
    });
    match ui::table_if_any(["NAME", "BYTES", "STORED", "URI"], rows) {
        Some(table) => ui::print(table)?,
        None => ui::say("No files are stored; add one with `lf file put`"),
    }
    Ok(())
}

async fn delete(project: &ProjectArg, argument: &str) -> anyhow::Result<()> {
    let file = if argument == "-" || argument.trim_start().starts_with('{') {
        read_ref(argument)?
    } else {
        let source = [("store", "document"), ("objectUri", argument)];
        let source = source.into_iter().map(|(key, text)| (key.into(), text.into())).collect();
        FileRef { source, ..FileRef::default() }
    };
    project
        .with_host(Need::Files(None), async |client: &Client| client.delete_file(&file).await)
        .await?;
    ui::done("Deleted", file.name.as_deref().unwrap_or("the file"));
    Ok(())
}

fn read_ref(argument: &str) -> anyhow::Result<FileRef> {
    let file = serde_path_to_error::deserialize(&*json_arg::read("the ref", argument)?);
    Ok(file.map_err(|error| Usage(format!("that is not a file ref: {error}")))?)
}

async fn get(project: &ProjectArg, args: Get) -> anyhow::Result<()> {
    if args.output.is_none() && io::stdout().is_terminal() {
        bail!(Usage("a file's bytes could upset the terminal; add `-o PATH`, or a pipe".into()));
    }
    let file = read_ref(&args.r#ref)?;
    let (module, using) = (args.module.as_deref(), args.using.as_deref());
    let need = Need::Files(owner_of(&file).or(module));
    let work = async |client: &Client| {
        let mut reader = client.open_as(&file, module, using).await?;
        let Some(path) = &args.output else {
            while let Some(chunk) = reader.chunk().await? {
                ui::print_bytes(&chunk)?;
            }
            return Ok(());
        };
        let failed = || format!("cannot write {}", path.display());
        let mut output = AtomicFile::replacing(path).with_context(failed)?;
        while let Some(chunk) = reader.chunk().await? {
            output.file.write_all(&chunk).with_context(failed)?;
        }
        output.finish().with_context(failed)
    };
    project.with_host(need, work).await
}
