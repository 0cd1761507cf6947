//! The limiter. A permit is a short lease that this process renews. If the process dies or loses
//! the database before it releases a permit, the permit expires long before its `holdMs`.

mod batches;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lf_kit::protocol::slots::{Acquire, Grant, Limiter, Outcome, Release, Settings, Throttle};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use self::batches::{Decision, LEASE_MS, UNHELD_PREFIX};
use crate::batcher::Batcher;
use crate::database::{Database, micros};
use crate::failure::Result;
use crate::schema::{Current, Tables};

pub(crate) const TABLES: Tables = Tables {
    part: "limiter",
    steps: &[include_str!("1.sql"), include_str!("2.sql")],
    waits_for_hosts: false,
};

const MAX_CONNECTIONS: usize = 4;
const RENEW_INTERVAL: Duration = Duration::from_secs(2);

const RENEW: &str =
    "UPDATE holds SET renewed = least(lapses, clock() + $2) WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM holds WHERE permit = ANY ($1) FOR UPDATE SKIP LOCKED))";
const THROTTLE: &str = "INSERT INTO throttles VALUES ($1, clock() + $2)
    ON CONFLICT (caller) DO UPDATE SET until = greatest(throttles.until, excluded.until)";
const UNTHROTTLE: &str = "DELETE FROM throttles WHERE caller = $1";

/// The permits that this process renews, each with the time at which its `holdMs` ends.
type Held = watch::Sender<HashMap<String, Instant>>;

pub(crate) struct PostgresLimiter(pub Current<Permits>);

pub(crate) struct Permits {
    acquires: Batcher<Acquire>,
    releases: Batcher<Release>,
    held: Held,
    _renewing: AbortOnDropHandle<()>,
}

impl Permits {
    fn start(database: Arc<Database>) -> Self {
        let (acquires, releases) = (Batcher::start(&database), Batcher::start(&database));
        let held = Held::default();
        let task = tokio::spawn(renew(database, held.clone()));
        Self { acquires, releases, held, _renewing: AbortOnDropHandle::new(task) }
    }

    async fn acquire(&self, request: Acquire) -> Result<Grant> {
        let hold = Duration::from_micros(micros(request.hold_ms).cast_unsigned());
        let permit = match self.acquires.ask(request).await? {
            Decision::Granted { permit } => permit,
            Decision::Denied { wait_micros } => {
                let retry_at =
                    Timestamp::now().checked_add(SignedDuration::from_micros(wait_micros));
                return Ok(Grant::Denied { retry_at: retry_at.unwrap_or(Timestamp::MAX) });
            }
        };
        if !permit.starts_with(UNHELD_PREFIX) {
            let expires_at = Instant::now() + hold;
            self.held.send_if_modified(|held| {
                held.insert(permit.clone(), expires_at).is_none() && held.len() == 1
            });
        }
        Ok(Grant::Granted { permit })
    }
}

async fn renew(database: Arc<Database>, held: Held) {
    while held.subscribe().wait_for(|held| !held.is_empty()).await.is_ok() {
        sleep(RENEW_INTERVAL).await;
        held.send_modify(|held| held.retain(|_, expires_at| *expires_at > Instant::now()));
        let permits = Vec::from_iter(held.borrow().keys().cloned());
        // If this renewal fails, the next one may still come before the lease ends.
        let _ = database.query(RENEW, &[&permits, &micros(LEASE_MS)]).await;
    }
}

impl Limiter for PostgresLimiter {
    fn open(&self, settings: Settings) -> Outcome<'_, ()> {
        Box::pin(async move {
            self.0.open(Database::new(&settings, MAX_CONNECTIONS)?, &TABLES, Permits::start).await
        })
    }

    fn acquire(&self, request: Acquire) -> Outcome<'_, Grant> {
        Box::pin(async move {
            request.check()?;
            self.0.run(async |_, permits| permits.acquire(request).await).await
        })
    }

    fn release(&self, Release { permit }: Release) -> Outcome<'_, ()> {
        self.0.run(async move |_, permits| {
            if !permit.starts_with(UNHELD_PREFIX) {
                permits.held.send_modify(|held| _ = held.remove(&permit));
                permits.releases.ask(Release { permit }).await?;
            }
            Ok(())
        })
    }

    fn throttle(&self, Throttle { key, until, replace }: Throttle) -> Outcome<'_, ()> {
        Box::pin(async move {
            if replace {
                let key = key.clone();
                self.0
                    .run(async move |db, _| db.query(UNTHROTTLE, &[&key]).await.map(drop))
                    .await?;
            }
            let Ok(ms) = until.duration_since(Timestamp::now()).as_millis().try_into() else {
                return Ok(());
            };
            let wait = micros(u64::saturating_add(ms, 1));
            self.0.run(async move |db, _| db.query(THROTTLE, &[&key, &wait]).await.map(drop)).await
        })
    }
}
