//! Which tokens open which module's doors.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use lf_base::Secret;
use parking_lot::Mutex;

/// A process's tokens. They open its module's doors for as long as this is held, so also while
/// the process starts and stops.
pub type Keys = Arc<[Secret]>;

#[derive(Default)]
pub struct Keyring(Mutex<HashMap<String, Vec<Weak<[Secret]>>>>);

impl Keyring {
    pub fn admit(&self, module: &str, tokens: impl Into<Keys>) -> Keys {
        let keys = tokens.into();
        let mut ring = self.0.lock();
        let admitted = ring.entry(module.to_owned()).or_default();
        admitted.retain(|keys| keys.strong_count() > 0);
        admitted.push(Arc::downgrade(&keys));
        keys
    }

    pub fn opens(&self, module: &str, offered: &[u8]) -> bool {
        let ring = self.0.lock();
        let mut admitted = ring.get(module).into_iter().flatten().filter_map(Weak::upgrade);
        admitted.any(|keys| keys.iter().any(|key| key.matches(offered)))
    }
}
