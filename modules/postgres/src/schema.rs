//! Opens a schema: makes its tables or brings them up to date, and holds it for later calls.

use std::sync::Arc;

use lf_kit::protocol::slots::Outcome;
use lf_kit::protocol::{CallError, code};
use parking_lot::RwLock;

use crate::database::{DISABLE_TIMEOUTS, Database};
use crate::failure::{Failure, Result};

/// Keeps hosts from listening until the transaction ends. It gives false if a host is running.
pub(crate) const EXCLUDE_HOSTS: &str = "SELECT pg_try_advisory_xact_lock(lock_key('hosts'))";

/// The tables of the store or of the limiter. The two may share a schema.
pub(crate) struct Tables {
    pub part: &'static str,
    /// The migrations. A part's version is how many of them have run. Append, and never edit one.
    pub steps: &'static [&'static str],
    /// Whether a migration is refused while a host runs. The store's is, and since a host opens the
    /// store first, that covers the limiter's.
    pub waits_for_hosts: bool,
}

impl Tables {
    /// Migrates in one transaction. A lock makes hosts that start together take turns.
    async fn migrate(&self, database: &Database) -> Result<()> {
        let Self { part, steps, waits_for_hosts } = *self;
        let mut client = database.connect(None).await?.client;
        let (transaction, schema) = (client.transaction().await?, &database.target.schema);
        let lock = "SELECT pg_advisory_xact_lock(hashtextextended($1 || '/migrate', 0))";
        transaction.execute(lock, &[schema]).await?;
        // Check first, because `IF NOT EXISTS` needs the right to create even if the object exists.
        let find = "SELECT FROM pg_namespace WHERE nspname::text = $1";
        if transaction.query_opt(find, &[schema]).await?.is_none() {
            let create = format!("CREATE SCHEMA {}", database.target.identifier());
            transaction.batch_execute(&create).await?;
        }
        let find =
            "SELECT FROM pg_tables WHERE schemaname::text = $1 AND tablename = 'lf_versions'";
        if transaction.query_opt(find, &[schema]).await?.is_none() {
            transaction.batch_execute(include_str!("common.sql")).await?;
        }

        let find = "SELECT version FROM lf_versions WHERE part = $1";
        let row = transaction.query_opt(find, &[&part]).await?;
        let found = row.map_or(Ok(0), |row| row.try_get::<_, i32>(0))? as usize;
        let missing =
            steps.get(found..).ok_or(Failure::Newer { part, found, known: steps.len() })?;
        if !missing.is_empty() {
            // A host that runs on these tables is older, and would fail from here on.
            if waits_for_hosts
                && !transaction.query_one(EXCLUDE_HOSTS, &[]).await?.try_get::<_, bool>(0)?
            {
                return Err(Failure::OlderHost);
            }
            transaction.batch_execute(&[&[DISABLE_TIMEOUTS], missing].concat().join(";\n")).await?;
            let record = "INSERT INTO lf_versions VALUES ($1, $2) ON CONFLICT (part) DO UPDATE SET version = $2";
            transaction.execute(record, &[&part, &(steps.len() as i32)]).await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// The database that is open, if any, with the state `S` that a slot keeps beside it.
pub(crate) struct Current<S>(RwLock<Option<(Arc<Database>, Arc<S>)>>);

impl<S: Send + Sync> Current<S> {
    pub fn closed() -> Self {
        Self(RwLock::new(None))
    }

    /// Changes nothing if the same database is open already.
    pub async fn open(
        &self,
        database: Database,
        tables: &Tables,
        start: fn(Arc<Database>) -> S,
    ) -> Result<(), CallError> {
        let is_same = |(open, _): &(Arc<Database>, _)| open.target == database.target;
        if !self.0.read().as_ref().is_some_and(is_same) {
            tables.migrate(&database).await.map_err(|failure| database.call_error(failure))?;
            let mut current = self.0.write();
            if !current.as_ref().is_some_and(is_same) {
                let database = Arc::new(database);
                *current = Some((Arc::clone(&database), Arc::new(start(database))));
            }
        }
        Ok(())
    }

    pub fn run<'a, T, F: Future<Output = Result<T>> + Send>(
        &'a self,
        work: impl FnOnce(Arc<Database>, Arc<S>) -> F + Send + 'a,
    ) -> Outcome<'a, T> {
        Box::pin(async move {
            let Some((database, state)) = self.0.read().clone() else {
                let message = "the module is not open; call its `open` method first";
                return Err(CallError::new(code::MODULE_ERROR, message));
            };
            work(Arc::clone(&database), state).await.map_err(|failure| database.call_error(failure))
        })
    }
}
