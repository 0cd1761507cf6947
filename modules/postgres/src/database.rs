//! Connections to one schema: a pool for statements, and single ones for long work.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Connect, Manager, ManagerConfig, Object, Pool};
use futures_util::future::BoxFuture;
use lf_kit::protocol::slots::Settings;
use lf_kit::protocol::{CallError, code};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Error, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::failure::Failure;
use crate::target::Target;

/// The longest that an operation takes, its wait for a connection included.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

/// Every statement has an index made for it. Left to its statistics, the planner would prepare
/// scans while the tables are small, and keep them when they have grown. The timeouts free the
/// locks of a host that has frozen, and a write is durable whatever the server's default.
const SESSION: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET plan_cache_mode = force_generic_plan;
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = '10s'; SET idle_in_transaction_session_timeout = '5s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";

/// For a connection whose work takes as long as the store is large.
pub(crate) const UNHURRIED: &str =
    "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0";

pub(crate) type Params<'a> = [&'a (dyn ToSql + Sync)];

pub(crate) struct Database {
    pub target: Target,
    dialer: Dialer,
    pool: Pool,
}

#[derive(Clone)]
struct Dialer {
    tls: MakeRustlsConnect,
    setup: Arc<str>,
}

impl Database {
    /// Connects to nothing yet.
    pub fn new(settings: &Settings, connections: usize) -> Result<Self, CallError> {
        let refusal = |why: String| CallError::new(code::BAD_REQUEST, why);
        let target = Target::of(settings).map_err(refusal)?;
        let tls = target.tls.connector().map_err(|why| refusal(format!("settings.url: {why}")))?;
        let dialer = Dialer {
            tls,
            setup: format!("SET search_path = {}; {SESSION}", target.identifier()).into(),
        };
        let manager =
            Manager::from_connect(target.config.clone(), dialer.clone(), ManagerConfig::default());
        let pool = Pool::builder(manager).max_size(connections).build();
        Ok(Self { target, dialer, pool: pool.map_err(|why| refusal(why.to_string()))? })
    }

    pub async fn query(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>, Failure> {
        let mut lent = None;
        let work = async {
            let client = self.lend(&mut lent).await?;
            Ok(client.query(&client.prepare_cached(sql).await?, params).await?)
        };
        let outcome = patiently(work).await;
        give_back(lent, &outcome);
        outcome
    }

    /// For a statement that gives one row.
    pub async fn row(&self, sql: &str, params: &Params<'_>) -> Result<Row, Failure> {
        let row = self.query(sql, params).await?.pop();
        row.ok_or_else(|| Failure::Damaged("one is missing".into()))
    }

    /// Puts a pooled connection in `place`, which outlives a wait that is given up.
    pub async fn lend<'a>(&self, place: &'a mut Option<Object>) -> Result<&'a Object, Failure> {
        Ok(place.insert(self.pool.get().await?))
    }

    /// A connection outside the pool, which closes when the client is dropped. The task ends with it.
    pub async fn connect(
        &self,
        notified: impl Fn(&str) + Send + 'static,
    ) -> Result<(Client, JoinHandle<()>), Failure> {
        patiently(async { Ok(self.dialer.dial(&self.target.config, notified).await?) }).await
    }

    pub fn failed(&self, failure: Failure) -> CallError {
        failure.at(&self.target)
    }
}

pub(crate) async fn patiently<T>(
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    timeout(PATIENCE, work).await.unwrap_or(Err(Failure::Silent))
}

/// A connection that has failed its caller may be dead, or still busy, so the pool forgets it.
pub(crate) fn give_back<T>(lent: Option<Object>, outcome: &Result<T, Failure>) {
    if let (Some(client), Err(_)) = (lent, outcome) {
        drop(Object::take(client));
    }
}

impl Dialer {
    async fn dial(
        &self,
        config: &Config,
        notified: impl Fn(&str) + Send + 'static,
    ) -> Result<(Client, JoinHandle<()>), Error> {
        let (client, mut connection) = config.connect(self.tls.clone()).await?;
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(it) = message {
                    notified(it.payload());
                }
            }
        });
        client.batch_execute(&self.setup).await?;
        Ok((client, task))
    }
}

impl Connect for Dialer {
    fn connect(&self, config: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        let config = config.clone();
        Box::pin(async move { self.dial(&config, |_| {}).await })
    }
}

/// A task that ends with its owner.
pub(crate) struct Owned(pub JoinHandle<()>);

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.abort();
    }
}
