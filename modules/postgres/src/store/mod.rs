//! The store.
//!
//! The `writes` that add items or change their state go in batches, and those of several hosts run
//! side by side. `2.sql` says how they keep out of each other's way. Claims, reads and `kv` use the
//! pool directly. The `listener` tells each host what the other hosts have done.

mod archive;
mod kv;
mod listener;
mod queue;
mod rows;
mod writes;

use std::sync::{Arc, OnceLock};

use lf_kit::protocol::slots::queue::{
    Claim, Claimed, Commit, Committed, Item, ListItems, Move, QueueChanges, QueueSize, Settle,
    Sweep, Swept, Watch,
};
use lf_kit::protocol::slots::{
    Archive, Edit, KvAnswer, KvCall, OpenStore, OpenedStore, Outcome, STORE_VERSION, Sink, Source,
    Store,
};

use self::listener::Listener;
use self::queue::Horizon;
use crate::batcher::Batcher;
use crate::database::Database;
use crate::schema::{Current, Tables};

pub(crate) const TABLES: Tables = Tables {
    part: "store",
    steps: &[include_str!("1.sql"), include_str!("2.sql")],
    waits_for_hosts: true,
};

const MAX_CONNECTIONS: usize = 12;

pub(crate) struct PostgresStore(pub Current<Tasks>);

pub(crate) struct Tasks {
    commits: Batcher<Commit>,
    settles: Batcher<Settle>,
    moves: Batcher<Move>,
    horizons: Batcher<Horizon>,
    /// Started by the first watch, so that a short command opens no connection for listening.
    listener: OnceLock<Listener>,
}

impl Tasks {
    fn start(database: Arc<Database>) -> Self {
        Self {
            commits: Batcher::start(&database),
            settles: Batcher::start(&database),
            moves: Batcher::start(&database),
            horizons: Batcher::start(&database),
            listener: OnceLock::new(),
        }
    }
}

impl Store for PostgresStore {
    fn open(&self, request: OpenStore) -> Outcome<'_, OpenedStore> {
        Box::pin(async move {
            request.check()?;
            let database = Database::new(&request.settings, MAX_CONNECTIONS)?;
            self.0.open(database, &TABLES, Tasks::start).await?;
            let tenant = self.0.run(async |database, _| {
                Ok(database.row("SELECT tenant FROM store", &[]).await?.try_get(0)?)
            });
            Ok(OpenedStore { tenant: tenant.await?, store_version: STORE_VERSION })
        })
    }

    fn kv(&self, call: KvCall) -> Outcome<'_, KvAnswer> {
        self.0.run(async move |database, _| kv::apply(&database, call).await)
    }

    fn commit(&self, request: Commit) -> Outcome<'_, Committed> {
        self.0.run(async move |_, tasks| {
            request.check()?;
            tasks.commits.ask(request).await
        })
    }

    fn claim(&self, request: Claim) -> Outcome<'_, Claimed> {
        self.0.run(async move |database, _| queue::claim(&database, request).await)
    }

    fn settle(&self, request: Settle) -> Outcome<'_, u64> {
        self.0.run(async move |_, tasks| {
            request.check()?;
            tasks.settles.ask(request).await
        })
    }

    fn move_items(&self, request: Move) -> Outcome<'_, u64> {
        self.0.run(async move |_, tasks| tasks.moves.ask(request).await)
    }

    fn list(&self, request: ListItems) -> Outcome<'_, Vec<Item>> {
        self.0.run(async move |database, tasks| {
            queue::list(&database, &tasks.horizons, request).await
        })
    }

    fn count(&self) -> Outcome<'_, Vec<QueueSize>> {
        self.0.run(async |database, _| queue::count(&database).await)
    }

    fn sweep(&self, request: Sweep) -> Outcome<'_, Swept> {
        self.0.run(async move |database, _| writes::sweep(&database, request).await)
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn watch(&self, request: Watch) -> Outcome<'_, QueueChanges> {
        self.0.run(async move |database, tasks| {
            Ok(tasks.listener.get_or_init(|| Listener::start(database)).watch(request).await)
        })
    }

    fn archive(&self) -> Option<&dyn Archive> {
        Some(self)
    }
}

impl Archive for PostgresStore {
    fn export<'a>(&'a self, sink: &'a mut Sink<'_>) -> Outcome<'a, ()> {
        self.0.run(async move |database, _| archive::export(&database, sink).await)
    }

    fn import<'a>(&'a self, source: &'a mut Source<'_>) -> Outcome<'a, ()> {
        self.0.run(async move |database, _| archive::import(&database, source).await)
    }

    fn rewrite<'a>(&'a self, edit: &'a mut Edit<'_>) -> Outcome<'a, ()> {
        self.0.run(async move |database, _| archive::rewrite(&database, edit).await)
    }
}
