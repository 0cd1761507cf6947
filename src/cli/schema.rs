//! `lf schema`

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use lf_base::AtomicFile;
use lf_base::suggest::hint;
use lf_config::Description;
use serde_json::{Map, Value};

use super::ui;
use crate::server;

/// Where `lf init` puts the schemas, within the project.
pub const FOLDER: &str = ".schemas";

/// Print the JSON Schema of a YAML file, or the OpenAPI description of the HTTP routes
///
/// An editor that has the YAML language server takes a schema from a file's first line, such as
/// `# yaml-language-server: $schema=.schemas/lf.json`. `lf init` sets that up.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf schema lf-external
  lf schema --write .schemas      # again after an upgrade
  lf schema openapi > openapi.json")]
pub struct Args {
    /// lf, lf-external, secrets, connector, overlay or openapi [default: all but openapi, by file name]
    #[arg(value_parser = parse_name)]
    name: Option<String>,
    /// Write NAME.json in this folder, and print nothing
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
    /// Changes nothing: a schema is JSON anyway
    #[arg(long)]
    json: bool,
}

pub fn run(Args { name, write: folder, .. }: &Args) -> anyhow::Result<()> {
    match (name, folder) {
        (Some(name), Some(folder)) => write(folder, &[name]),
        (None, Some(folder)) => write_all(folder),
        (Some(name), None) => ui::print_json(&schema(name)?),
        (None, None) => {
            let entry = |file: &Description| Ok((format!("{}.yaml", file.name()), file.json()?));
            let all: anyhow::Result<Map<_, _>> = Description::FILES.iter().map(entry).collect();
            ui::print_json(&all?)
        }
    }
}

/// `name` has passed [`parse_name`], so if it is not a file's, it is `openapi`.
fn schema(name: &str) -> anyhow::Result<Value> {
    let file = Description::FILES.into_iter().find(|file| file.name() == name);
    file.map_or_else(|| Ok(server::description()), |file| file.json())
}

/// Writes the schema of every YAML file.
pub fn write_all(folder: &Path) -> anyhow::Result<()> {
    write(folder, &Description::FILES.map(|file| file.name()))
}

fn write(folder: &Path, names: &[&str]) -> anyhow::Result<()> {
    for name in names {
        write_file(&folder.join(format!("{name}.json")), &format!("{:#}\n", schema(name)?))?;
    }
    let folder = folder.strip_prefix(".").unwrap_or(folder).display();
    ui::done("Wrote", format_args!("{} in {folder}", ui::count(names.len(), "schema")));
    Ok(())
}

/// Writes a file, whole or not at all, and makes its folder if need be.
pub fn write_file(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut output = AtomicFile::open(path, Permissions::from_mode(0o666))?;
        output.file.write_all(text.as_bytes())?;
        output.finish()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// The line that points an editor at a schema, for a file that is `depth` folders into its project.
pub fn modeline(file: Description, depth: usize) -> String {
    let root = "../".repeat(depth);
    format!("# yaml-language-server: $schema={root}{FOLDER}/{}.json\n", file.name())
}

fn parse_name(text: &str) -> anyhow::Result<String> {
    let names = [&Description::FILES.map(|file| file.name())[..], &["openapi"]].concat();
    let name = text.strip_suffix(".yaml").unwrap_or(text);
    names.contains(&name).then(|| name.into()).with_context(|| hint(name, &names))
}
