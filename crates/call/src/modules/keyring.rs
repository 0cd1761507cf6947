//! Which tokens open which module's doors.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use lf_base::Secret;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Keyring(Mutex<HashMap<String, Vec<Weak<[Secret]>>>>);

impl Keyring {
    /// Lets `keys` open the module's doors until the last reference to them is dropped.
    pub(super) fn register(&self, module: &str, keys: &Arc<[Secret]>) {
        let mut modules = self.0.lock();
        let registered = modules.entry(module.to_owned()).or_default();
        registered.retain(|keys| keys.strong_count() > 0);
        registered.push(Arc::downgrade(keys));
    }

    pub fn opens(&self, module: &str, offered: &[u8]) -> bool {
        let modules = self.0.lock();
        let mut registered = modules.get(module).into_iter().flatten().filter_map(Weak::upgrade);
        registered.any(|keys| keys.iter().any(|key| key.matches(offered)))
    }
}
