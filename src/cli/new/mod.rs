//! `lf new`

mod templates;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{bail, ensure};
use lf_config::{Description, Project};
use lf_discovery::Location;
use lf_protocol::check_module_name;

use self::templates::{Kind, Lang};
use super::kit::{File, vendored};
use super::project::ProjectArg;
use super::ui::{DIM, TYPE};
use super::{folder, init, schema, ui};
use crate::bundled::BUNDLE;

/// Write a small module that works and passes conformance, with tests
///
/// It goes in the project's folder of modules. Outside any project, the folder NAME becomes a new
/// project that holds it.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  lf new notes --lang ts\n  lf new greeter --lang rust --kind plugin"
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
    let write = |module: &Path, files: Vec<File>| {
        folder::fill(module, files)?;
        vendored::install(args.lang.kit(), module)
    };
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
            folder::create(module, |draft| write(draft, files.collect()))?;
            (Path::new(""), module.to_owned())
        }
        Err(problems) if project.config.is_some() => return Err(problems.into()),
        Err(_) => {
            let config = format!("listen: 127.0.0.1:{}\n", init::free_port()?);
            let module = Path::new("externals").join(name);
            folder::create(Path::new(name), |draft| {
                folder::fill(draft, [("lf.yaml".into(), config)])?;
                write(&draft.join(&module), files.collect())
            })?;
            ui::done("Created", format_args!("{name}/lf.yaml, as there is no project here"));
            steps.push(format!("cd {name}"));
            (Path::new(name), module)
        }
    };
    let folder = base.join(&module);
    editable.iter().for_each(|(path, _)| ui::done("Created", folder.join(path).display()));
    let lf = project.invocation();
    steps.extend(next_steps(&lf, &module, args));
    ui::say(format_args!("{DIM}Next, type{DIM:#}"));
    steps.iter().for_each(|step| ui::say(format_args!("  {TYPE}{}{TYPE:#}", ui::cell(step))));
    if args.lang == Lang::Ts && !node_runs_typescript() {
        ui::warn("no `node` that runs TypeScript is first on PATH; install Node 22.18 or later");
    }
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

fn node_runs_typescript() -> bool {
    let probe = ["--eval", "process.exitCode = process.features.typescript ? 0 : 1"];
    Command::new("node").args(probe).output().is_ok_and(|output| output.status.success())
}

fn next_steps(lf: &str, module: &Path, Args { name, lang, kind }: &Args) -> Vec<String> {
    let module = module.to_string_lossy();
    let in_module = |command| format!("(cd {} && {command})", shell_words::quote(&module));
    // The build is its own step, since no `startTimeout` suits both a first build and a hung
    // module. `--target-dir` is given because CARGO_TARGET_DIR would move the program elsewhere.
    let build = (*lang == Lang::Rust).then(|| in_module("cargo build --target-dir target"));
    let test = in_module(match lang {
        Lang::Rust => "cargo test --target-dir target",
        Lang::Node => "node --test",
        // Given no file, a Node that is too old would find no tests, and succeed.
        Lang::Ts => "node --test *.test.ts",
        Lang::Python => "python3 -m unittest",
    });
    let (call, scratch) = match kind {
        Kind::Adapter => (
            r#"createRecord '{"recordType": "Note", "fields": {"Title": "Hello"}}'"#,
            r#" --scratch-type Note --scratch-fields '{"Title": "Test"}'"#,
        ),
        Kind::Plugin => (r#"invokePlugin '{"name": "greet", "config": {"name": "world"}}'"#, ""),
    };
    let steps = [format!("{lf} call {name} {call}"), format!("{lf} conformance {name}{scratch}")];
    build.into_iter().chain(steps).chain([test]).collect()
}
