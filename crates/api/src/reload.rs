//! The result of a reload.

use serde::{Deserialize, Serialize};

/// What a reload did.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Reloaded {
    /// Modules and processes that are new.
    pub added: Vec<String>,
    /// Those whose configuration changed. The ones that were running have been replaced.
    pub changed: Vec<String>,
    /// Those that have been stopped and forgotten.
    pub removed: Vec<String>,
    /// What became of the listens of `lf.yaml`. It is left out if none has changed.
    #[serde(default, skip_serializing_if = "ListenChanges::is_empty")]
    pub listens: ListenChanges,
    /// Why a new or changed module, process or listen did not start. Its old version, if any, keeps serving.
    pub failures: Vec<String>,
    /// Keys of `lf.yaml` that have changed, and take effect only after `lf down` and `lf up`.
    pub needs_restart: Vec<String>,
    /// Why each subscription that no listen needs is still at its provider.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwithdrawn: Vec<String>,
}

/// The listens that a reload has put in force or taken away. One that it refused is not here.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ListenChanges {
    /// Listens that are new.
    pub added: Vec<String>,
    /// Those whose keys have changed.
    pub changed: Vec<String>,
    /// Those that are gone. Their receipts are kept.
    pub removed: Vec<String>,
}

impl ListenChanges {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Reloaded {
    /// Each change, as a verb and the name of a module, a process or a listen.
    #[doc(hidden)]
    pub fn changes(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let ListenChanges { added, changed, removed } = &self.listens;
        let listens =
            [("added listen", added), ("changed listen", changed), ("removed listen", removed)];
        [("added", &self.added), ("changed", &self.changed), ("removed", &self.removed)]
            .into_iter()
            .chain(listens)
            .flat_map(|(verb, names)| names.iter().map(move |name| (verb, name)))
    }

    #[doc(hidden)]
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let restarts = self.needs_restart.iter().map(|key| {
            format!("`{key}` has changed, which needs a full restart (`lf down`, `lf up`)")
        });
        restarts.chain(self.unwithdrawn.iter().cloned())
    }
}
