//! What one call's dispatch shares with whoever holds the call's deadline.

use std::sync::Arc;

use http::HeaderMap;
use lf_base::Secret;
use parking_lot::Mutex;

use crate::modules::Instance;

#[derive(Default)]
pub struct DispatchState {
    /// Headers for this call alone.
    pub(crate) headers: HeaderMap,
    /// The call's secrets, to be masked in the output of whichever instance gets the call.
    pub(crate) secrets: Mutex<Vec<Secret>>,
    pub(crate) sent_to: Mutex<Option<(Arc<Instance>, u64)>>,
}

impl DispatchState {
    pub(crate) fn add_secrets(&self, secrets: Vec<Secret>) {
        self.secrets.lock().extend(secrets);
    }

    /// The instance that the call may have reached, and the call's number there.
    pub(crate) fn sent_to(&self) -> Option<(Arc<Instance>, u64)> {
        self.sent_to.lock().clone()
    }

    pub(super) fn mask_secrets_in(&self, instance: &Instance) {
        let secrets = self.secrets.lock();
        if !secrets.is_empty() {
            instance.mask.learn(&secrets);
        }
    }
}
