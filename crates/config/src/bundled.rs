//! What configuration knows of the modules that ship with `lf`.
//!
//! This crate links none of them. The program hands it their descriptions, as a [`Bundle`].

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use lf_base::suggest;
use lf_protocol::Slot;
use lf_protocol::slots::{Files, Limiter, LoopGuard, Store};

/// Every module that ships with `lf`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bundle(pub &'static [Bundled]);

/// A module that ships with `lf`.
#[derive(Debug)]
pub struct Bundled {
    /// The name used by `module:`, `core:` and `lf serve-module`.
    pub name: &'static str,
    pub module: fn() -> lf_kit::Module,
    pub fills: Option<SlotFactory>,
    /// Whether the module fills its slot in a project that names no other.
    pub is_default: bool,
    /// The module that is the default for its own slot wherever this module is the store.
    pub brings: Option<&'static str>,
    /// The module whose install is used if this module has none of its own.
    pub shares_install_with: Option<&'static str>,
    /// The text of the connector manifest.
    pub connector: Option<&'static str>,
}

/// How a bundled module fills a slot. All but `Process` run in the host's process.
#[derive(Clone, Copy, Debug)]
pub enum SlotFactory {
    /// Takes the path of the store's file.
    Store(fn(PathBuf) -> Arc<dyn Store>),
    /// Takes the path of the state folder.
    Limiter(fn(PathBuf) -> Arc<dyn Limiter>),
    /// Takes the path of the folder for its files, and the host's store.
    Files(fn(PathBuf, Arc<dyn Store>) -> Arc<dyn Files>),
    /// Takes the host's store.
    LoopGuard(fn(Arc<dyn Store>) -> Arc<dyn LoopGuard>),
    /// The module starts programs or calls a provider, so it is supervised like any other.
    Process(Slot),
}

impl Bundled {
    pub const fn new(name: &'static str, module: fn() -> lf_kit::Module) -> Self {
        let (brings, shares_install_with, connector) = (None, None, None);
        Self {
            name,
            module,
            fills: None,
            is_default: false,
            brings,
            shares_install_with,
            connector,
        }
    }

    pub const fn with_slot(self, filling: SlotFactory) -> Self {
        Self { fills: Some(filling), ..self }
    }

    pub const fn with_default_slot(self, filling: SlotFactory) -> Self {
        Self { is_default: true, ..self.with_slot(filling) }
    }

    pub fn slot(&self) -> Option<Slot> {
        self.fills.map(|filling| match filling {
            SlotFactory::Store(_) => Slot::Store,
            SlotFactory::Limiter(_) => Slot::Limiter,
            SlotFactory::Files(_) => Slot::Files,
            SlotFactory::LoopGuard(_) => Slot::LoopGuard,
            SlotFactory::Process(slot) => slot,
        })
    }

    /// The module's name in a project, if it fills its slot as a process.
    pub fn process_name(&self) -> Option<String> {
        matches!(self.fills, Some(SlotFactory::Process(_)))
            .then(|| self.name.trim_start_matches('@').replace(['/', '-'], "_"))
    }
}

impl PartialEq for Bundled {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Bundle {
    /// The module of that name. The error suggests the nearest name, or lists them all.
    pub fn find(self, name: &str) -> Result<&'static Bundled> {
        self.0.iter().find(|bundled| bundled.name == name).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|bundled| bundled.name).collect();
            let scoped = format!("@lf/{}", name.trim_start_matches("@lf/"));
            anyhow!("no bundled module has that name; {}", suggest::hint(&scoped, &names))
        })
    }

    /// The modules that can fill `slot`.
    pub fn filling(self, slot: Slot) -> impl Iterator<Item = &'static Bundled> {
        self.0.iter().filter(move |bundled| bundled.slot() == Some(slot))
    }

    /// The module that fills `slot` in a project that names no other, and has this `store`.
    pub fn default_for(self, slot: Slot, store: Option<&Bundled>) -> Option<&'static Bundled> {
        let brought = store.and_then(|store| store.brings);
        (self.filling(slot).find(|bundled| Some(bundled.name) == brought))
            .or_else(|| self.filling(slot).find(|bundled| bundled.is_default))
    }
}
