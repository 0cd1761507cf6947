//! Connections to one schema: a pool for statements, and dedicated connections for long work.

use std::time::Instant;

use deadpool::managed::{self, Metrics, Pool, QueueMode, RecycleError, RecycleResult};
use deadpool_postgres::ClientWrapper;
use lf_kit::protocol::slots::Settings;
use lf_kit::protocol::{CallError, code};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use crate::connector::{Connector, Notified, Session};
use crate::failure::{Failure, OPERATION_TIMEOUT, Result};
use crate::target::Target;

/// For a connection whose work takes as long as the store is large.
pub(crate) const DISABLE_TIMEOUTS: &str =
    "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0";

pub(crate) type Params<'a> = [&'a (dyn ToSql + Sync)];
pub(crate) type Pooled = managed::Object<Manager>;

pub(crate) struct Database {
    pub target: Target,
    pool: Pool<Manager>,
}

pub(crate) struct Manager {
    connector: Connector,
    /// Connections that are older than this may lead to a server that is no longer the primary.
    reset_at: watch::Sender<Instant>,
}

impl Database {
    /// Does not connect yet.
    pub fn new(settings: &Settings, connections: usize) -> Result<Self, CallError> {
        let invalid = |why: String| CallError::new(code::BAD_REQUEST, why);
        let target = Target::from_settings(settings).map_err(|why| invalid(format!("{why:#}")))?;
        let (connector, reset_at) = (Connector::new(&target), watch::Sender::new(Instant::now()));
        let pool = Pool::builder(Manager { connector, reset_at }).max_size(connections);
        // Each connection is a process of the server's, and the last one used has warm caches.
        let pool = pool.queue_mode(QueueMode::Lifo).build();
        Ok(Self { target, pool: pool.map_err(|why| invalid(why.to_string()))? })
    }

    pub async fn query(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>> {
        match self.query_once(sql, params).await {
            // Nothing was written, and a new connection may find the primary.
            Err(Failure::ReadOnly) => self.query_once(sql, params).await,
            outcome => outcome,
        }
    }

    async fn query_once(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>> {
        let mut pooled = None;
        let work = async {
            let client = self.check_out(&mut pooled).await?;
            Ok(client.query(&client.prepare_cached(sql).await?, params).await?)
        };
        with_timeout(work).await.inspect_err(|failure| self.discard(pooled, failure))
    }

    /// Runs a statement that returns one row.
    pub async fn row(&self, sql: &str, params: &Params<'_>) -> Result<Row> {
        let row = self.query(sql, params).await?.pop();
        row.ok_or_else(|| Failure::Corrupt("one is missing".into()))
    }

    /// Runs a statement, and says whether it returned a row.
    pub async fn has_row(&self, sql: &str, params: &Params<'_>) -> Result<bool> {
        Ok(!self.query(sql, params).await?.is_empty())
    }

    /// Puts a pooled connection in `place`, so that the caller still has it after a timeout.
    pub async fn check_out<'a>(&self, place: &'a mut Option<Pooled>) -> Result<&'a Pooled> {
        Ok(place.insert(self.pool.get().await?))
    }

    /// Closes a pooled connection after a failure, because it may be dead or still busy.
    pub fn discard(&self, pooled: Option<Pooled>, failure: &Failure) {
        drop(pooled.map(Pooled::take));
        match failure {
            Failure::ReadOnly => self.reset(),
            Failure::Refused(_) => self.pool.manager().connector.recheck_pooler(),
            _ => {}
        }
    }

    /// Gives up every connection that is open now, so that the next one looks for the primary.
    pub fn reset(&self) {
        self.pool.manager().reset_at.send_replace(Instant::now());
    }

    /// Changes at each [`reset`](Self::reset).
    pub fn resets(&self) -> watch::Receiver<Instant> {
        self.pool.manager().reset_at.subscribe()
    }

    /// Opens a connection outside the pool.
    pub async fn connect(&self, notified: Option<Notified>) -> Result<Session> {
        with_timeout(self.pool.manager().connector.open(notified)).await
    }

    pub fn call_error(&self, failure: Failure) -> CallError {
        if let Failure::Caller(error) = failure {
            return error;
        }
        let message = format!("PostgreSQL at {} {failure}", self.target);
        CallError {
            retryable: failure.is_transient(),
            ..CallError::new(code::MODULE_ERROR, message)
        }
    }
}

pub(crate) async fn with_timeout<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(OPERATION_TIMEOUT, work).await.unwrap_or(Err(Failure::TimedOut))
}

impl managed::Manager for Manager {
    type Type = ClientWrapper;
    type Error = Failure;

    async fn create(&self) -> Result<ClientWrapper> {
        let Session { client, task } = self.connector.open(None).await?;
        Ok(ClientWrapper::new(client, task))
    }

    async fn recycle(
        &self,
        client: &mut ClientWrapper,
        metrics: &Metrics,
    ) -> RecycleResult<Failure> {
        if client.is_closed() || metrics.created < *self.reset_at.borrow() {
            return Err(RecycleError::message("the connection is closed or was given up"));
        }
        Ok(())
    }
}

/// Converts a duration to the database's unit, capped at a century.
pub(crate) fn micros(ms: u64) -> i64 {
    const CENTURY_MS: u64 = 100 * 365 * 86_400_000;
    ms.min(CENTURY_MS).cast_signed() * 1000
}
