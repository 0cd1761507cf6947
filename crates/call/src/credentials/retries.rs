//! Spaces out the refreshes of a connection whose provider is failing.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use lf_base::Backoff;
use lf_protocol::{CallError, code};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::call_credential::CallCredential;
use super::keeper::connection_path;
use crate::dispatch::refusal;

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(120));
/// The longest `Retry-After` that is honoured.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(900);

/// The connections whose last refresh failed, by path.
#[derive(Default)]
pub struct Retries(Mutex<HashMap<String, Failures>>);

struct Failures {
    attempt: Attempt,
    count: u32,
    next_try: Instant,
    message: String,
}

/// What a refresh was tried with. Once any of it changes, earlier failures no longer count.
type Attempt = (String, Option<Timestamp>, String);

impl Retries {
    /// Repeats the last failure, until it is time to try again.
    pub fn check(&self, credential: &CallCredential) -> Result<(), CallError> {
        match self.0.lock().get(&path(credential)) {
            Some(last) if Instant::now() < last.next_try && last.attempt == attempt(credential) => {
                Err(last.error())
            }
            _ => Ok(()),
        }
    }

    /// Counts a failure, and returns the error that calls get for it.
    pub fn fail(
        &self,
        credential: &CallCredential,
        message: String,
        retry_after: Option<Duration>,
    ) -> CallError {
        let (path, attempt, mut all) = (path(credential), attempt(credential), self.0.lock());
        let earlier = all.get(&path).filter(|last| last.attempt == attempt);
        let count = earlier.map_or(1, |last| last.count.saturating_add(1));
        let asked = retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
        let next_try = Instant::now() + BACKOFF.jittered(count).max(asked);
        let failures = Failures { attempt, count, next_try, message };
        all.entry(path).insert_entry(failures).get().error()
    }

    pub fn clear(&self, credential: &CallCredential) {
        self.0.lock().remove(&path(credential));
    }
}

impl Failures {
    fn error(&self) -> CallError {
        let retry_after = Some(self.next_try.saturating_duration_since(Instant::now()));
        CallError { retryable: true, retry_after, ..refusal(code::TRANSPORT, &self.message) }
    }
}

fn path(credential: &CallCredential) -> String {
    connection_path(&credential.module, &credential.connection)
}

fn attempt(credential: &CallCredential) -> Attempt {
    (credential.record.fingerprint(), credential.record.renewed_at, credential.install_digest())
}
