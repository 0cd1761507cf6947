//! A project cut down to one module and what it leans on, with its state in a temporary folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use lf_base::Secret;
use lf_config::{Bundle, Bundled, KeySource, ModuleSpec, Program, Project, SlotBackend, Source};
use lf_discovery::Location;
use lf_protocol::Slot;
use tempfile::TempDir;

/// The slots that hold state. A module in one of them may be a database that others use.
const STATEFUL: [Slot; 3] = [Slot::Store, Slot::Limiter, Slot::Files];
/// The slots that a module reaches through a door.
const SERVICES: [Slot; 3] = [Slot::Models, Slot::Ocr, Slot::Browser];

/// Dropping it removes the state.
pub struct TempProject {
    /// For a host to open. Its modules are those that must run beside `subject`.
    pub project: Project,
    pub(super) subject: ModuleSpec,
    /// The state folder that is being spared.
    pub(super) real_state: PathBuf,
    _folder: TempDir,
}

impl TempProject {
    pub fn of(project: Project, subject: &ModuleSpec) -> anyhow::Result<Self> {
        Ok(Self::within(folder()?, project, subject))
    }

    /// The module that runs `bundled` in `project`, if one does.
    pub fn runs<'a>(project: &'a Project, bundled: &Bundled) -> Option<&'a Arc<ModuleSpec>> {
        project.modules.iter().find(|spec| {
            matches!(&spec.source, Source::Local(it) if matches!(it.program, Program::Bundled(program) if program == bundled))
        })
    }

    /// A bundled module in a project of its own. A database's settings are those that it has in
    /// `real`, else in the environment.
    pub fn bundled(
        bundle: Bundle,
        bundled: &Bundled,
        real: Option<&Project>,
    ) -> anyhow::Result<Self> {
        let folder = folder()?;
        let root = folder.path().canonicalize()?.join("project");
        let location = Location { file: root.join("lf.yaml"), state_dir: root.join(".lf"), root };
        write_project(bundled, &location).context("cannot write a temporary project")?;
        let project = Project::load(&location, bundle)?;
        let mut subject =
            ModuleSpec::clone(Self::runs(&project, bundled).context("the module was not read")?);
        let settings = real.into_iter().chain([&project]).flat_map(|it| it.core.values()).find_map(
            |backend| match backend {
                SlotBackend::Bundled { module, settings }
                    if *module == bundled && settings.contains_key("url") =>
                {
                    Some(settings.clone())
                }
                _ => None,
            },
        );
        subject.install.extend(settings.unwrap_or_default());
        Ok(Self::within(folder, project, &subject))
    }

    fn within(folder: TempDir, mut project: Project, subject: &ModuleSpec) -> Self {
        let state = folder.path().join("state");
        let real_state = std::mem::replace(&mut project.location.state_dir, state.clone());
        let is_kept = |slot: &Slot, backend: &SlotBackend| {
            SERVICES.contains(slot) && backend.installed() != Some(&subject.name)
        };
        let dropped = project.core.iter().filter(|(slot, backend)| !is_kept(slot, backend));
        let dropped: Vec<_> =
            dropped.filter_map(|(_, it)| it.installed().map(String::from)).collect();
        project.core.retain(|slot, backend| is_kept(slot, backend));

        let relocate = |spec: &ModuleSpec| {
            let mut spec = spec.clone();
            spec.after.retain(|name| !dropped.contains(name) && *name != subject.name);
            if let Source::Local(process) = &mut spec.source {
                process.state_dir = state.join("externals").join(&spec.name);
            }
            spec
        };
        let mut subject = relocate(subject);
        if let Source::Local(process) = &mut subject.source {
            // A running host's copy may hold that port.
            process.env.remove("PORT");
            process.pass_env.retain(|name| name != "PORT");
        }
        let services = project.core.values().filter_map(SlotBackend::installed).map(String::from);
        let mut needed: BTreeSet<_> = services.chain(subject.after.clone()).collect();
        let mut modules: Vec<_> = project.modules.iter().map(|it| Arc::new(relocate(it))).collect();
        // Dependencies come first, so one pass from the end finds them all.
        for spec in modules.iter().rev() {
            if needed.contains(&spec.name) {
                needed.extend(spec.after.clone());
            }
        }
        modules.retain(|spec| needed.contains(&spec.name));

        for slot in STATEFUL {
            let module = project.bundle.default_for(slot);
            let backend =
                module.map(|module| SlotBackend::Bundled { module, settings: Default::default() });
            project.core.extend(backend.map(|backend| (slot, backend)));
        }
        let (key, listens) = (KeySource::Variable(Secret::random()), Default::default());
        let project = Project { modules, key, listens, tls: None, ..project };
        Self { project, subject, real_state, _folder: folder }
    }
}

fn folder() -> anyhow::Result<TempDir> {
    TempDir::with_prefix("lf-conformance-").context("cannot make a temporary folder; check TMPDIR")
}

fn write_project(bundled: &Bundled, Location { file, root, .. }: &Location) -> std::io::Result<()> {
    let (package, module) = (bundled.name, root.join(Path::new("externals/module")));
    fs::create_dir_all(&module)?;
    // As a slot's filler it takes the install that the environment gives its own name.
    let core = bundled.slot().map(|slot| format!("core:\n  {slot}: \"{package}\"\n"));
    fs::write(file, core.unwrap_or_default())?;
    if bundled.process_name().is_some() {
        return Ok(());
    }
    let name = package.trim_start_matches("@lf/").replace('-', "_");
    let kind = bundled.slot().map_or("", |_| "kind: core\n");
    fs::write(
        module.join("lf-external.yaml"),
        format!("name: {name}\nmodule: \"{package}\"\n{kind}"),
    )
}
