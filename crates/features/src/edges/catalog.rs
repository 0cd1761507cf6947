//! Finds a listenable edge in a module's catalog.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use lf_base::suggest::hint;
use lf_call::modules::Module;
use lf_call::path::Caller;
use lf_protocol::methods::{EdgeDelivery, EntryPoint, Reference, TypeDescriptor};
use lf_protocol::{CallError, Manifest};
use serde_json::Number;

use crate::listens::Transport;

/// Bounds the search of a system whose types are made up as they are asked for.
const MAX_UNPUBLISHED_TYPES: usize = 200;

/// An edge on which a module reports arrivals.
pub struct ListenableEdge {
    pub name: String,
    /// The id and the display name of the type that has it. A root edge has none.
    pub head: Option<[String; 2]>,
    /// The id and the display name of its landings' type.
    pub target: [String; 2],
    pub delivery: Option<EdgeDelivery>,
    pub interval: Option<Duration>,
    /// The earlier edge whose record a subscription is made for, if that is not the head.
    pub scoped_by: Option<String>,
    /// Whether its records can be listed to their end.
    pub is_listable: bool,
}

impl ListenableEdge {
    /// How the edge's arrivals are asked for. Fails if they cannot be.
    pub fn transport(&self, module: &Module, manifest: &Manifest) -> Result<Transport> {
        let (name, edge) = (module.name(), &self.name);
        match &self.delivery {
            None => Ok(Transport::Push),
            Some(EdgeDelivery::Polled) => {
                let problem = format!("module `{name}` says that `{edge}` is polled, but");
                ensure!(manifest.offers("poll"), "{problem} does not list `poll`");
                ensure!(self.interval.is_some(), "{problem} gives it no `pollEverySeconds`");
                Ok(Transport::Poll)
            }
            Some(EdgeDelivery::Connection | EdgeDelivery::Scope) => {
                ensure!(
                    manifest.offers("preprocessInbound") || manifest.offers("checkInbound"),
                    "module `{name}` says that `{edge}` comes by webhook, but lists neither \
                     `preprocessInbound` nor `checkInbound`"
                );
                let subscribes = manifest.offers("ensureEventSubscription");
                Ok(if subscribes { Transport::Subscription } else { Transport::Push })
            }
            Some(_) => bail!(
                "module `{name}` gives `{edge}` a `delivery` that this lf does not know; upgrade lf"
            ),
        }
    }
}

/// A module's types, as far as they have been described.
pub struct Catalog {
    entries: Vec<EntryPoint>,
    pub types: Vec<TypeDescriptor>,
}

impl Catalog {
    /// The published types. If none has an edge called `edge`, also the types that they lead to.
    pub async fn search(caller: &Caller, edge: &str) -> Result<Self, CallError> {
        let (entries, types): (Vec<_>, Vec<_>) = caller.types().await?.into_iter().unzip();
        let mut asked = HashSet::<_>::from_iter(entries.iter().map(|entry| entry.type_id.clone()));
        let mut catalog = Self { entries, types: types.into_iter().flatten().collect() };
        for _ in 0..MAX_UNPUBLISHED_TYPES {
            let references = || catalog.types.iter().flat_map(|head| &head.references);
            let is_found = catalog.entries.iter().any(|entry| root_name(entry) == edge)
                || references().any(|reference| name_of(reference) == edge);
            let mut targets = references().map(|reference| &reference.target_type_id);
            let Some(next) = targets.find(|id| !is_found && !asked.contains(*id)).cloned() else {
                break;
            };
            catalog.types.extend(caller.type_named(&next).await.ok().flatten());
            asked.insert(next);
        }
        Ok(catalog)
    }

    /// Every listenable edge with this name. Several types may have one.
    pub fn listenable(&self, name: &str) -> Vec<ListenableEdge> {
        self.all_listenable().filter(|edge| edge.name == name).collect()
    }

    /// The edge that a listen names. `target` chooses among edges of one name.
    pub fn for_listen(&self, name: &str, target: Option<&String>) -> Result<ListenableEdge> {
        let mut named = self.listenable(name);
        if named.is_empty() {
            let names = Vec::from_iter(self.all_listenable().map(|edge| edge.name));
            let names = Vec::from_iter(names.iter().map(String::as_str));
            bail!("the module has no listenable edge `{name}`; {}", hint(name, &names));
        }
        let targets = Vec::from_iter(named.iter().map(|edge| &*edge.target[1])).join("`, `");
        named.retain(|edge| target.is_none_or(|target| edge.target[1] == *target));
        match named.pop() {
            Some(edge) if named.iter().all(|other| other.delivery == edge.delivery) => Ok(edge),
            _ => bail!("`{name}` leads to `{targets}`; name one of those as `recordType`"),
        }
    }

    /// The id and the display name of a type.
    pub fn type_names(&self, id: &str) -> [String; 2] {
        let described = self.types.iter().find(|described| described.type_id == id);
        [id, described.map_or(id, |described| &described.display_name)].map(str::to_owned)
    }

    fn all_listenable(&self) -> impl Iterator<Item = ListenableEdge> {
        let roots =
            self.entries.iter().filter(|entry| entry.listenable).map(|entry| ListenableEdge {
                name: root_name(entry).into(),
                head: None,
                target: [entry.type_id.clone(), entry.display_name.clone()],
                delivery: entry.delivery.clone(),
                interval: interval(entry.poll_every_seconds.as_ref()),
                scoped_by: None,
                is_listable: false,
            });
        let references = self.types.iter().flat_map(move |head| {
            head.references.iter().filter(|edge| edge.listenable).map(move |edge| ListenableEdge {
                name: name_of(edge).into(),
                head: Some([head.type_id.clone(), head.display_name.clone()]),
                target: self.type_names(&edge.target_type_id),
                delivery: edge.delivery.clone(),
                interval: interval(edge.poll_every_seconds.as_ref()),
                scoped_by: edge.scoped_by.clone().filter(|by| self.leads_elsewhere(by, head)),
                is_listable: edge.readable && edge.bounded != Some(false),
            })
        });
        roots.chain(references)
    }

    /// Whether there is an edge called `name`, and none of that name leads to `head`.
    fn leads_elsewhere(&self, name: &str, head: &TypeDescriptor) -> bool {
        let roots = self.entries.iter().filter(|entry| root_name(entry) == name);
        let references = self.types.iter().flat_map(|other| &other.references);
        let references = references.filter(|edge| name_of(edge) == name);
        let targets = references.map(|edge| &edge.target_type_id);
        let targets = Vec::from_iter(targets.chain(roots.map(|entry| &entry.type_id)));
        !targets.is_empty() && !targets.contains(&&head.type_id)
    }
}

/// The name that calls know an edge by.
pub fn name_of(edge: &Reference) -> &str {
    if edge.name.is_empty() { &edge.field_id } else { &edge.name }
}

fn root_name(entry: &EntryPoint) -> &str {
    entry.collection_name.as_ref().unwrap_or(&entry.display_name)
}

fn interval(seconds: Option<&Number>) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds?.as_f64()?).ok()
}
