//! The modules that are linked into the binary.

use std::path::PathBuf;
use std::sync::Arc;

use lf_protocol::Slot;
use lf_protocol::slots::{Limiter, Store};

use crate::suggest;

/// A module that ships with `lf`.
#[derive(Debug)]
pub struct Bundled {
    /// What `module:`, `core:` and `lf serve-module` call it.
    pub name: &'static str,
    pub module: fn() -> lf_kit::Module,
    pub in_process: Option<InProcess>,
}

/// How a bundled module fills a slot within the host's own process.
#[derive(Clone, Copy, Debug)]
pub enum InProcess {
    /// It is given the file that it may keep.
    Store(fn(PathBuf) -> Arc<dyn Store>),
    Limiter(fn() -> Arc<dyn Limiter>),
}

pub const DEFAULT_STORE: &str = "@lf/sqlite-store";
pub const DEFAULT_LIMITER: &str = "@lf/memory-limiter";

const ALL: &[Bundled] = &[
    Bundled { name: "@lf/acme-crm", module: lf_acme_crm::module, in_process: None },
    Bundled {
        name: DEFAULT_LIMITER,
        module: lf_memory_limiter::module,
        in_process: Some(InProcess::Limiter(lf_memory_limiter::limiter)),
    },
    Bundled {
        name: DEFAULT_STORE,
        module: lf_sqlite_store::module,
        in_process: Some(InProcess::Store(lf_sqlite_store::store)),
    },
    Bundled { name: "@lf/text", module: lf_text::module, in_process: None },
];

impl Bundled {
    pub fn slot(&self) -> Option<Slot> {
        self.in_process.map(|in_process| match in_process {
            InProcess::Store(_) => Slot::Store,
            InProcess::Limiter(_) => Slot::Limiter,
        })
    }
}

/// The bundled module of that name. The error suggests the nearest, or lists them.
pub fn find(name: &str) -> Result<&'static Bundled, String> {
    ALL.iter().find(|bundled| bundled.name == name).ok_or_else(|| {
        let names: Vec<_> = ALL.iter().map(|bundled| bundled.name).collect();
        let scoped = format!("@lf/{}", name.trim_start_matches("@lf/"));
        format!("no bundled module has that name; {}", suggest::hint(&scoped, &names))
    })
}
