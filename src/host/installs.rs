//! Gives each starting instance the part of its install that the store or the `secrets` slot holds.

use std::sync::{Arc, OnceLock, Weak};

use anyhow::anyhow;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lf_call::credentials::{Credentials, Fields};
use lf_call::modules::Installs;
use lf_config::ModuleSpec;
use lf_protocol::Slot;

/// It is created before the credentials, since their store may itself be a supervised module.
#[derive(Clone, Default)]
pub struct StoredInstalls(Arc<OnceLock<Weak<Credentials>>>);

impl StoredInstalls {
    pub fn read_from(&self, credentials: &Arc<Credentials>) {
        self.0.get_or_init(|| Arc::downgrade(credentials));
    }
}

impl Installs for StoredInstalls {
    fn complete<'a>(&'a self, spec: &'a ModuleSpec) -> BoxFuture<'a, anyhow::Result<ModuleSpec>> {
        async move {
            // The store and the `secrets` slot cannot be asked before they have started.
            let keeps_installs = matches!(spec.slot, Some(Slot::Store | Slot::Secrets));
            let credentials = self.0.get().and_then(Weak::upgrade).filter(|_| !keeps_installs);
            let stored = match credentials {
                Some(credentials) => credentials.install(&spec.name).await,
                None => Ok(Fields::new()),
            };
            let stored =
                stored.map_err(|error| anyhow!("cannot read its install: {}", error.message))?;
            spec.with_stored(&stored)
        }
        .boxed()
    }
}
