//! Checks a `fire` post, as Standard Webhooks specifies.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use lf_api::receipts::Receipt;
use sha2::Sha256;

use crate::error::{Error, Result};
use crate::transport::decode;

/// Checks that a post came from the host, unchanged and not long ago.
///
/// ```no_run
/// # fn example(headers: &http::HeaderMap, body: &[u8]) -> Result<(), lf_client::Error> {
/// let receipt = lf_client::Verifier::new("whsec_…")?.verify(headers, body)?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Verifier {
    mac: Hmac<Sha256>,
    tolerance: Duration,
}

impl Verifier {
    /// Takes a listen's [signing key](crate::Listen::signing_key).
    pub fn new(key: &str) -> Result<Self> {
        let key = BASE64.decode(key.trim().trim_start_matches("whsec_")).ok();
        let mac = key.filter(|key| !key.is_empty()).and_then(|key| Hmac::new_from_slice(&key).ok());
        let invalid = || Error::setup("the signing key must be `whsec_…`, from `lf events key`");
        Ok(Self { mac: mac.ok_or_else(invalid)?, tolerance: Duration::from_secs(5 * 60) })
    }

    /// Accepts a timestamp that is this far from now, in place of 5 minutes.
    pub fn tolerance(mut self, tolerance: Duration) -> Self {
        self.tolerance = tolerance;
        self
    }

    /// Returns the post's receipt. `body` must be exactly what was posted.
    pub fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Result<Receipt> {
        let header = |name| {
            let value = headers.get(name).and_then(|value| value.to_str().ok());
            value
                .ok_or(Error::Signature("lacks webhook-id, webhook-timestamp or webhook-signature"))
        };
        let (id, timestamp) = (header("webhook-id")?, header("webhook-timestamp")?);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let is_fresh = |sent| now.abs_diff(Duration::from_secs(sent)) <= self.tolerance;
        if !timestamp.parse().is_ok_and(is_fresh) {
            return Err(Error::Signature("has a timestamp too far from now; it may be a replay"));
        }
        let mac = self.mac.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body);
        let mut signatures = (header("webhook-signature")?.split(' '))
            .filter_map(|signature| BASE64.decode(signature.strip_prefix("v1,")?).ok());
        // `verify_slice` compares in constant time.
        if !signatures.any(|signature| mac.clone().verify_slice(&signature).is_ok()) {
            return Err(Error::Signature("was not signed with this key, or has been changed"));
        }
        decode(body)
    }
}

/// Leaves out the key.
impl std::fmt::Debug for Verifier {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Verifier")
            .field("tolerance", &self.tolerance)
            .finish_non_exhaustive()
    }
}
