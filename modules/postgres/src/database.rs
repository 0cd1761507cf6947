//! Connections to one schema: a pool for statements, and dedicated connections for long work.

use std::future::poll_fn;
use std::sync::Arc;

use deadpool_postgres::{Connect, Manager, ManagerConfig, Object, Pool};
use futures_util::future::BoxFuture;
use lf_kit::protocol::slots::Settings;
use lf_kit::protocol::{CallError, code};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Error, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::failure::{Failure, OPERATION_TIMEOUT, Result};
use crate::target::Target;

/// Settings for every connection. Each statement has an index made for it, but the planner would
/// prepare scans while the tables are small and keep them as the tables grow. The timeouts free the
/// locks of a frozen host. Writes are durable whatever the server's default is.
const SESSION_SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET plan_cache_mode = force_generic_plan;
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = '10s'; SET idle_in_transaction_session_timeout = '5s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";

/// For a connection whose work takes as long as the store is large.
pub(crate) const DISABLE_TIMEOUTS: &str =
    "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0";

pub(crate) type Params<'a> = [&'a (dyn ToSql + Sync)];
/// A client, and the task that drives its connection.
type Connected = (Client, JoinHandle<()>);

pub(crate) struct Database {
    pub target: Target,
    connector: Connector,
    pool: Pool,
}

#[derive(Clone)]
struct Connector {
    tls: MakeRustlsConnect,
    setup: Arc<str>,
}

impl Database {
    /// Does not connect yet.
    pub fn new(settings: &Settings, connections: usize) -> Result<Self, CallError> {
        let invalid = |why: String| CallError::new(code::BAD_REQUEST, why);
        let target = Target::from_settings(settings).map_err(|why| invalid(format!("{why:#}")))?;
        let tls = target.tls.connector().map_err(|why| invalid(format!("settings.url: {why}")))?;
        let setup = format!("SET search_path = {}; {SESSION_SETTINGS}", target.identifier()).into();
        let (connector, config) = (Connector { tls, setup }, target.config.clone());
        let manager = Manager::from_connect(config, connector.clone(), ManagerConfig::default());
        let pool = Pool::builder(manager).max_size(connections).build();
        Ok(Self { target, connector, pool: pool.map_err(|why| invalid(why.to_string()))? })
    }

    pub async fn query(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>> {
        let mut pooled = None;
        let work = async {
            let client = self.check_out(&mut pooled).await?;
            Ok(client.query(&client.prepare_cached(sql).await?, params).await?)
        };
        with_timeout(work).await.inspect_err(|_| discard(pooled))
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
    pub async fn check_out<'a>(&self, place: &'a mut Option<Object>) -> Result<&'a Object> {
        Ok(place.insert(self.pool.get().await?))
    }

    /// Opens a connection outside the pool. Dropping the client closes it and ends the task.
    pub async fn connect(&self, notified: impl Fn(&str) + Send + 'static) -> Result<Connected> {
        with_timeout(async { Ok(self.connector.open(&self.target.config, notified).await?) }).await
    }

    pub fn call_error(&self, failure: Failure) -> CallError {
        if let Failure::Caller(error) = failure {
            return error;
        }
        let message = format!("PostgreSQL at {} {failure}", self.target);
        let retryable = matches!(failure, Failure::Unreachable(_) | Failure::TimedOut);
        CallError { retryable, ..CallError::new(code::MODULE_ERROR, message) }
    }
}

pub(crate) async fn with_timeout<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(OPERATION_TIMEOUT, work).await.unwrap_or(Err(Failure::TimedOut))
}

/// Closes a pooled connection after a failure, because it may be dead or still busy.
pub(crate) fn discard(pooled: Option<Object>) {
    drop(pooled.map(Object::take));
}

impl Connector {
    async fn open(
        &self,
        config: &Config,
        notified: impl Fn(&str) + Send + 'static,
    ) -> Result<Connected, Error> {
        let (client, mut connection) = config.connect(self.tls.clone()).await?;
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message {
                    notified(notification.payload());
                }
            }
        });
        client.batch_execute(&self.setup).await?;
        Ok((client, task))
    }
}

impl Connect for Connector {
    fn connect(&self, config: &Config) -> BoxFuture<'_, Result<Connected, Error>> {
        let config = config.clone();
        Box::pin(async move { self.open(&config, |_| {}).await })
    }
}

/// Converts a duration to the database's unit, capped at a century.
pub(crate) fn micros(ms: u64) -> i64 {
    const CENTURY_MS: u64 = 100 * 365 * 86_400_000;
    ms.min(CENTURY_MS).cast_signed() * 1000
}
