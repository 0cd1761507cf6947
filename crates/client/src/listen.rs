//! Creating a listen, claiming its receipts, and settling them.

use std::time::Duration;

use http::Method;
use lf_api::control::Cleared;
use lf_api::listens::{CreatedListen, ListenDeleted, ListenRequest};
use lf_api::receipts::{
    ClaimRequest, Claimed, Claims, DiscardQuery, Moved, Receipt, ReceiptState, Renewal, Settled,
    SigningKey,
};
use lf_base::clock::millis;

use crate::error::Result;
use crate::transport::{Transport, with_query};

/// One listen of a host, and how to claim from it. Made by
/// [`Client::listen`](crate::Client::listen).
///
/// ```no_run
/// # async fn example() -> Result<(), lf_client::Error> {
/// let welcome = lf_client::Client::discover()?.listen("welcome");
/// loop {
///     let receipts = welcome.claim(100, std::time::Duration::from_secs(30)).await?;
///     receipts.iter().for_each(|receipt| println!("{}", receipt.event));
///     welcome.ack(&receipts).await?;
/// }
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Listen {
    pub(crate) transport: Transport,
    pub(crate) route: String,
    pub(crate) lease: Option<Duration>,
}

impl Listen {
    /// Holds claims for this long, in place of 30 s. A receipt that is not settled by then is
    /// offered again.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// Creates the listen, or replaces the one that was created with this name.
    pub async fn put(&self, request: &ListenRequest) -> Result<CreatedListen> {
        self.transport.send_json(Method::PUT, &self.route, request).await
    }

    /// The listen, if an application has created it.
    pub async fn get(&self) -> Result<CreatedListen> {
        self.transport.send(Method::GET, &self.route).await
    }

    /// Deletes a created listen, and returns whether there was one. Its receipts are kept.
    pub async fn delete(&self) -> Result<bool> {
        Ok(self.transport.send::<ListenDeleted>(Method::DELETE, &self.route).await?.deleted)
    }

    /// Takes up to `max` receipts (at most 1,000), oldest first. If there are none, it waits for
    /// the first for up to `wait` (at most a minute).
    pub async fn claim(&self, max: usize, wait: Duration) -> Result<Vec<Receipt>> {
        let request = ClaimRequest {
            max: Some(u32::try_from(max).unwrap_or(u32::MAX)),
            wait_ms: Some(millis(wait)),
            lease_ms: self.lease.map(millis),
        };
        let route = format!("{}/claim", self.route);
        Ok(self.transport.post::<Claimed>(&route, &request).await?.receipts)
    }

    /// Holds claimed receipts for another [lease](Self::lease). Returns how many of the claims
    /// still held.
    pub async fn renew(&self, receipts: impl IntoIterator<Item = &Receipt>) -> Result<u64> {
        self.settle("renew", Renewal { claims: claims(receipts), lease_ms: self.lease.map(millis) })
            .await
    }

    /// Settles claimed receipts as done. Returns how many of the claims still held.
    pub async fn ack(&self, receipts: impl IntoIterator<Item = &Receipt>) -> Result<u64> {
        self.settle("ack", Claims { claims: claims(receipts), error: None }).await
    }

    /// Settles claimed receipts as failed, to be offered again after a pause. Returns how many of
    /// the claims still held.
    pub async fn nack(
        &self,
        receipts: impl IntoIterator<Item = &Receipt>,
        error: &str,
    ) -> Result<u64> {
        self.settle("nack", Claims { claims: claims(receipts), error: Some(error.into()) }).await
    }

    /// Makes all the listen's dead receipts pending again, and returns their number.
    pub async fn replay(&self) -> Result<u64> {
        let route = format!("{}/replay", self.route);
        Ok(self.transport.send::<Moved>(Method::POST, &route).await?.moved)
    }

    /// Settles all the dead or all the pending receipts undelivered, and returns their number.
    pub async fn discard(&self, state: ReceiptState) -> Result<u64> {
        let route = with_query(&format!("{}/discard", self.route), &DiscardQuery { state })?;
        Ok(self.transport.send::<Moved>(Method::POST, &route).await?.moved)
    }

    /// Goes on with the posts that the application has stopped with a 410, or paused with a 429.
    /// Returns whether they were stopped or paused.
    pub async fn resume(&self) -> Result<bool> {
        let route = format!("{}/resume", self.route);
        Ok(self.transport.send::<Cleared>(Method::POST, &route).await?.cleared > 0)
    }

    /// The Standard Webhooks key (`whsec_…`) that the host signs this listen's posts with. Fails
    /// unless the listen has `fire: {url}` and no `secretEnv`.
    pub async fn signing_key(&self) -> Result<String> {
        let route = format!("{}/key", self.route);
        Ok(self.transport.send::<SigningKey>(Method::GET, &route).await?.key)
    }

    /// Replaces the [signing key](Self::signing_key) from the next post on. Returns the new key.
    pub async fn rotate_signing_key(&self) -> Result<String> {
        let route = format!("{}/key", self.route);
        Ok(self.transport.send::<SigningKey>(Method::POST, &route).await?.key)
    }

    async fn settle(&self, verb: &str, claims: impl serde::Serialize) -> Result<u64> {
        let route = format!("{}/{verb}", self.route);
        Ok(self.transport.post::<Settled>(&route, &claims).await?.settled)
    }
}

fn claims<'a>(receipts: impl IntoIterator<Item = &'a Receipt>) -> Vec<String> {
    receipts.into_iter().filter_map(|receipt| receipt.claim.clone()).collect()
}
