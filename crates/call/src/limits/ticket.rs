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

use super::account::{Account, Decision, PendingRequest, Permit, outcome};

/// The door does not wait through a restart of the limiter, as a call would.
const LIMITER_TIMEOUT: Duration = Duration::from_secs(1);
/// A module cannot be woken by a release, so it is told to ask again this soon.
const RETRY_INTERVAL: Duration = Duration::from_millis(25);
/// How many permits one call may hold. Past this, its oldest permit is released.
const MAX_PERMITS: usize = 4096;

/// Live tickets, by their digest, so that the time of a look-up reveals nothing about them.
#[derive(Default)]
pub struct Tickets(Mutex<HashMap<[u8; 32], Arc<TicketHolder>>>);

/// One call's access to the door. Dropping the ticket revokes it and releases its permits.
pub struct Ticket {
    pub secret: Secret,
    tickets: Arc<Tickets>,
}

/// The call that a ticket names.
pub struct TicketHolder {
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
        let holder = TicketHolder { module: module.to_owned(), account, permits: Mutex::default() };
        self.0.lock().insert(digest(secret.expose().as_bytes()), Arc::new(holder));
        Ticket { secret, tickets: Arc::clone(self) }
    }

    pub fn holder(&self, module: &str, ticket: &[u8]) -> Option<Arc<TicketHolder>> {
        self.0.lock().get(&digest(ticket)).filter(|holder| holder.module == module).cloned()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // A door request that is under way keeps the holder alive, so its permits are cleared here.
        let holder = self.tickets.0.lock().remove(&digest(self.secret.expose().as_bytes()));
        holder.inspect(|holder| holder.permits.lock().held.clear());
    }
}

fn digest(ticket: &[u8]) -> [u8; 32] {
    Sha256::digest(ticket).into()
}

impl TicketHolder {
    pub async fn answer(&self, op: LimitsRequest) -> Result<LimitsAnswer, CallError> {
        let timed_out = |_| CallError::new(code::TIMEOUT, "the limiter does not answer");
        timeout(LIMITER_TIMEOUT, self.perform(op)).await.map_err(timed_out)?
    }

    async fn perform(&self, op: LimitsRequest) -> Result<LimitsAnswer, CallError> {
        let request = match op {
            LimitsRequest::Acquire => return self.acquire().await,
            LimitsRequest::Release { permit } => self.release(&permit),
            LimitsRequest::Throttle { retry_after_ms: pause } => Some(self.account.throttle(pause)),
        };
        if let Some(request) = request {
            outcome(request).await?;
        }
        Ok(LimitsAnswer::Done {})
    }

    async fn acquire(&self) -> Result<LimitsAnswer, CallError> {
        let _want = self.account.want();
        let until = match self.account.try_acquire().await? {
            Decision::Granted(permit) => return Ok(self.grant(permit)),
            Decision::NotBefore(until) => until,
            Decision::Busy { until, .. } => until.min(Instant::now() + RETRY_INTERVAL),
        };
        let wait = until.saturating_duration_since(Instant::now());
        Ok(LimitsAnswer::Wait { retry_after_ms: wait.as_micros().div_ceil(1000).max(1) })
    }

    /// Keeps the permit, under a name that means nothing to the limiter or to another ticket.
    fn grant(&self, permit: Option<Permit>) -> LimitsAnswer {
        let Permits { held, issued } = &mut *self.permits.lock();
        if held.len() == MAX_PERMITS {
            held.pop_first();
        }
        *issued += 1;
        held.extend(permit.map(|permit| (*issued, permit)));
        LimitsAnswer::Granted { permit: format!("p{issued}") }
    }

    fn release(&self, name: &str) -> Option<PendingRequest<()>> {
        let permit = self.permits.lock().held.remove(&name.strip_prefix('p')?.parse().ok()?);
        permit?.release()
    }
}
