//! The URLs that providers deliver events to, and the subscriptions that point providers at them.

mod receive;
pub mod signature;
mod subscriptions;
mod webhook;

pub use receive::{WebhookResponse, Webhooks};
pub use subscriptions::Subscriptions;
pub use webhook::{Webhook, WebhookRequest};
