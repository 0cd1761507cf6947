//! Taking a listen's receipts, and settling them.

use std::time::Duration;

use http::Method;
use lf_api::receipts::{Receipt, ReceiptState};
use serde::Deserialize;
use serde_json::json;

use super::{Client, Error, segment};

/// One listen of a host, and how to claim from it. Made by [`Client::listen`].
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
    client: Client,
    route: String,
    lease: Option<Duration>,
}

#[derive(Deserialize)]
struct Claimed {
    receipts: Vec<Receipt>,
}

#[derive(Deserialize)]
struct Count {
    #[serde(rename = "settled", alias = "moved")]
    receipts: u64,
}

impl Client {
    /// The listen of this name. Whether there is one shows at the first request.
    pub fn listen(&self, name: &str) -> Listen {
        Listen {
            client: self.clone(),
            route: format!("/v1/listens/{}", segment(name)),
            lease: None,
        }
    }
}

impl Listen {
    /// Holds claims for this long, in place of 30 s. A receipt that is not settled by then is
    /// offered again.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// Takes up to `max` receipts (at most 1,000), oldest first. If there are none, it waits for
    /// the first for up to `wait` (at most a minute).
    pub async fn claim(&self, max: usize, wait: Duration) -> Result<Vec<Receipt>, Error> {
        let millis = |it: Duration| u64::try_from(it.as_millis()).unwrap_or(u64::MAX);
        let mut body = json!({ "max": max, "waitMs": millis(wait) });
        if let Some(lease) = self.lease {
            body["leaseMs"] = millis(lease).into();
        }
        let route = format!("{}/claim", self.route);
        Ok(self.client.submit::<Claimed>(Method::POST, &route, &body).await?.receipts)
    }

    /// Settles claimed receipts as done. Gives how many were still held.
    pub async fn ack(&self, receipts: impl IntoIterator<Item = &Receipt>) -> Result<u64, Error> {
        self.count("ack", json!({ "claims": claims(receipts) })).await
    }

    /// Gives claimed receipts back as failed, to be offered again after a pause. Gives how many
    /// were still held.
    pub async fn nack(
        &self,
        receipts: impl IntoIterator<Item = &Receipt>,
        error: &str,
    ) -> Result<u64, Error> {
        self.count("nack", json!({ "claims": claims(receipts), "error": error })).await
    }

    /// Makes all its dead receipts pending again, and gives their number.
    pub async fn replay(&self) -> Result<u64, Error> {
        self.count("replay", json!({})).await
    }

    /// Settles all its dead or all its pending receipts undelivered, and gives their number.
    pub async fn discard(&self, state: ReceiptState) -> Result<u64, Error> {
        let query = serde_urlencoded::to_string([("state", state)]).map_err(Error::setup)?;
        self.count(&format!("discard?{query}"), json!({})).await
    }

    async fn count(&self, verb: &str, body: serde_json::Value) -> Result<u64, Error> {
        let route = format!("{}/{verb}", self.route);
        Ok(self.client.submit::<Count>(Method::POST, &route, &body).await?.receipts)
    }
}

fn claims<'a>(receipts: impl IntoIterator<Item = &'a Receipt>) -> Vec<&'a str> {
    receipts.into_iter().filter_map(|receipt| receipt.claim.as_deref()).collect()
}
