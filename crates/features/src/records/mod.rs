//! Records and files, as an application wants them: several calls to a module made into one.

mod catalog;
mod guard;
mod offerings;
mod open;
mod write;

use std::sync::Arc;

pub use catalog::catalog;
pub use guard::Guard;
use lf_call::runs::Runs;
use lf_call::slots::Slots;
pub use open::{OpenError, Opened, open, owner_of};

pub struct Records {
    pub guard: Guard,
    slots: Arc<Slots>,
    runs: Arc<Runs>,
}

impl Records {
    pub fn new(slots: Arc<Slots>, runs: Arc<Runs>) -> Arc<Self> {
        Arc::new(Self { guard: Guard::new(slots.guard.clone()), slots, runs })
    }
}
