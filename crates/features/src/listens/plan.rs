//! The part of a project that is in force for events.

use std::collections::BTreeMap;
use std::sync::Arc;

use lf_api::reload::ListenChanges;
use lf_base::suggest::hint;
use lf_config::{Deliveries, Listen, Overrides, Project};

pub struct Plan {
    /// Those of `lf.yaml`. One that a reload has refused is here as it was before.
    pub(crate) listens: BTreeMap<String, Arc<Listen>>,
    pub(crate) deliveries: Deliveries,
    pub(crate) poll_every: Overrides,
    /// What created listens are read against.
    pub(crate) project: Project,
}

impl Plan {
    pub(super) fn of(project: &Project) -> Self {
        Self {
            listens: project.listens.clone(),
            deliveries: project.deliveries.clone(),
            poll_every: project.poll_every.clone(),
            project: project.clone(),
        }
    }

    /// How the listens differ from those of an earlier plan.
    pub fn changes_since(&self, previous: &Self) -> ListenChanges {
        let mut changes = ListenChanges::default();
        for (name, listen) in &self.listens {
            match previous.listens.get(name) {
                None => changes.added.push(name.clone()),
                Some(old) if old != listen => changes.changed.push(name.clone()),
                Some(_) => {}
            }
        }
        let removed = previous.listens.keys().filter(|name| !self.listens.contains_key(*name));
        ListenChanges { removed: removed.cloned().collect(), ..changes }
    }

    /// The message for an unknown listen, with up to `max_length` bytes of its name. It suggests no
    /// created listen, since those may be other customers'.
    pub(crate) fn no_such_listen(&self, name: &str, max_length: usize) -> String {
        let names = self.listens.keys().chain(&self.project.listen_groups);
        let names = Vec::from_iter(names.map(String::as_str));
        let name = &name[..name.floor_char_boundary(max_length)];
        format!("there is no listen `{name}`; {}", hint(name, &names))
    }
}
