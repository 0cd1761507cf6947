//! This host's copy of the listens that applications have created, by name and by connection. Free
//! of I/O.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use lf_config::{Listen, Project};
use serde_json::value::RawValue;

use super::changes::connection_name;
use super::store::StoredListen;

/// A stored listen, as the current project reads it.
pub struct Entry {
    pub record: Box<RawValue>,
    /// `None` if it cannot be in force.
    pub listen: Option<Arc<Listen>>,
    /// How it no longer fits the project.
    pub error: Option<String>,
}

impl Entry {
    pub fn read(name: &str, record: Box<RawValue>, project: &Project) -> Self {
        let (listen, error) = match StoredListen::read(name, &record) {
            Err(error) => (None, Some(error.to_string())),
            Ok(mut stored) => match read_listen(name, &stored, project) {
                Ok(listen) => (Some(listen), None),
                // If only its target has gone, its receipts are still made, and wait.
                Err(error) => {
                    (stored.request.fire, stored.request.concurrency) = (None, None);
                    (read_listen(name, &stored, project).ok(), Some(error))
                }
            },
        };
        Self { record, listen: listen.map(Arc::new), error }
    }

    /// A record that cannot be read counts as empty.
    pub fn stored(&self) -> StoredListen {
        StoredListen::read("", &self.record).unwrap_or_default()
    }

    /// Whether its module and its connection pass the test, whether or not it is in force.
    pub fn is_of(&self, test: impl Fn(&str, Option<&str>) -> bool) -> bool {
        match &self.listen {
            Some(listen) => test(&listen.module, listen.using.as_deref()),
            None => {
                let request = self.stored().request;
                test(&request.module, request.using.as_deref())
            }
        }
    }
}

/// Why no created listen may have this name, if none may.
pub fn name_clash(name: &str, project: &Project) -> Option<String> {
    let is_taken = project.listens.contains_key(name) || project.listen_groups.contains(name);
    is_taken.then(|| format!("lf.yaml has a listen or a group named `{name}`"))
}

pub fn read_listen(name: &str, stored: &StoredListen, project: &Project) -> Result<Listen, String> {
    if let Some(clash) = name_clash(name, project) {
        return Err(format!("{clash}; delete this listen, or rename that"));
    }
    project.read_listen(name, &stored.request, stored.created_at).map_err(|problems| {
        let lines = problems.iter().map(|problem| match &problem.key {
            Some(key) => format!("{key}: {}", problem.message),
            None => problem.message.clone(),
        });
        Vec::from_iter(lines).join("\n")
    })
}

/// A listen's module, connection and name.
type Place = (String, String, String);

#[derive(Default)]
pub struct Created {
    by_name: BTreeMap<String, Arc<Entry>>,
    by_place: BTreeMap<Place, Arc<Listen>>,
    /// How many listens name each group. A group stays here once `lf.yaml` has dropped it.
    groups: BTreeMap<String, usize>,
}

impl Created {
    pub fn has_group(&self, name: &str) -> bool {
        self.groups.get(name).is_some_and(|members| *members > 0)
    }

    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Entry>> {
        self.by_name.get(name)
    }

    /// In order of name, from the first that follows `after`.
    pub fn after(&self, after: &str) -> impl Iterator<Item = (&String, &Arc<Entry>)> {
        self.by_name.range::<str, _>((Bound::Excluded(after), Bound::Unbounded))
    }

    /// The module's listens that are in force: those of one connection, or all.
    pub fn on<'a>(
        &'a self,
        module: &'a str,
        connection: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Arc<Listen>> {
        let first = (module.into(), connection.unwrap_or_default().into(), String::new());
        let is_own = move |((own, using, _), _): &(&Place, _)| {
            own == module && connection.is_none_or(|wanted| wanted == using)
        };
        self.by_place.range(first..).take_while(is_own).map(|(_, listen)| listen)
    }

    /// Adds, replaces or removes an entry, and returns the one that was there.
    pub fn set(&mut self, name: &str, entry: Option<Arc<Entry>>) -> Option<Arc<Entry>> {
        let old = self.by_name.remove(name);
        if let Some(listen) = old.as_ref().and_then(|old| old.listen.as_ref()) {
            self.by_place.remove(&place(listen));
        }
        let group = |entry: &Option<Arc<Entry>>| entry.as_ref()?.stored().request.group;
        if let Some(members) = group(&old).and_then(|group| self.groups.get_mut(&group)) {
            *members -= 1;
        }
        if let Some(group) = group(&entry) {
            *self.groups.entry(group).or_default() += 1;
        }
        if let Some(entry) = entry {
            self.by_place.extend(entry.listen.clone().map(|listen| (place(&listen), listen)));
            self.by_name.insert(name.into(), entry);
        }
        old
    }
}

fn place(listen: &Listen) -> Place {
    (listen.module.clone(), connection_name(listen).into(), listen.name.clone())
}
