//! What has changed since a module was last reconciled. With it, the work for one of many
//! connections does not grow with the number of the others.

use std::collections::{BTreeSet, HashMap};

use lf_config::Listen;
use parking_lot::Mutex;
use tokio::sync::watch;

/// The name of a listen's connection. It is empty for a listen without `using`.
pub fn connection_name(listen: &Listen) -> &str {
    listen.using.as_deref().unwrap_or_default()
}

/// The connections that some work is about. What has no connection is always included.
#[derive(Clone, PartialEq)]
pub enum Connections {
    All,
    Only(BTreeSet<String>),
}

impl Default for Connections {
    fn default() -> Self {
        Self::Only(BTreeSet::new())
    }
}

impl Connections {
    pub fn of(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Only(names.into_iter().map(Into::into).collect())
    }

    pub fn contains(&self, using: Option<&str>) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => using.is_none_or(|name| names.contains(name)),
        }
    }

    pub fn add(&mut self, others: Self) {
        match (self, others) {
            (Self::Only(names), Self::Only(others)) => names.extend(others),
            (this, _) => *this = Self::All,
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Changes {
    /// The created listens that must be checked and scheduled. Those of `lf.yaml` always are.
    pub listens: BTreeSet<String>,
    /// The connections whose subscriptions and polls must be brought up to date.
    pub connections: Connections,
}

impl From<Connections> for Changes {
    fn from(connections: Connections) -> Self {
        Self { listens: BTreeSet::new(), connections }
    }
}

impl Changes {
    pub fn of_listen(listen: &Listen) -> Self {
        let connections = Connections::of([connection_name(listen)]);
        Self { listens: [listen.name.clone()].into(), connections }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, others: Self) {
        self.listens.extend(others.listens);
        self.connections.add(others.connections);
    }
}

/// The changes that each module's reconciler has yet to take.
#[derive(Default)]
pub struct PendingChanges {
    by_module: Mutex<HashMap<String, Changes>>,
    added: watch::Sender<()>,
}

impl PendingChanges {
    pub fn add(&self, module: &str, changes: Changes) {
        self.by_module.lock().entry(module.into()).or_default().add(changes);
        self.added.send_replace(());
    }

    pub fn take(&self, module: &str) -> Changes {
        self.by_module.lock().remove(module).unwrap_or_default()
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.added.subscribe()
    }
}
