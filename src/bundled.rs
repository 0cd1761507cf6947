//! The modules that are linked into the binary.

use std::path::PathBuf;
use std::sync::Arc;

use lf_protocol::Slot;
use lf_protocol::slots::{Files, Limiter, LoopGuard, Store};

use crate::suggest;

/// A module that ships with `lf`.
#[derive(Debug)]
pub struct Bundled {
    /// What `module:`, `core:` and `lf serve-module` call it.
    pub name: &'static str,
    pub module: fn() -> lf_kit::Module,
    pub fills: Option<Filling>,
    /// Its connector manifest.
    pub connector: Option<&'static str>,
}

/// How a bundled module fills a slot when `core:` names it. All but the last run in the host's process.
#[derive(Clone, Copy, Debug)]
pub enum Filling {
    /// It is given the file that it may keep.
    Store(fn(PathBuf) -> Arc<dyn Store>),
    Limiter(fn() -> Arc<dyn Limiter>),
    /// It is given the folder that it may keep.
    Files(fn(PathBuf) -> Arc<dyn Files>),
    LoopGuard(fn() -> Arc<dyn LoopGuard>),
    /// It starts programs or calls a provider, so it is supervised like any other module.
    Process(Slot),
}

pub const DEFAULT_STORE: &str = "@lf/sqlite-store";
pub const DEFAULT_LIMITER: &str = "@lf/memory-limiter";
pub const DEFAULT_FILES: &str = "@lf/local-files";
pub const POSTGRES_STORE: &str = "@lf/postgres-store";
pub const POSTGRES_LIMITER: &str = "@lf/postgres-limiter";

const ALL: &[Bundled] = &[
    Bundled {
        connector: Some(lf_acme_crm::CONNECTOR),
        ..Bundled::new("@lf/acme-crm", lf_acme_crm::module)
    },
    Bundled::new("@lf/echo-guard", lf_echo_guard::module)
        .filling(Filling::LoopGuard(lf_echo_guard::guard)),
    Bundled::new("@lf/judge", lf_judge::module).filling(Filling::Process(Slot::Judge)),
    Bundled::new(DEFAULT_FILES, lf_local_files::module)
        .filling(Filling::Files(lf_local_files::files)),
    Bundled::new(DEFAULT_LIMITER, lf_memory_limiter::module)
        .filling(Filling::Limiter(lf_memory_limiter::limiter)),
    Bundled::new("@lf/models", lf_models::module).filling(Filling::Process(Slot::Models)),
    Bundled::new(DEFAULT_STORE, lf_sqlite_store::module)
        .filling(Filling::Store(lf_sqlite_store::store)),
    Bundled::new(POSTGRES_LIMITER, lf_postgres::limiter_module)
        .filling(Filling::Limiter(lf_postgres::limiter)),
    Bundled::new(POSTGRES_STORE, lf_postgres::store_module)
        .filling(Filling::Store(|_| lf_postgres::store())),
    Bundled::new("@lf/tesseract", lf_tesseract::module).filling(Filling::Process(Slot::Ocr)),
    Bundled::new("@lf/text", lf_text::module),
];

impl Bundled {
    const fn new(name: &'static str, module: fn() -> lf_kit::Module) -> Self {
        Self { name, module, fills: None, connector: None }
    }

    const fn filling(self, filling: Filling) -> Self {
        Self { fills: Some(filling), ..self }
    }

    pub fn slot(&self) -> Option<Slot> {
        self.fills.map(|filling| match filling {
            Filling::Store(_) => Slot::Store,
            Filling::Limiter(_) => Slot::Limiter,
            Filling::Files(_) => Slot::Files,
            Filling::LoopGuard(_) => Slot::LoopGuard,
            Filling::Process(slot) => slot,
        })
    }

    /// The name of the module that it becomes, if it fills its slot as a process.
    pub fn process_name(&self) -> Option<String> {
        matches!(self.fills, Some(Filling::Process(_)))
            .then(|| self.name.trim_start_matches('@').replace(['/', '-'], "_"))
    }
}

/// The name of a bundled module that fills `slot`.
pub fn filling(slot: Slot) -> Option<&'static str> {
    ALL.iter().find(|bundled| bundled.slot() == Some(slot)).map(|bundled| bundled.name)
}

/// The bundled module of that name. The error suggests the nearest, or lists them.
pub fn find(name: &str) -> Result<&'static Bundled, String> {
    ALL.iter().find(|bundled| bundled.name == name).ok_or_else(|| {
        let names: Vec<_> = ALL.iter().map(|bundled| bundled.name).collect();
        let scoped = format!("@lf/{}", name.trim_start_matches("@lf/"));
        format!("no bundled module has that name; {}", suggest::hint(&scoped, &names))
    })
}
