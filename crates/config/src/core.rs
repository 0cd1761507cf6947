//! `core:`, which says what fills each slot.

use std::collections::BTreeMap;
use std::sync::Arc;

use lf_base::Secret;
use lf_discovery::Location;
use lf_protocol::{Kind, Slot};
use lf_yaml::{Problem, Report, Table, Value, quoted, short};

use super::module::{Context, ModuleSpec};
use crate::{Bundle, Bundled};

/// Each slot's key.
const SLOTS: [(Slot, &str); 8] = [
    (Slot::Store, "store"),
    (Slot::Limiter, "limiter"),
    (Slot::Files, "files"),
    (Slot::LoopGuard, "loopGuard"),
    (Slot::Models, "models"),
    (Slot::Judge, "judge"),
    (Slot::Ocr, "ocr"),
    (Slot::Browser, "browser"),
];

pub type Core = BTreeMap<Slot, SlotBackend>;

/// What fills a slot.
#[derive(Clone, Debug, PartialEq)]
pub enum SlotBackend {
    /// A bundled module in the host's own process, and the fields of its entry in the secrets.
    Bundled { module: &'static Bundled, settings: BTreeMap<String, Secret> },
    /// The supervised module of this name: the project's own, or a bundled one that runs as a process.
    Installed(String),
}

/// The slots' values, taken from `lf.yaml` before the modules that they name have been read.
pub(super) struct Choices<'a>([Option<Value<'a>>; SLOTS.len()]);

impl<'a> Choices<'a> {
    pub fn take(project: Option<&mut Table<'a>>) -> Self {
        let mut table = project.and_then(|project| project.take("core")?.table());
        let choices = SLOTS.map(|(_, key)| table.as_mut()?.take(key));
        table.into_iter().for_each(Table::finish);
        Self(choices)
    }

    /// Also adds to `modules` the bundled ones that run as processes, and puts the core modules
    /// first. Unless `is_complete`, a module that seems to be missing may be one that could not be read.
    pub fn resolve(
        self,
        modules: &mut Vec<Arc<ModuleSpec>>,
        is_complete: bool,
        location: &Location,
        context: &Context<'_>,
    ) -> Core {
        let mut core = Core::new();
        for ((slot, _), value) in SLOTS.into_iter().zip(self.0) {
            let mut bundled = |name| from_bundle(slot, name, modules, location, context);
            let backend = match value.as_ref().and_then(|value| Some((value, value.text()?))) {
                None => context.bundle.default_for(slot).and_then(|it| bundled(it.name).ok()),
                Some((value, name)) if name.starts_with('@') => value.check(bundled(name)),
                Some((value, name)) => match modules.iter_mut().find(|it| it.name == name) {
                    Some(module) => value.check(installed(slot, Arc::make_mut(module))),
                    None if is_complete => value.check(Err(unknown(slot, name, context.bundle))),
                    None => None,
                },
            };
            core.extend(backend.map(|backend| (slot, backend)));
        }
        put_first(&core, modules, context.report);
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

fn unknown(slot: Slot, name: &str, bundle: Bundle) -> String {
    let other =
        bundle.filling(slot).next().map(|it| format!(", or a bundled one such as \"{}\"", it.name));
    let (name, other) = (quoted(name), other.unwrap_or_default());
    format!("no module is named {name}; name one of this project's{other}")
}

fn from_bundle(
    slot: Slot,
    name: &str,
    modules: &mut Vec<Arc<ModuleSpec>>,
    location: &Location,
    context: &Context<'_>,
) -> Result<SlotBackend, String> {
    let bundled = context.bundle.find(name).map_err(|error| error.to_string())?;
    if bundled.slot() != Some(slot) {
        return Err(format!("{name} does not fill the {slot} slot; name a module that does"));
    }
    let Some(process) = bundled.process_name() else {
        let shared = || context.installs.of(bundled.shares_install_with?);
        let settings =
            context.installs.of(name).or_else(shared).map(|install| install.fields.clone());
        return Ok(SlotBackend::Bundled {
            module: bundled,
            settings: settings.unwrap_or_default(),
        });
    };
    if let Some(other) = modules.iter().find(|module| module.name == process) {
        let file = short(&other.file);
        return Err(format!("{name} runs as `{process}`, which is taken by {file}; rename that"));
    }
    modules.push(Arc::new(ModuleSpec::of_slot(&process, bundled, location, context)));
    Ok(SlotBackend::Installed(process))
}

fn installed(slot: Slot, module: &mut ModuleSpec) -> Result<SlotBackend, String> {
    let (name, file) = (&module.name, short(&module.file));
    if module.kind != Some(Kind::Core) {
        return Err(format!("`{name}` is not a core module; write `kind: core` in {file}"));
    }
    match *module.slot.get_or_insert(slot) {
        filled if filled == slot => Ok(SlotBackend::Installed(name.clone())),
        other => Err(format!("`{name}` fills the {other} slot, not the {slot} slot; see {file}")),
    }
}

/// The store starts first, since it may hold the installs of the rest; then the other slots' modules.
fn put_first(core: &Core, modules: &mut [Arc<ModuleSpec>], report: &Report) {
    let first: Vec<_> = core.values().filter_map(SlotBackend::installed).collect();
    let store = core.get(&Slot::Store).and_then(SlotBackend::installed);
    let rank = |name: &str| usize::from(store != Some(name)) + usize::from(!first.contains(&name));
    modules.sort_by_key(|module| rank(&module.name));
    for module in modules.iter_mut() {
        let own = rank(&module.name);
        if let Some(other) = module.after.iter().find(|name| rank(name) > own) {
            let message =
                format!("a module that fills a slot starts first, so it cannot wait for `{other}`");
            report.problem(Problem {
                key: Some("after".into()),
                ..Problem::in_file(&module.file, message)
            });
        }
        let earlier = first.iter().filter(|name| rank(name) < own);
        Arc::make_mut(module).after.extend(earlier.map(|&name| name.to_owned()));
    }
}
