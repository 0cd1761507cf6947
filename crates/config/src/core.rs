//! `core:`, which says what fills each slot.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use lf_base::Secret;
use lf_protocol::{Kind, Slot};
use lf_yaml::{Problem, Report, Table, Value, quoted, short};

use crate::bundled::{Bundle, Bundled};
use crate::module::ModuleSpec;
use crate::module_file::ProjectContext;
use crate::order::{Graph, LocatedName};
use crate::source::{Process, Program, Source};

/// Each slot's key under `core:`.
const SLOTS: [(Slot, &str); 10] = [
    (Slot::Store, "store"),
    (Slot::Limiter, "limiter"),
    (Slot::Files, "files"),
    (Slot::LoopGuard, "loopGuard"),
    (Slot::Models, "models"),
    (Slot::Judge, "judge"),
    (Slot::Ocr, "ocr"),
    (Slot::Browser, "browser"),
    (Slot::Secrets, "secrets"),
    (Slot::Wake, "wake"),
];

pub type Core = BTreeMap<Slot, SlotBackend>;

/// What fills a slot.
#[derive(Clone, Debug, PartialEq)]
pub enum SlotBackend {
    /// A bundled module in the host's process, with the fields of its install.
    Bundled { module: &'static Bundled, settings: BTreeMap<String, Secret> },
    /// A supervised module, by name: the project's own, or a bundled one that runs as a process.
    Installed(String),
}

/// The slots' values, taken from `lf.yaml` before the modules that they name have been read.
#[derive(Default)]
pub(crate) struct SlotChoices<'a> {
    slots: [Option<Value<'a>>; SLOTS.len()],
    /// The processes that the slots need, such as the store's database.
    pub after: Vec<LocatedName>,
}

impl<'a> SlotChoices<'a> {
    pub fn take(project: &mut Table<'a>) -> Self {
        let choices = project.nested("core", |core| {
            let slots = SLOTS.map(|(_, key)| core.take(key));
            Some(Self { slots, after: LocatedName::read_list(core.take("after")) })
        });
        choices.unwrap_or_default()
    }

    /// Also adds the bundled modules that run as processes to `modules`, and orders the slots'
    /// modules first. Unless `is_complete`, an unknown name may belong to an unreadable module.
    pub fn resolve(
        self,
        modules: &mut Vec<Arc<ModuleSpec>>,
        graph: &Graph,
        is_complete: bool,
        context: &ProjectContext<'_>,
    ) -> Core {
        let (mut core, bundle) = (Core::new(), context.bundle);
        for ((slot, _), value) in SLOTS.into_iter().zip(self.slots) {
            let default = bundle.default_for(slot, bundled_store(&core, modules));
            let mut bundled = |name| from_bundle(slot, name, modules, graph, context);
            let backend = match value.as_ref().and_then(|value| Some((value, value.text()?))) {
                None => default.and_then(|module| bundled(module.name).ok()),
                Some((value, name)) if name.starts_with('@') => value.check(bundled(name)),
                Some((value, name)) => match modules.iter_mut().find(|spec| spec.name == name) {
                    Some(module) => value.check(installed(slot, Arc::make_mut(module))),
                    None if is_complete => value.check(Err(unknown(slot, name, bundle))),
                    None => None,
                },
            };
            core.extend(backend.map(|backend| (slot, backend)));
        }
        graph.check_core_after(&self.after, context.report);
        start_slot_modules_first(&core, modules, graph, context.report);
        core
    }
}

impl SlotBackend {
    pub fn installed(&self) -> Option<&str> {
        match self {
            Self::Bundled { .. } => None,
            Self::Installed(name) => Some(name),
        }
    }
}

/// The bundled module that is the store, in the host's process or in one of its own.
fn bundled_store(core: &Core, modules: &[Arc<ModuleSpec>]) -> Option<&'static Bundled> {
    match core.get(&Slot::Store)? {
        SlotBackend::Bundled { module, .. } => Some(module),
        SlotBackend::Installed(name) => {
            match modules.iter().find(|spec| spec.name == *name)?.source {
                Source::Local(Process { program: Program::Bundled(module), .. }) => Some(module),
                _ => None,
            }
        }
    }
}

fn unknown(slot: Slot, name: &str, bundle: Bundle) -> String {
    let suggest = |module: &Bundled| format!(", or a bundled one such as \"{}\"", module.name);
    let other = bundle.filling(slot).next().map(suggest).unwrap_or_default();
    format!("no module is named {}; name one of this project's{other}", quoted(name))
}

fn from_bundle(
    slot: Slot,
    name: &str,
    modules: &mut Vec<Arc<ModuleSpec>>,
    graph: &Graph,
    context: &ProjectContext<'_>,
) -> Result<SlotBackend> {
    let bundled = context.bundle.find(name)?;
    if bundled.slot() != Some(slot) {
        bail!("{name} does not fill the {slot} slot; name a module that does");
    }
    let Some(process) = bundled.process_name() else {
        let shared = || context.installs.of(bundled.shares_install_with?);
        let install = context.installs.of(name).or_else(shared);
        let settings = install.map(|install| install.fields.clone()).unwrap_or_default();
        return Ok(SlotBackend::Bundled { module: bundled, settings });
    };
    if let Some(other) = modules.iter().find(|module| module.name == process) {
        let file = short(&other.file);
        bail!("{name} runs as `{process}`, which is taken by {file}; rename that");
    }
    if graph.is_process(&process) {
        bail!("{name} runs as `{process}`, which is taken by a process; rename that");
    }
    modules.push(Arc::new(context.slot_module(&process, bundled)));
    Ok(SlotBackend::Installed(process))
}

fn installed(slot: Slot, module: &mut ModuleSpec) -> Result<SlotBackend> {
    let (name, file) = (&module.name, short(&module.file));
    if module.kind != Some(Kind::Core) {
        bail!("`{name}` is not a core module; write `kind: core` in {file}");
    }
    match *module.slot.get_or_insert(slot) {
        filled if filled == slot => Ok(SlotBackend::Installed(name.clone())),
        other => bail!("`{name}` fills the {other} slot, not the {slot} slot; see {file}"),
    }
}

/// The store starts first and then the `secrets` slot, since they may hold the other modules'
/// installs. The other slots follow. Nothing waits for the `wake` slot, whose failure loses nothing.
fn start_slot_modules_first(
    core: &Core,
    modules: &mut [Arc<ModuleSpec>],
    graph: &Graph,
    report: &Report,
) {
    let filling = |slot| core.get(&slot).and_then(SlotBackend::installed);
    let all: Vec<_> = core.values().filter_map(SlotBackend::installed).collect();
    let first: Vec<_> =
        all.iter().copied().filter(|&name| filling(Slot::Wake) != Some(name)).collect();
    let rank = |name: &str| match Some(name) {
        name if name == filling(Slot::Store) => 0,
        name if name == filling(Slot::Secrets) => 1,
        _ if all.contains(&name) => 2,
        _ => 3,
    };
    modules.sort_by_key(|module| rank(&module.name));
    for module in modules.iter_mut() {
        let own = rank(&module.name);
        let mut awaited = module.after.iter().flat_map(|name| graph.modules_behind(name));
        if let Some(other) = awaited.find(|name| rank(name) > own) {
            let message =
                format!("a module that fills a slot starts first, so it cannot wait for `{other}`");
            report.problem(Problem::at_key(&module.file, "after", message));
        }
        drop(awaited);
        let earlier = first.iter().filter(|name| rank(name) < own);
        Arc::make_mut(module).after.extend(earlier.map(|&name| name.to_owned()));
    }
}
