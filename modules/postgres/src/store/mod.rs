//! The store.
//!
//! Every write that adds an item or changes its state goes through the `writer`, under one lock. So
//! `seq` is the order of commits, sizes are exact, and nothing can deadlock. Claims, reads and `kv`
//! use the pool directly. The `listener` tells each host what the other hosts have done.

mod archive;
mod kv;
mod listener;
mod reads;
mod rows;
mod writer;
mod writes;

use std::sync::{Arc, OnceLock};

use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::queue::{
    Claim, Claimed, Commit, Committed, Item, ListItems, Move, News, QueueSize, Settle, Sweep,
    Swept, Watch,
};
use lf_kit::protocol::slots::{
    Archive, KvAnswer, KvCall, OpenStore, OpenedStore, Outcome, STORE_VERSION, Sink, Source, Store,
};
use parking_lot::RwLock;

use self::listener::Listener;
use self::writer::Writer;
use crate::database::Database;
use crate::failure::{Failure, not_open};
use crate::migrate::Tables;

pub(crate) const TABLES: Tables = Tables { part: "store", steps: &[include_str!("1.sql")] };

const MAX_CONNECTIONS: usize = 12;

#[derive(Default)]
pub(crate) struct PostgresStore(RwLock<Option<Arc<Open>>>);

struct Open {
    database: Arc<Database>,
    writer: Writer,
    /// Started by the first watch, so that a short command opens no connection for listening.
    listener: OnceLock<Listener>,
}

impl PostgresStore {
    fn run<'a, T, F>(&'a self, work: impl FnOnce(Arc<Open>) -> F + Send + 'a) -> Outcome<'a, T>
    where
        F: Future<Output = Result<T, Failure>> + Send,
    {
        Box::pin(async move {
            let open = self.0.read().clone().ok_or_else(not_open)?;
            work(Arc::clone(&open)).await.map_err(|failure| open.database.call_error(failure))
        })
    }

    async fn connect(&self, request: OpenStore) -> Result<(), CallError> {
        request.check()?;
        let database = Arc::new(Database::new(&request.settings, MAX_CONNECTIONS)?);
        let is_same = |open: &Option<Arc<Open>>| {
            open.as_ref().is_some_and(|open| open.database.target == database.target)
        };
        if is_same(&self.0.read()) {
            return Ok(());
        }
        TABLES.migrate(&database).await.map_err(|failure| database.call_error(failure))?;
        let mut current = self.0.write();
        if !is_same(&current) {
            let writer = Writer::start(Arc::clone(&database));
            *current = Some(Arc::new(Open { database, writer, listener: OnceLock::new() }));
        }
        Ok(())
    }
}

impl Store for PostgresStore {
    fn open(&self, request: OpenStore) -> Outcome<'_, OpenedStore> {
        Box::pin(async move {
            self.connect(request).await?;
            let tenant = self.run(async |open| {
                Ok(open.database.row("SELECT tenant FROM store", &[]).await?.try_get(0)?)
            });
            Ok(OpenedStore { tenant: tenant.await?, store_version: STORE_VERSION })
        })
    }

    fn kv(&self, call: KvCall) -> Outcome<'_, KvAnswer> {
        self.run(async move |open| kv::apply(&open.database, call).await)
    }

    fn commit(&self, request: Commit) -> Outcome<'_, Committed> {
        self.run(async move |open| writes::commit(&open.writer, request).await)
    }

    fn claim(&self, request: Claim) -> Outcome<'_, Claimed> {
        self.run(async move |open| reads::claim(&open.database, request).await)
    }

    fn settle(&self, request: Settle) -> Outcome<'_, u64> {
        self.run(async move |open| writes::settle(&open.writer, request).await)
    }

    fn move_items(&self, request: Move) -> Outcome<'_, u64> {
        self.run(async move |open| writes::move_items(&open.writer, request).await)
    }

    fn list(&self, request: ListItems) -> Outcome<'_, Vec<Item>> {
        self.run(async move |open| reads::list(&open.database, request).await)
    }

    fn count(&self) -> Outcome<'_, Vec<QueueSize>> {
        self.run(async |open| reads::count(&open.database).await)
    }

    fn sweep(&self, request: Sweep) -> Outcome<'_, Swept> {
        self.run(async move |open| writes::sweep(&open.writer, request).await)
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn watch(&self, request: Watch) -> Outcome<'_, News> {
        self.run(async move |open| {
            let listener =
                open.listener.get_or_init(|| Listener::start(Arc::clone(&open.database)));
            Ok(listener.watch(request).await)
        })
    }

    fn archive(&self) -> Option<&dyn Archive> {
        Some(self)
    }
}

impl Archive for PostgresStore {
    fn export<'a>(&'a self, sink: &'a mut Sink<'_>) -> Outcome<'a, ()> {
        self.run(async move |open| archive::export(&open.database, sink).await)
    }

    fn import<'a>(&'a self, source: &'a mut Source<'_>) -> Outcome<'a, ()> {
        self.run(async move |open| archive::import(&open.database, source).await)
    }
}
