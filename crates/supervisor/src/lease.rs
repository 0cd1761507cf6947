//! One call's hold on an instance.

use std::ops::Deref;
use std::sync::Arc;

use crate::service::Service;

/// While a lease is held, its instance is not stopped before the drain's deadline.
pub struct Lease<S: Service> {
    instance: Arc<S::Instance>,
    call_number: u64,
}

impl<S: Service> Lease<S> {
    pub(crate) fn new(instance: &Arc<S::Instance>) -> Self {
        Self { instance: Arc::clone(instance), call_number: S::traffic(instance).begin() }
    }

    /// The instance and the call's number, for a later report on the call. They delay no stop.
    pub fn receipt(&self) -> (Arc<S::Instance>, u64) {
        (Arc::clone(&self.instance), self.call_number)
    }
}

impl<S: Service> Deref for Lease<S> {
    type Target = S::Instance;

    fn deref(&self) -> &S::Instance {
        &self.instance
    }
}

impl<S: Service> Drop for Lease<S> {
    fn drop(&mut self) {
        S::traffic(&self.instance).end();
    }
}
