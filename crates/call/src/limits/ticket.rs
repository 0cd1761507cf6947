//! The limits door: a module asks before each request that it makes to its provider.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use lf_api::limits::{LimitsAnswer, LimitsRequest};
use lf_base::Secret;
use lf_protocol::{CallError, code};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout};

use super::account::{Account, Permit, Verdict};

/// The door does not wait through a restart of the limiter, as a call would.
const LIMITER_TIMEOUT: Duration = Duration::from_secs(1);
/// A module cannot be woken by a release, so it is told to ask again this soon.
const ASK_AGAIN: Duration = Duration::from_millis(25);
/// Permits that one call may hold. Past this, its oldest is taken back.
const MAX_HELD: usize = 4096;

/// Live tickets, by their digest, so that the time of a look-up tells nothing of any.
#[derive(Default)]
pub struct Tickets(Mutex<HashMap<[u8; 32], Arc<Holder>>>);

/// One call's key to the door. Dropping it kills the key and releases its permits.
pub struct Ticket {
    pub secret: Secret,
    tickets: Arc<Tickets>,
}

/// The call that a ticket names.
pub struct Holder {
    module: String,
    account: Arc<Account>,
    permits: Mutex<Permits>,
}

#[derive(Default)]
struct Permits {
    held: BTreeMap<u64, Permit>,
    issued: u64,
}

impl Tickets {
    pub fn issue(self: &Arc<Self>, module: &str, account: Arc<Account>) -> Ticket {
        let secret = Secret::random();
        let holder = Holder { module: module.to_owned(), account, permits: Mutex::default() };
        self.0.lock().insert(digest(secret.expose().as_bytes()), Arc::new(holder));
        Ticket { secret, tickets: Arc::clone(self) }
    }

    pub fn holder(&self, module: &str, ticket: &[u8]) -> Option<Arc<Holder>> {
        self.0.lock().get(&digest(ticket)).filter(|holder| holder.module == module).cloned()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // A request to the door that is under way holds the rest until it has been answered.
        let holder = self.tickets.0.lock().remove(&digest(self.secret.expose().as_bytes()));
        holder.inspect(|holder| holder.permits.lock().held.clear());
    }
}

fn digest(ticket: &[u8]) -> [u8; 32] {
    Sha256::digest(ticket).into()
}

impl Holder {
    pub async fn answer(&self, op: LimitsRequest) -> Result<LimitsAnswer, CallError> {
        let silent = |_| CallError::new(code::TIMEOUT, "the limiter does not answer");
        timeout(LIMITER_TIMEOUT, self.perform(op)).await.map_err(silent)?
    }

    async fn perform(&self, op: LimitsRequest) -> Result<LimitsAnswer, CallError> {
        let errand = match op {
            LimitsRequest::Acquire => return self.acquire().await,
            LimitsRequest::Release { permit } => {
                self.take(&permit).and_then(|mut permit| permit.release())
            }
            LimitsRequest::Throttle { retry_after_ms } => {
                Some(self.account.throttle(retry_after_ms))
            }
        };
        if let Some(errand) = errand {
            errand.outcome().await?;
        }
        Ok(LimitsAnswer::Done {})
    }

    async fn acquire(&self) -> Result<LimitsAnswer, CallError> {
        let until = match self.account.ask().await? {
            Verdict::Granted(permit) => {
                return Ok(LimitsAnswer::Granted { permit: self.keep(permit) });
            }
            Verdict::NotBefore(until) => until,
            Verdict::Busy { until, .. } => until.min(Instant::now() + ASK_AGAIN),
        };
        let wait = until.saturating_duration_since(Instant::now());
        Ok(LimitsAnswer::Wait { retry_after_ms: wait.as_micros().div_ceil(1000).max(1) })
    }

    /// The module gets a name of our own, which means nothing to the limiter or to another ticket.
    fn keep(&self, permit: Permit) -> String {
        let Permits { held, issued } = &mut *self.permits.lock();
        if held.len() == MAX_HELD {
            held.pop_first();
        }
        *issued += 1;
        held.insert(*issued, permit);
        format!("p{issued}")
    }

    fn take(&self, name: &str) -> Option<Permit> {
        self.permits.lock().held.remove(&name.strip_prefix('p')?.parse().ok()?)
    }
}
