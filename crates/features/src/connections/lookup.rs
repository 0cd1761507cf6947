//! Finds the module that an edit is for.

use std::sync::Arc;

use lf_base::suggest;
use lf_call::modules::{Module, Supervisor};

use super::error::EntryError;

pub fn find_module(supervisor: &Supervisor, name: &str) -> Result<Arc<Module>, EntryError> {
    supervisor.module(name).ok_or_else(|| {
        let modules = supervisor.modules();
        let names: Vec<_> = modules.iter().map(|module| module.name()).collect();
        let name = &name[..name.floor_char_boundary(100)];
        let hint = suggest::hint(name, &names);
        EntryError::NotFound(format!("there is no module `{name}`; {hint}"))
    })
}
