//! `lf schema`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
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
    name: Option<Schema>,
    /// Write NAME.json in this folder, and print nothing
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
    /// Changes nothing: a schema is JSON anyway
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
enum Schema {
    File(Description),
    OpenApi,
}

impl Schema {
    fn name(self) -> &'static str {
        match self {
            Self::File(file) => file.name(),
            Self::OpenApi => "openapi",
        }
    }

    fn json(self) -> anyhow::Result<Value> {
        match self {
            Self::File(file) => file.json(),
            Self::OpenApi => Ok(server::description()),
        }
    }
}

pub fn run(Args { name, write: folder, .. }: &Args) -> anyhow::Result<()> {
    match (*name, folder) {
        (Some(schema), Some(folder)) => write(folder, &[schema]),
        (None, Some(folder)) => write_all(folder),
        (Some(schema), None) => ui::print_json(&schema.json()?),
        (None, None) => {
            let entry = |file: &Description| Ok((format!("{}.yaml", file.name()), file.json()?));
            let all: anyhow::Result<Map<_, _>> = Description::FILES.iter().map(entry).collect();
            ui::print_json(&all?)
        }
    }
}

/// Writes the schema of every YAML file.
pub fn write_all(folder: &Path) -> anyhow::Result<()> {
    write(folder, &Description::FILES.map(Schema::File))
}

fn write(folder: &Path, schemas: &[Schema]) -> anyhow::Result<()> {
    for schema in schemas {
        let path = folder.join(format!("{}.json", schema.name()));
        let text = format!("{:#}\n", schema.json()?);
        (fs::create_dir_all(folder).and_then(|()| fs::write(&path, text)))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let folder = folder.strip_prefix(".").unwrap_or(folder).display();
    ui::done("Wrote", format_args!("{} in {folder}", ui::count(schemas.len(), "schema")));
    Ok(())
}

/// The line that points an editor at a schema, for a file that is `depth` folders into its project.
pub fn modeline(file: Description, depth: usize) -> String {
    let root = "../".repeat(depth);
    format!("# yaml-language-server: $schema={root}{FOLDER}/{}.json\n", file.name())
}

fn parse_name(text: &str) -> anyhow::Result<Schema> {
    let all = [&Description::FILES.map(Schema::File)[..], &[Schema::OpenApi]].concat();
    let name = text.strip_suffix(".yaml").unwrap_or(text);
    let names = Vec::from_iter(all.iter().map(|schema| schema.name()));
    all.into_iter().find(|schema| schema.name() == name).with_context(|| hint(name, &names))
}
