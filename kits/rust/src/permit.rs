//! The host's permission to send one request to the provider.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Handle;

use crate::Result;
use crate::door::Door;

/// Permission to send one request to the provider, from [`Ctx::permit`](crate::Ctx::permit). If it
/// is dropped, it is released in the background.
#[must_use = "hold it until the provider has answered"]
pub struct Permit(Option<Grant>);

struct Grant {
    door: Arc<Door>,
    id: String,
}

#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Outcome {
    Granted { permit: String },
    Wait { retry_after_ms: f64 },
}

impl Permit {
    /// Without a door the host has counted the whole call, and there is nobody to ask.
    pub(crate) async fn acquire(door: Option<&Arc<Door>>) -> Result<Self> {
        let Some(door) = door else { return Ok(Self(None)) };
        loop {
            let answer = door.post(&json!({"op": "acquire"})).await?;
            match door.read(&answer)? {
                Outcome::Granted { permit } => {
                    return Ok(Self(Some(Grant { door: Arc::clone(door), id: permit })));
                }
                Outcome::Wait { retry_after_ms } => {
                    tokio::time::sleep(Duration::try_from_secs_f64(retry_after_ms / 1e3)?).await;
                }
            }
        }
    }

    /// Says that the request is over.
    pub async fn release(mut self) -> Result<()> {
        let Some(grant) = self.0.take() else { return Ok(()) };
        grant.release().await
    }

    /// Says that the provider asked for a pause, as with a 429, and that the request is over. The
    /// host holds every request of the same credential or install for `retry_after`.
    pub async fn throttled(self, retry_after: Duration) -> Result<()> {
        // Throttle before releasing, because the release would let a waiter through.
        if let Some(Grant { door, .. }) = &self.0 {
            let ms = u64::try_from(retry_after.as_millis()).unwrap_or(u64::MAX);
            door.post(&json!({"op": "throttle", "retryAfterMs": ms})).await?;
        }
        self.release().await
    }
}

impl Grant {
    async fn release(self) -> Result<()> {
        self.door.post(&json!({"op": "release", "permit": self.id})).await.map(drop)
    }
}

impl Drop for Permit {
    /// A failure needs no report: the host releases what is left when the call answers.
    fn drop(&mut self) {
        if let Some(grant) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(grant.release());
        }
    }
}
