//! `lf new`

mod templates;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use lf_config::{Description, Project};
use lf_discovery::Location;
use lf_protocol::check_module_name;

use self::templates::{File, Kind, Lang};
use super::project::ProjectArg;
use super::ui::{DIM, TYPE};
use super::{init, schema, ui};
use crate::bundled::BUNDLE;

/// Write a small module that works and passes conformance
///
/// It goes in the project's folder of modules. Outside any project, the folder NAME becomes a new
/// project that holds it.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  lf new notes --lang node\n  lf new greeter --lang rust --kind plugin"
)]
pub struct Args {
    /// Lower-case letters, digits and `_`, starting with a letter
    #[arg(value_parser = |name: &str| check_module_name(name).map(|()| name.to_owned()))]
    name: String,
    /// The language to write it in
    #[arg(long)]
    lang: Lang,
    /// What it is
    #[arg(long, default_value = "adapter")]
    kind: Kind,
}

pub fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let name = &args.name;
    let editable = templates::editable(name, args.lang, args.kind);
    let files = editable.iter().cloned().chain(templates::supporting(args.lang));
    let mut steps = Vec::new();
    // `module` is the module's folder, relative to `base`, where the next commands are typed.
    let (base, module) = match project.locate() {
        Ok(location) => {
            let module = externals(&location, name)?.join(name);
            // A project from `lf init` has schemas for editors.
            let depth = module.strip_prefix(&location.root).map(|path| path.iter().count()).ok();
            let depth = depth.filter(|_| location.root.join(schema::FOLDER).is_dir());
            let modeline = depth.map(|depth| schema::modeline(Description::Module, depth));
            let files = files.map(|(path, text)| match &modeline {
                Some(line) if path == "lf-external.yaml" => (path, format!("{line}{text}")),
                _ => (path, text),
            });
            let module = module.strip_prefix(std::env::current_dir()?).unwrap_or(&module);
            create(module, files)?;
            (Path::new(""), module.to_owned())
        }
        Err(problems) if project.config.is_some() => return Err(problems.into()),
        Err(_) => {
            let config = format!("listen: 127.0.0.1:{}\n", init::free_port()?);
            let files = files.map(|(path, text)| (format!("externals/{name}/{path}"), text));
            create(Path::new(name), files.chain([("lf.yaml".into(), config)]))?;
            ui::done("Created", format_args!("{name}/lf.yaml, as there is no project here"));
            steps.push(format!("cd {name}"));
            (Path::new(name), Path::new("externals").join(name))
        }
    };
    let folder = base.join(&module);
    editable.iter().for_each(|(path, _)| ui::done("Created", folder.join(path).display()));
    let lf = project.invocation();
    steps.extend(next_steps(&lf, &module, args));
    ui::say(format_args!("{DIM}Next, type{DIM:#}"));
    steps.iter().for_each(|step| ui::say(format_args!("  {TYPE}{}{TYPE:#}", ui::cell(step))));
    if project.client().is_ok() {
        ui::note(format_args!("a running host learns of it from `{lf} reload`"));
    }
    Ok(())
}

/// The project's folder of modules. Fails if a module already has this name.
fn externals(location: &Location, name: &str) -> anyhow::Result<PathBuf> {
    let (project, problems) = Project::inspect(location, BUNDLE);
    if let Some(taken) = project.modules.iter().find(|module| module.name == name) {
        let file = taken.file.display();
        bail!("`{name}` is taken by {file}, so nothing was written; choose another name");
    }
    // An lf.yaml with a problem may mean some other folder than the default.
    let is_unread = problems.iter().any(|problem| problem.file == location.file);
    ensure!(project.externals.is_some() || !is_unread, problems);
    Ok(project.externals.unwrap_or_else(|| location.root.join("externals")))
}

/// Makes `folder` whole or not at all, so that a host which is watching never sees a part of it.
fn create(folder: &Path, files: impl Iterator<Item = File>) -> anyhow::Result<()> {
    let (is_free, shown) = (folder.symlink_metadata().is_err(), folder.display());
    ensure!(is_free, "{shown} already exists, so nothing was written; choose another name");
    let write = || {
        let parent = Path::new(".").join(folder.with_file_name(""));
        fs::create_dir_all(&parent)?;
        let hidden = tempfile::tempdir_in(parent)?;
        let draft = hidden.path().join("draft");
        for (path, text) in files {
            let path = draft.join(path);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, text)?;
        }
        fs::rename(draft, folder)
    };
    write().with_context(|| format!("cannot write {shown}"))
}

fn next_steps(lf: &str, module: &Path, Args { name, lang, kind }: &Args) -> Vec<String> {
    // The build is its own step, since no `startTimeout` suits both a first build and a hung
    // module. `--target-dir` is given because CARGO_TARGET_DIR would move the program elsewhere.
    let build = (*lang == Lang::Rust).then(|| {
        let module = module.to_string_lossy();
        format!("(cd {} && cargo build --target-dir target)", shell_words::quote(&module))
    });
    let (call, scratch) = match kind {
        Kind::Adapter => (
            r#"createRecord '{"recordType": "Note", "fields": {"Title": "Hello"}}'"#,
            r#" --scratch-type Note --scratch-fields '{"Title": "Test"}'"#,
        ),
        Kind::Plugin => (r#"invokePlugin '{"name": "greet", "config": {"name": "world"}}'"#, ""),
    };
    let steps = [format!("{lf} call {name} {call}"), format!("{lf} conformance {name}{scratch}")];
    build.into_iter().chain(steps).collect()
}
