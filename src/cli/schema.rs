//! `lf schema`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use lf_base::suggest::hint;
use lf_config::Description;
use serde_json::Map;

use super::ui;

/// Where `lf init` puts them, within the project.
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
    #[arg(value_parser = named)]
    name: Option<Description>,
    /// Write NAME.json in this folder, and print nothing
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
    /// Changes nothing: a schema is JSON anyway
    #[arg(long)]
    json: bool,
}

pub fn run(Args { name, write: folder, .. }: &Args) -> anyhow::Result<()> {
    match (name, folder) {
        (_, Some(folder)) => {
            write(folder, name.as_ref().map_or(&Description::FILES, std::slice::from_ref))
        }
        (Some(name), None) => ui::print_json(&name.json()?),
        (None, None) => {
            let all =
                Description::FILES.iter().map(|it| Ok((format!("{}.yaml", it.name()), it.json()?)));
            ui::print_json(&all.collect::<anyhow::Result<Map<_, _>>>()?)
        }
    }
}

pub fn write(folder: &Path, descriptions: &[Description]) -> anyhow::Result<()> {
    for description in descriptions {
        let (path, text) =
            (folder.join(file_name(*description)), format!("{:#}\n", description.json()?));
        (fs::create_dir_all(folder).and_then(|()| fs::write(&path, text)))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let folder = folder.strip_prefix(".").unwrap_or(folder).display();
    ui::done("Wrote", format_args!("{} in {folder}", ui::count(descriptions.len(), "schema")));
    Ok(())
}

/// The line that points an editor at a schema, for a file that is `depth` folders into its project.
pub fn modeline(description: Description, depth: usize) -> String {
    format!(
        "# yaml-language-server: $schema={}{FOLDER}/{}\n",
        "../".repeat(depth),
        file_name(description)
    )
}

fn file_name(description: Description) -> String {
    format!("{}.json", description.name())
}

fn named(text: &str) -> Result<Description, String> {
    let all = [&Description::FILES[..], &[Description::OpenApi]].concat();
    let name = text.strip_suffix(".yaml").unwrap_or(text);
    let names = Vec::from_iter(all.iter().map(|it| it.name()));
    all.into_iter().find(|it| it.name() == name).ok_or_else(|| hint(name, &names))
}
