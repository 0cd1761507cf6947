//! The deliveries that providers have sent to a host's webhooks.

use http::Method;
use lf_api::control::Empty;
use lf_api::receipts::Moved;
use lf_api::webhooks::{
    WebhookDelivery, WebhookDeliveryState, WebhookPage, WebhookQuery, WebhookSelection,
    WebhookSend, WebhookSent,
};

use crate::error::Result;
use crate::transport::{Transport, module_route, segment, with_query};

/// Sends, lists, replays and discards the deliveries of all webhooks.
#[derive(Clone)]
pub struct Webhooks(pub(crate) Transport);

impl Webhooks {
    /// Has the host sign a delivery as the module's provider would, and take it in. A delivery that
    /// is refused is an answer, and not an error.
    pub async fn send(&self, module: &str, send: &WebhookSend) -> Result<WebhookSent> {
        self.0.post(&(module_route(module) + "/webhook"), send).await
    }

    /// Lists deliveries, oldest first, without their bodies.
    pub async fn list(&self, query: &WebhookQuery) -> Result<WebhookPage> {
        self.0.send(Method::GET, &with_query("/v1/webhooks", query)?).await
    }

    /// One delivery, with its body if it was kept.
    pub async fn get(&self, id: &str) -> Result<WebhookDelivery> {
        self.0.send(Method::GET, &format!("/v1/webhooks/{}", segment(id))).await
    }

    /// Has a delivery's module read it again. Events that were found before make no new receipts.
    pub async fn replay(&self, id: &str) -> Result<()> {
        self.post(&format!("/v1/webhooks/{}/replay", segment(id))).await.map(drop)
    }

    /// Marks a delivery as done without reading it.
    pub async fn discard(&self, id: &str) -> Result<()> {
        self.post(&format!("/v1/webhooks/{}/discard", segment(id))).await.map(drop)
    }

    /// Replays all of a module's deliveries that are in `state`, and returns how many there were.
    pub async fn replay_all(&self, module: &str, state: WebhookDeliveryState) -> Result<u64> {
        let selection = WebhookSelection { module: module.into(), state: Some(state) };
        self.post(&with_query("/v1/webhooks/replay", &selection)?).await
    }

    /// Discards all of a module's deliveries that are in `state`, and returns how many there were.
    pub async fn discard_all(&self, module: &str, state: WebhookDeliveryState) -> Result<u64> {
        let selection = WebhookSelection { module: module.into(), state: Some(state) };
        self.post(&with_query("/v1/webhooks/discard", &selection)?).await
    }

    /// Gives up on withdrawing a subscription that no listen needs. The provider is not told.
    /// `name` is `module/entry`.
    pub async fn forget(&self, name: &str) -> Result<()> {
        let route = format!("/v1/subscriptions/{}", segment(name));
        self.0.send::<Empty>(Method::DELETE, &route).await.map(drop)
    }

    async fn post(&self, route: &str) -> Result<u64> {
        Ok(self.0.send::<Moved>(Method::POST, route).await?.moved)
    }
}
