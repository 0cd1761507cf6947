//! Resolves the modules and triggers that a listen names.

use std::sync::Arc;

use lf_base::suggest;
use lf_protocol::Kind;
use lf_yaml::{Value, quoted};

use crate::module::ModuleSpec;
use crate::trigger::ListenTrigger;

/// The modules that a listen may name.
pub(crate) struct ModuleLookup<'a> {
    pub modules: &'a [Arc<ModuleSpec>],
    /// Whether every module was read. If not, an unknown name may belong to an unreadable module.
    pub is_complete: bool,
}

impl ModuleLookup<'_> {
    pub fn module(&self, value: &Value<'_>) -> Option<String> {
        let name = value.text()?;
        value.check(match self.modules.iter().find(|spec| spec.name == name) {
            Some(spec) if spec.kind == Some(Kind::Core) => {
                Err(format!("`{name}` is a core module, which has no events or plugins"))
            }
            None if self.is_complete => {
                let names: Vec<_> = self.modules.iter().map(|spec| spec.name.as_str()).collect();
                Err(format!("no module is named {}; {}", quoted(name), suggest::hint(name, &names)))
            }
            _ => Ok(name.to_owned()),
        })
    }

    pub fn trigger(&self, module: &str, value: &Value<'_>) -> Option<ListenTrigger> {
        let connector = self.modules.iter().find(|spec| spec.name == module)?.connector.as_ref();
        // The module may name a manifest that could not be read, which is already reported.
        (connector.is_some() || self.is_complete).then_some(())?;
        value.parse(|name| ListenTrigger::find(module, connector, name))
    }
}
