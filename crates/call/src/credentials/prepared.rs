//! A credential in the form that a call sends, kept so that most calls read and decrypt nothing.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use lf_base::Secret;
use lf_protocol::CallError;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::call_credential::CallCredential;
use super::choose::choose;
use super::stored::Credentials;
use crate::modules::Instance;

/// This host's own changes count at once. The age matters only if another process writes to a
/// store that is not made to be shared.
const MAX_AGE: Duration = Duration::from_secs(5);

pub(crate) struct Prepared {
    credential: CallCredential,
    pub wire: Box<RawValue>,
    pub settings: Option<Box<RawValue>>,
    pub secrets: Arc<[Secret]>,
}

#[derive(Clone)]
struct Kept {
    prepared: Arc<Prepared>,
    /// [`Credentials::changes`] and the time, from before the store was read.
    changes: u64,
    read_at: Instant,
}

impl Prepared {
    pub fn new(credential: CallCredential) -> Arc<Self> {
        let (wire, secrets) = (credential.to_wire(), credential.secrets().into());
        Arc::new(Self { settings: credential.settings(), credential, wire, secrets })
    }

    /// As [`choose`]. A shared store is always read, since any host may have changed it.
    pub async fn choose(
        credentials: &Credentials,
        instance: &Instance,
        using: Option<&str>,
    ) -> Result<Arc<Self>, CallError> {
        let (changes, now) = (credentials.changes(), Instant::now());
        match instance.by_connection.get::<Kept>(using) {
            // The secrets of a connection that has been deleted go too.
            Some(kept) if kept.changes < changes => instance.by_connection.clear::<Kept>(),
            Some(kept) if now < kept.read_at + MAX_AGE => return Ok(kept.prepared),
            _ => {}
        }
        let prepared = Self::new(Box::pin(choose(credentials, instance, using)).await?);
        if !credentials.is_shared() {
            let kept = Kept { prepared: Arc::clone(&prepared), changes, read_at: now };
            instance.by_connection.insert(using, kept);
        }
        Ok(prepared)
    }
}

impl Deref for Prepared {
    type Target = CallCredential;

    fn deref(&self) -> &CallCredential {
        &self.credential
    }
}
