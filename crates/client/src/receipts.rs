//! Looking at receipts without claiming them, and moving one by hand.

use std::time::Duration;

use http::Method;
use lf_api::receipts::{Receipt, ReceiptPage, ReceiptState};
use lf_protocol::display_duration;
use serde::de::IgnoredAny;

use super::{Client, Error, segment};

/// Which receipts [`Client::receipts`] asks for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReceiptQuery {
    /// Only this listen's.
    pub listen: Option<String>,
    /// Only those in this state.
    pub state: Option<ReceiptState>,
    /// At most this many, up to 1,000. The default is 50.
    pub limit: Option<usize>,
    /// Those that came after the page whose `next` this is. Without it, the newest.
    pub after: Option<u64>,
    /// How long to wait if there are none yet, up to a minute.
    pub wait: Duration,
}

impl Client {
    /// Some receipts, oldest first. It claims none.
    pub async fn receipts(&self, query: &ReceiptQuery) -> Result<ReceiptPage, Error> {
        let pairs = (
            ("listen", &query.listen),
            ("state", query.state),
            ("limit", query.limit),
            ("after", &query.after),
            ("wait", display_duration(query.wait).to_string()),
        );
        let pairs = serde_urlencoded::to_string(pairs).map_err(Error::setup)?;
        self.ask(Method::GET, &format!("/v1/events?{pairs}")).await
    }

    /// One receipt, with its state.
    pub async fn receipt(&self, id: &str) -> Result<Receipt, Error> {
        self.ask(Method::GET, &route(id)).await
    }

    /// Makes a receipt pending now, whatever its state.
    pub async fn replay(&self, id: &str) -> Result<(), Error> {
        self.ask::<IgnoredAny>(Method::POST, &(route(id) + "/replay")).await.map(drop)
    }

    /// Settles a receipt undelivered.
    pub async fn discard(&self, id: &str) -> Result<(), Error> {
        self.ask::<IgnoredAny>(Method::POST, &(route(id) + "/discard")).await.map(drop)
    }
}

fn route(id: &str) -> String {
    format!("/v1/events/{}", segment(id))
}
