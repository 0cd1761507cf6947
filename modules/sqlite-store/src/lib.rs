//! `@lf/sqlite-store`: the `store` slot, kept in one SQLite file that several processes may share.
//!
//! One thread owns the connection. Operations that queue up while it syncs one transaction all go
//! into the next, so concurrent writes share a sync and a single write is not delayed.

mod archive;
mod clock;
mod database;
mod failure;
mod kv;
mod open_files;
mod queue;
mod schema;
mod space;
mod text;
mod worker;

use std::env;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use lf_kit::Module;
use lf_kit::protocol::slots::queue::{
    Claim, Claimed, Commit, Committed, Item, ListItems, Move, QueueSize, Settle, Sweep, Swept,
};
use lf_kit::protocol::slots::{
    Archive, Edit, KvAnswer, KvCall, KvOp, OpenStore, OpenedStore, Outcome, STORE_VERSION,
    Settings, Sink, Source, Store,
};
use lf_kit::protocol::{CallError, Field, code};
use parking_lot::Mutex;
use rusqlite::Connection;
use serde_json::Value;
use tokio::sync::OnceCell;

use self::database::Access::{self, Read, Write};
use self::failure::Result;
pub use self::open_files::paths;
pub use self::schema::SCHEMA_VERSION;
use self::worker::Worker;

/// A store in `default_file`, or where the setting `path` says; a relative `path` starts from the
/// default file's folder.
///
/// The store does nothing until it is opened. Dropping it finishes the queued operations and closes
/// the file.
pub fn store(default_file: PathBuf) -> Arc<dyn Store> {
    Arc::new(SqliteStore { default_file: Some(default_file), ..Default::default() })
}

/// The store as a standalone module, by default in `$MODULE_STATE_DIR/state.db`.
pub fn module() -> Module {
    let folder = env::var_os("MODULE_STATE_DIR").filter(|folder| !folder.is_empty());
    let default_file = folder.map(|folder| Path::new(&folder).join("state.db"));
    let path = Field { name: "path".into(), secret: false, optional: true, ..Field::default() };
    Module::store("sqlite-store", Arc::new(SqliteStore { default_file, ..Default::default() }))
        .about("SQLite store", "Keeps state in one SQLite file.")
        .declare(|manifest| manifest.settings = vec![path])
}

#[derive(Default)]
struct SqliteStore {
    default_file: Option<PathBuf>,
    worker: OnceCell<Worker>,
    opened: Mutex<Option<PathBuf>>,
}

impl SqliteStore {
    /// `checked` refuses invalid params here, before they reach a transaction.
    fn run<T: Send + 'static>(
        &self,
        access: Access,
        checked: Result<(), CallError>,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Outcome<'_, T> {
        Box::pin(async move {
            checked?;
            self.worker.get().ok_or_else(failure::not_open)?.run(access, work).await
        })
    }

    fn opened_file(&self) -> Result<PathBuf, CallError> {
        self.opened.lock().clone().ok_or_else(failure::not_open)
    }

    /// The file's path is made absolute, so that SQLite cannot take it for `:memory:` or a URI.
    fn file(&self, settings: &Settings) -> Result<PathBuf, CallError> {
        let file = match settings.get("path") {
            None | Some(Value::Null) => self.default_file.clone(),
            Some(Value::String(path)) if Path::new(path).is_absolute() => Some(path.into()),
            Some(Value::String(path)) if !path.is_empty() => {
                self.default_file.as_ref().map(|default| default.with_file_name(path))
            }
            Some(_) => return Err(bad_request("settings.path: expected the name of a file")),
        };
        let nowhere = "settings.path: sqlite-store has nowhere to keep its file; \
                       give an absolute path, or set MODULE_STATE_DIR";
        let file = file.ok_or_else(|| bad_request(nowhere))?;
        path::absolute(file).map_err(|cause| bad_request(&format!("settings.path: {cause}")))
    }
}

impl Store for SqliteStore {
    fn open(&self, request: OpenStore) -> Outcome<'_, OpenedStore> {
        Box::pin(async move {
            request.check()?;
            let file = self.file(&request.settings)?;
            let worker = self.worker.get_or_try_init(async || Worker::start()).await?;
            let tenant = worker.open(file.clone()).await?;
            *self.opened.lock() = Some(file);
            Ok(OpenedStore { tenant, store_version: STORE_VERSION })
        })
    }

    fn kv(&self, call: KvCall) -> Outcome<'_, KvAnswer> {
        let is_read = matches!(call.op, KvOp::Get { .. } | KvOp::List { .. });
        let checked = call.op.check().map_err(|why| why.refusing(call.method()));
        self.run(if is_read { Read } else { Write }, checked, move |open| kv::apply(open, &call))
    }

    fn commit(&self, request: Commit) -> Outcome<'_, Committed> {
        self.run(Write, request.check(), move |open| queue::commit(open, &request))
    }

    fn claim(&self, request: Claim) -> Outcome<'_, Claimed> {
        self.run(Write, Ok(()), move |open| queue::claim(open, &request))
    }

    fn settle(&self, request: Settle) -> Outcome<'_, u64> {
        self.run(Write, request.check(), move |open| queue::settle(open, &request))
    }

    fn move_items(&self, request: Move) -> Outcome<'_, u64> {
        self.run(Write, Ok(()), move |open| queue::move_items(open, &request))
    }

    fn list(&self, request: ListItems) -> Outcome<'_, Vec<Item>> {
        self.run(Read, Ok(()), move |open| queue::reads::list(open, &request))
    }

    fn count(&self) -> Outcome<'_, Vec<QueueSize>> {
        self.run(Read, Ok(()), queue::reads::count)
    }

    fn sweep(&self, request: Sweep) -> Outcome<'_, Swept> {
        Box::pin(async move {
            let swept = self.run(Write, Ok(()), move |open| queue::sweep(open, &request)).await?;
            // The answer waits while the file shrinks, so that sweeps cannot pile up free pages.
            let mut before = i64::MAX;
            while swept.deleted > 0
                && let Ok(free) = self.run(Read, Ok(()), space::free_pages).await
                && free < before
            {
                before = free;
            }
            Ok(swept)
        })
    }

    fn archive(&self) -> Option<&dyn Archive> {
        Some(self)
    }
}

impl Archive for SqliteStore {
    fn export<'a>(&'a self, sink: &'a mut Sink<'_>) -> Outcome<'a, ()> {
        Box::pin(async { archive::export(&self.opened_file()?, sink) })
    }

    fn import<'a>(&'a self, source: &'a mut Source<'_>) -> Outcome<'a, ()> {
        Box::pin(async { archive::import(&self.opened_file()?, source) })
    }

    fn rewrite<'a>(&'a self, edit: &'a mut Edit<'_>) -> Outcome<'a, ()> {
        Box::pin(async { archive::rewrite(&self.opened_file()?, edit) })
    }
}

fn bad_request(problem: &str) -> CallError {
    CallError::new(code::BAD_REQUEST, format!("store.open: {problem}"))
}
