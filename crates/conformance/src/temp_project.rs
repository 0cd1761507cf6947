//! A project reduced to one module and its dependencies, with its state in a temporary folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};
use lf_base::Secret;
use lf_config::{
    Bundle, Bundled, KeySource, ModuleSpec, Process, Program, Project, SlotBackend, Source,
};
use lf_discovery::Location;
use lf_protocol::Slot;
use tempfile::TempDir;

/// The slots that hold state. A module in one of them may be a database that others use.
const STATEFUL: [Slot; 3] = [Slot::Store, Slot::Limiter, Slot::Files];
/// The slots that a module reaches through a door.
const SERVICES: [Slot; 3] = [Slot::Models, Slot::Ocr, Slot::Browser];

/// Dropping a `TempProject` removes its state.
pub struct TempProject {
    /// The project for a host to open. Its modules and processes are those that `subject` needs.
    pub project: Project,
    pub(crate) subject: ModuleSpec,
    /// The project as it was read.
    pub(crate) real: Project,
    _folder: TempDir,
}

impl TempProject {
    pub fn of(project: Project, subject: &ModuleSpec) -> Result<Self> {
        Ok(Self::within(folder()?, project, subject))
    }

    /// The module that runs `bundled` in `project`, if one does.
    pub fn runs<'a>(project: &'a Project, bundled: &Bundled) -> Option<&'a Arc<ModuleSpec>> {
        project.modules.iter().find(|spec| match &spec.source {
            Source::Local(Process { program: Program::Bundled(module), .. }) => *module == bundled,
            _ => false,
        })
    }

    /// A bundled module in a project of its own. A database module takes its settings from `real`,
    /// or else from the environment.
    pub fn bundled(bundle: Bundle, bundled: &Bundled, real: Option<&Project>) -> Result<Self> {
        let folder = folder()?;
        let root = folder.path().canonicalize()?.join("project");
        let location = Location { file: root.join("lf.yaml"), state_dir: root.join(".lf"), root };
        write_project(bundled, &location).context("cannot write a temporary project")?;
        let project = Project::load(&location, bundle)?;
        let spec = Self::runs(&project, bundled).context("the module was not read")?;
        let mut subject = ModuleSpec::clone(spec);
        let settings_in = |source: &Project| database_settings(source, bundled);
        let settings = real.and_then(settings_in).or_else(|| settings_in(&project));
        subject.install.extend(settings.unwrap_or_default());
        Ok(Self::within(folder, project, &subject))
    }

    fn within(folder: TempDir, mut project: Project, subject: &ModuleSpec) -> Self {
        let (real, state) = (project.clone(), folder.path().join("state"));
        project.location.state_dir = state.clone();
        let mut dropped = vec![subject.name.clone()];
        project.core.retain(|slot, backend| {
            let is_kept = SERVICES.contains(slot) && backend.installed() != Some(&subject.name);
            dropped.extend(backend.installed().filter(|_| !is_kept).map(String::from));
            is_kept
        });

        let relocate = |spec: &ModuleSpec| {
            let mut spec = spec.clone();
            spec.after.retain(|name| !dropped.contains(name));
            if let Source::Local(process) = &mut spec.source {
                process.state_dir = state.join("externals").join(&spec.name);
            }
            spec
        };
        let mut subject = relocate(subject);
        if let Source::Local(process) = &mut subject.source {
            // An instance under a running host may hold that port.
            process.env.remove("PORT");
            process.pass_env.remove("PORT");
        }
        let services = project.core.values().filter_map(SlotBackend::installed).map(String::from);
        let mut pending: Vec<_> = services.chain(subject.after.clone()).collect();
        let mut modules: Vec<_> =
            project.modules.iter().map(|spec| Arc::new(relocate(spec))).collect();
        let mut needed = BTreeSet::new();
        while let Some(name) = pending.pop() {
            let module = modules.iter().find(|spec| spec.name == name).map(|spec| &spec.after);
            let process = project.processes.iter().find(|spec| spec.name == name);
            if !dropped.contains(&name) && needed.insert(name) {
                pending.extend(
                    module.or(process.map(|spec| &spec.after)).into_iter().flatten().cloned(),
                );
            }
        }
        modules.retain(|spec| needed.contains(&spec.name));
        project.processes.retain(|spec| needed.contains(&spec.name));
        project.core_after.clear();

        for slot in STATEFUL {
            let Some(module) = project.bundle.default_for(slot, None) else { continue };
            project.core.insert(slot, SlotBackend::Bundled { module, settings: BTreeMap::new() });
        }
        let key = KeySource::Variable(Secret::random());
        let project = Project { modules, key, listens: BTreeMap::new(), tls: None, ..project };
        Self { project, subject, real, _folder: folder }
    }
}

fn database_settings(project: &Project, bundled: &Bundled) -> Option<BTreeMap<String, Secret>> {
    project.core.values().find_map(|backend| {
        let SlotBackend::Bundled { module, settings } = backend else { return None };
        (*module == bundled && settings.contains_key("url")).then(|| settings.clone())
    })
}

fn folder() -> Result<TempDir> {
    TempDir::with_prefix("lf-conformance-").context("cannot make a temporary folder; check TMPDIR")
}

fn write_project(bundled: &Bundled, Location { file, root, .. }: &Location) -> std::io::Result<()> {
    let (package, module) = (bundled.name, root.join("externals/module"));
    fs::create_dir_all(&module)?;
    // Naming the module under `core:` gives it the install that the environment has for it.
    let core = bundled.slot().map(|slot| format!("core:\n  {slot}: \"{package}\"\n"));
    fs::write(file, core.unwrap_or_default())?;
    if bundled.process_name().is_some() {
        return Ok(());
    }
    let name = package.trim_start_matches("@lf/").replace('-', "_");
    let kind = bundled.slot().map_or("", |_| "kind: core\n");
    let yaml = format!("name: {name}\nmodule: \"{package}\"\n{kind}");
    fs::write(module.join("lf-external.yaml"), yaml)
}
