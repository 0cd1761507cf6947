//! Decides which listens get each arrival, and builds their receipts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use lf_api::arrivals::Arrival;
use lf_base::json;
use lf_call::dispatch::unavailable;
use lf_call::modules::Module;
use lf_call::path::Caller;
use lf_config::{Listen, ListenEdge};
use lf_protocol::Manifest;
use lf_protocol::slots::queue::{Commit, ItemState, Push};
use lf_protocol::slots::same_json;
use tokio::time::{Instant, timeout, timeout_at};

use super::echo::EchoFilter;
use super::event_types::PUSHER_TIMEOUT;
use super::receipt::{BatchSize, StoredReceipt, without_repeats};
use super::repeats::{self, Sightings};
use super::unheard::Unheard;
use crate::awaits::kept;
use crate::edges::{Edges, Landing};
use crate::error::{EventError, Result};
use crate::listens::{Connections, Feed};
use crate::queues::{QueueName, marker, stored};
use crate::shared::Shared;

/// Bounds the calls that read the fields of one batch.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONCURRENT_READS: usize = 16;

/// Arrivals that came together.
pub(crate) struct Arrivals<'a> {
    pub module: &'a Arc<Module>,
    pub list: &'a [Arrival<'a>],
    pub origin: Origin<'a>,
}

/// Where arrivals came from.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    /// No edge was asked for. The connection is named if it is known.
    Unasked(Option<&'a str>),
    Feed(&'a Feed),
    /// What a feed's first poll reports is older than its listens.
    FirstPoll(&'a Feed),
}

impl<'a> Arrivals<'a> {
    fn feed(&self) -> Option<&'a Feed> {
        match self.origin {
            Origin::Unasked(_) => None,
            Origin::Feed(feed) | Origin::FirstPoll(feed) => Some(feed),
        }
    }

    fn key_of(&self, arrival: &'a Arrival<'_>) -> Option<&'a str> {
        let asked = self.feed().filter(|feed| feed.edge == arrival.edge);
        arrival.key.as_deref().or_else(|| asked?.scope.as_deref())
    }
}

/// One arrival that one listen selects.
struct Selected {
    index: usize,
    /// The listen gets no receipt for it, nor for any repeat of it.
    is_withheld: bool,
    /// The fields of `where` that could not be read.
    unknown: Vec<String>,
    /// The key of its receipt's item.
    key: Option<String>,
}

impl Selected {
    fn withheld(index: usize) -> Self {
        Self { index, is_withheld: true, unknown: Vec::new(), key: None }
    }
}

pub(super) struct Router {
    pub shared: Shared,
    pub edges: Arc<Edges>,
    pub echoes: Arc<EchoFilter>,
    pub unheard: Unheard,
}

impl Router {
    /// Adds the receipts of `arrivals` to `commit`, and what awaits need of them. An arrival that
    /// `sightings` has is left out, unless `takes_known`; the others are added there.
    pub async fn prepare(
        &self,
        arrivals: &Arrivals<'_>,
        sightings: &mut Sightings,
        takes_known: bool,
        commit: &mut Commit,
    ) -> Result<()> {
        let Arrivals { module, list, origin } = *arrivals;
        if list.is_empty() {
            return Ok(());
        }
        let manifest = manifest_of(module).await?;
        self.shared.listens.created.load().await?;
        let using = match origin {
            Origin::Unasked(named) => self.edges.owner(module, &manifest, named).await?,
            Origin::Feed(feed) | Origin::FirstPoll(feed) => feed.using.clone(),
        };
        let names = Vec::from_iter(list.iter().map(|arrival| {
            let Arrival { edge, identity, version, record_type, .. } = arrival;
            let key = arrivals.key_of(arrival);
            let parts = (module.name(), &using, edge, record_type, key, identity, version);
            stored::name_for([json::raw(&parts).get()])
        }));
        let mut indices = Vec::from_iter(0..list.len());
        indices.retain(|&index| takes_known || !sightings.contains_key(&names[index]));
        let caller = self.shared.calls.caller(module, using.as_deref());
        let selections = self.select(&caller, &manifest, arrivals, &indices).await?;

        // This comes after all that may be slow, since the commit fails if the period ends first.
        let window = self.shared.listens.resend_window(module, using.as_deref());
        let (queues, owner) = (&self.shared.queues, (module.name(), using.as_deref()));
        commit.swaps.push(repeats::sight(queues, owner, window, &names, sightings).await?);
        let ids = names.iter().map(|name| repeats::marker_id(name, sightings[name]));
        let ids = Vec::from_iter(ids);
        let mut woken = BTreeSet::new();
        for (arrival, id) in indices.iter().map(|&index| (&list[index], ids[index].clone())) {
            let Some(key) = arrivals.key_of(arrival).filter(|_| manifest.offers("awaitKeys"))
            else {
                commit.pushes.push(marker(id));
                continue;
            };
            let key = kept::wake_key(using.as_deref(), &arrival.edge, key);
            commit.pushes.push(kept::push(module, id, key.clone(), window, arrival)?);
            woken.insert(key);
        }
        commit.wakes.extend(woken.into_iter().map(|key| kept::wake(module, key)));
        for (listen, selected) in selections {
            commit
                .pushes
                .extend(self.receipts(&listen, using.as_deref(), list, selected, &ids).await?);
        }
        Ok(())
    }

    /// The listens that take any of the arrivals at `indices`, each with what it takes.
    async fn select(
        &self,
        caller: &Caller,
        manifest: &Manifest,
        arrivals: &Arrivals<'_>,
        indices: &[usize],
    ) -> Result<Vec<(Arc<Listen>, Vec<Selected>)>> {
        let Arrivals { module, list, origin } = *arrivals;
        let mut listens =
            self.shared.listens.on(module, &Connections::of(caller.options.using.as_deref()));
        listens.retain(|listen| listen.edge.is_some());
        self.unheard.report(module, arrivals.feed(), &self.shared.listens, list);
        let default = match listens.iter().any(|listen| listen.using.is_none()) {
            true => self.edges.default_connection(module, manifest).await?,
            false => None,
        };
        let (mut selections, mut size) = (Vec::new(), BatchSize::default());
        let deadline = Instant::now() + READ_TIMEOUT;
        for listen in listens {
            let using = listen.using.as_ref().or(default.as_ref());
            let Some(edge) =
                listen.edge.as_ref().filter(|_| using == caller.options.using.as_ref())
            else {
                continue;
            };
            let own = indices.iter().filter(|&&index| is_on(edge, &list[index]));
            let (barred, taken): (Vec<usize>, Vec<usize>) =
                own.partition(|&&index| list[index].not_for.as_ref() == Some(&listen.name));
            let feed = Feed::of(edge, using.cloned());
            let taken = self.of_feed(caller, manifest, &feed, arrivals, taken).await?;
            let mut selected = match origin {
                Origin::FirstPoll(_) => taken.into_iter().map(Selected::withheld).collect(),
                _ => self.filter(caller, (&listen, edge), list, taken, deadline).await,
            };
            selected.extend(barred.into_iter().map(Selected::withheld));
            selected.sort_by_key(|selected| selected.index);
            let given = selected.iter().filter(|selected| !selected.is_withheld);
            size.add_listen(given.map(|selected| list[selected.index].raw))?;
            selections.push((listen, selected));
        }
        Ok(selections)
    }

    /// Those of the arrivals at `indices` that belong to `feed`.
    async fn of_feed(
        &self,
        caller: &Caller,
        manifest: &Manifest,
        feed: &Feed,
        arrivals: &Arrivals<'_>,
        mut indices: Vec<usize>,
    ) -> Result<Vec<usize>> {
        let key_of = |index: &usize| arrivals.list[*index].key.as_ref();
        match (arrivals.feed(), &feed.scope) {
            (Some(source), _) if source.name() == feed.name() => {}
            (Some(_), _) => indices.clear(),
            // Only the module can apply a filter, and it has not been sent this one.
            (None, _) if feed.filter.is_some() => indices.clear(),
            (None, Some(scope)) if indices.iter().any(|index| key_of(index) != Some(scope)) => {
                let mut caller = caller.clone();
                caller.options.timeout = Some(PUSHER_TIMEOUT);
                let key = self.edges.scope_key(&caller, manifest, feed).await?;
                let is_own = |found: &String| found == scope || Some(found) == key.as_ref();
                indices.retain(|index| key_of(index).is_some_and(is_own));
            }
            (None, _) => {}
        }
        Ok(indices)
    }

    /// Leaves out the arrivals that fail the listen's `where`, and withholds its own writes' echoes.
    async fn filter(
        &self,
        caller: &Caller,
        (listen, edge): (&Listen, &ListenEdge),
        list: &[Arrival<'_>],
        indices: Vec<usize>,
        deadline: Instant,
    ) -> Vec<Selected> {
        let checks = stream::iter(indices).map(|index| async move {
            let landing =
                Landing { raw: list[index].landing?, target: edge.record_type.as_deref() };
            let unknown = apply_where(caller, edge, landing, deadline).await?;
            Some(((index, unknown), list[index].record_id.clone()))
        });
        let passed: Vec<_> = checks.buffered(MAX_CONCURRENT_READS).collect().await;
        let passed = Vec::from_iter(passed.into_iter().flatten());
        let mut echoes = BTreeSet::from_iter(passed.iter().map(|((index, _), _)| *index));
        let mut selected = Vec::new();
        for ((index, unknown), key) in self.echoes.filter(listen, passed).await {
            echoes.remove(&index);
            selected.push(Selected { index, is_withheld: false, unknown, key });
        }
        selected.extend(echoes.into_iter().map(Selected::withheld));
        selected
    }

    /// A receipt's id is made from its listen and its arrival's marker, so a repeat gets the same.
    async fn receipts(
        &self,
        listen: &Listen,
        using: Option<&str>,
        list: &[Arrival<'_>],
        selected: Vec<Selected>,
        marker_ids: &[String],
    ) -> Result<Vec<Push>> {
        let queue = QueueName::receipts_of(listen).to_string();
        let (mut receipts, mut keys) = (Vec::new(), Vec::new());
        for Selected { index, is_withheld, unknown, key } in selected {
            let name = stored::name_for([&listen.name, &marker_ids[index]]);
            let id = format!("evt_{name}");
            keys.push(Some(format!("key_{name}")));
            if is_withheld {
                receipts.push(marker(id));
                continue;
            }
            let Arrival { raw, record_type, .. } = &list[index];
            let body = stored::write_by_edge(&StoredReceipt {
                record_type: record_type.clone(),
                arrival: Some(raw),
                unknown,
                ..StoredReceipt::new(listen, using)
            })?;
            receipts.push(Push { id, queue: queue.clone(), body, key, state: ItemState::Pending });
        }
        without_repeats(&self.shared, receipts, keys).await
    }
}

/// A module may push before it has answered `manifest`, which says whether it has connections.
pub(super) async fn manifest_of(module: &Module) -> Result<Arc<Manifest>> {
    if module.manifest().is_none() {
        let _ = timeout(PUSHER_TIMEOUT, module.ready()).await;
    }
    let why = "the module has not answered `manifest` yet; send this again";
    module.manifest().ok_or_else(|| EventError::Module(unavailable(why)))
}

fn is_on(edge: &ListenEdge, arrival: &Arrival<'_>) -> bool {
    let types = edge.record_type.as_ref().zip(arrival.record_type.as_ref());
    arrival.edge == edge.name
        && arrival.landing.is_some()
        && types.is_none_or(|(wanted, landed)| wanted == landed)
}

/// `None` if a field differs from the listen's `where`. Otherwise, the fields that are not known.
async fn apply_where(
    caller: &Caller,
    edge: &ListenEdge,
    landing: Landing<'_>,
    deadline: Instant,
) -> Option<Vec<String>> {
    let mut unknown = Vec::new();
    for (name, wanted) in &edge.conditions {
        let value = match landing.field(name) {
            _ if landing.is_unknown(name) => None,
            Some(value) => Some(value.to_owned()),
            None => {
                timeout_at(deadline, landing.read(caller, name)).await.ok().and_then(Result::ok)
            }
        };
        match value {
            Some(value) if same_json(&value, &json::raw(wanted)) => {}
            Some(_) => return None,
            None => unknown.push(name.clone()),
        }
    }
    Some(unknown)
}
