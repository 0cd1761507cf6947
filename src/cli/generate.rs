//! `lf generate`

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::ValueEnum;
use futures_util::future::join_all;
use lf_api::catalog::Catalog;
use lf_base::suggest::hint;
use lf_client::Client;
use lf_config::Project;

use super::catalog::callable_modules;
use super::exit::Usage;
use super::project::{Need, ProjectArg};
use super::{schema, ui};

/// Write types for the Node or Python client, from the modules' catalogs
///
/// With them, tsc or mypy finds a misspelt module, record type, field, plugin, action or listen, and
/// a wrong or missing argument. Works with no host running.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf generate --lang ts --out src/lf-types.ts
  lf generate --lang python --check")]
pub struct Args {
    /// The modules to write types for [default: every adapter and plugin module]
    #[arg(value_name = "MODULE")]
    modules: Vec<String>,
    /// The application's language
    #[arg(long)]
    lang: Language,
    /// The file to write, or - for stdout [default: lf-types.ts or lf_types.py, beside lf.yaml]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write nothing, and fail if the file is out of date
    #[arg(long)]
    check: bool,
    /// Ask a module as this connection. MODULE= may be left out if only one module is named
    #[arg(long, value_name = "MODULE=ENTRY")]
    using: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    #[value(alias = "typescript")]
    Ts,
    #[value(alias = "py")]
    Python,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let (print, default_name): (fn(&_) -> String, _) = match args.lang {
        Language::Ts => (lf_generate::typescript, "lf-types.ts"),
        Language::Python => (lf_generate::python, "lf_types.py"),
    };
    let loaded = project.load()?;
    let path = args.out.clone().unwrap_or_else(|| loaded.location.root.join(default_name));
    let is_stdout = path == Path::new("-");
    if is_stdout && args.check {
        bail!(Usage("--check compares a file; name it with --out".into()));
    }
    let connections = args.connections(&loaded)?;
    let need = if args.modules.is_empty() { Need::Callable } else { Need::Modules(&args.modules) };
    let ask = async |client: &Client| catalogs(client, &args.modules, &connections).await;
    let catalogs = project.with_host(need, ask).await?;
    let listens = Vec::from_iter(loaded.listens.values().map(|listen| &**listen));
    let groups = Vec::from_iter(loaded.listen_groups.iter().map(String::as_str));
    let text = print(&lf_generate::model(&catalogs, &listens, &groups));
    if is_stdout {
        return ui::print_bytes(text.as_bytes());
    }

    let here = std::env::current_dir().unwrap_or_default();
    let shown = path.strip_prefix(here).unwrap_or(&path).display();
    match read_as_saved(&path).with_context(|| format!("cannot read {shown}"))? {
        Some(old) if old == text => ui::done("Checked", format_args!("{shown} is up to date")),
        Some(old) if !old.trim().is_empty() && !old.contains(lf_generate::MARKER) => {
            bail!("{shown} was not written by `lf generate`; name another file with --out")
        }
        old if args.check => {
            let state = if old.is_some() { "is out of date" } else { "does not exist" };
            bail!("{shown} {state}; run `{} {}`", project.invocation(), args.command_line())
        }
        _ => {
            schema::write_file(&path, &text)?;
            ui::done("Wrote", format_args!("{shown}, for {}", ui::count(catalogs.len(), "module")));
        }
    }
    Ok(())
}

impl Args {
    /// The module and the connection of each `--using`. Fails on any module that is unknown.
    fn connections(&self, project: &Project) -> Result<Vec<(&str, &str)>, Usage> {
        let require = |name: &str, known: &[&str]| match known.contains(&name) {
            true => Ok(()),
            false => Err(Usage(format!("no module `{}`; {}", ui::cell(name), hint(name, known)))),
        };
        let all = Vec::from_iter(project.modules.iter().map(|module| &*module.name));
        let named = Vec::from_iter(self.modules.iter().map(String::as_str));
        named.iter().try_for_each(|name| require(name, &all))?;
        let mut connections = Vec::new();
        for text in &self.using {
            let (module, entry) = match (text.split_once('='), &*named) {
                (Some(pair), _) => pair,
                (None, [only]) => (*only, &**text),
                _ => {
                    return Err(Usage(format!(
                        "say whose connection it is: --using MODULE={text}"
                    )));
                }
            };
            require(module, if named.is_empty() { &all } else { &named })?;
            connections.push((module, entry));
        }
        Ok(connections)
    }

    /// This command again, without `--check`.
    fn command_line(&self) -> String {
        let mut words = vec!["generate".to_owned(), "--lang".into()];
        words.extend(self.lang.to_possible_value().map(|value| value.get_name().into()));
        words.extend(self.out.iter().flat_map(|out| ["--out".into(), out.display().to_string()]));
        words.extend(self.using.iter().flat_map(|using| ["--using".into(), using.clone()]));
        shell_words::join(words.iter().chain(&self.modules))
    }
}

/// Fails if any module does, since types that lacked a module would break the application's build.
async fn catalogs(
    client: &Client,
    named: &[String],
    connections: &[(&str, &str)],
) -> anyhow::Result<Vec<Catalog>> {
    let names = if named.is_empty() { callable_modules(client).await? } else { named.to_vec() };
    let requests = names.iter().map(async |name| {
        let own = connections.iter().filter(|(module, _)| module == name);
        let module = own.fold(client.module(name), |module, (_, entry)| module.using(*entry));
        module.catalog().await.map_err(|error| anyhow!("no catalog of `{name}`: {error}"))
    });
    join_all(requests).await.into_iter().collect()
}

/// A file's text, without the line endings or the BOM that Git or an editor may have given it.
fn read_as_saved(path: &Path) -> std::io::Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => Ok(Some(text?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))),
    }
}
