//! Finds the services that `after` names, whatever their kind.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::service::Dependency;

/// Every service holds the registry, so the registry keeps none alive. Clones share one set.
#[derive(Clone, Default)]
pub struct Registry(Arc<Mutex<HashMap<String, Weak<dyn Dependency>>>>);

impl Registry {
    /// Replaces any earlier service of the same name.
    pub fn add(&self, service: &Arc<impl Dependency + 'static>) {
        let mut services = self.0.lock();
        services.retain(|_, service| service.strong_count() > 0);
        services.insert(service.name().to_owned(), Arc::downgrade(service) as _);
    }

    pub fn find(&self, name: &str) -> Option<Arc<dyn Dependency>> {
        self.0.lock().get(name)?.upgrade()
    }
}
