//! The URLs that providers deliver events to, and the subscriptions that point providers at them.
//!
//! `intake` verifies a delivery and puts it on disk before it is answered. `reader` then has the
//! module read it into events, as often as that takes, and `history` shows and replays it.
//! `sender` plays the provider, for someone who tries a module.

mod attempts;
mod body;
mod delivery;
mod expiry;
mod history;
mod intake;
mod kept;
mod manifests;
mod pinning;
mod reader;
mod reading;
mod redact;
mod refusals;
mod registrar;
mod reply;
mod sender;
pub mod signature;
mod subscription;
mod subscriptions;
mod unused;
mod updater;
mod webhook;

pub use body::MAX_BODY;
pub(crate) use delivery::sealed_request;
pub use history::WebhookHistory;
pub use intake::{UNVERIFIED, WebhookResponse, Webhooks};
pub(crate) use reader::Reader;
pub use reply::WebhookReply;
pub use sender::WebhookSender;
pub(crate) use subscriptions::Scope;
pub use subscriptions::Subscriptions;
pub use webhook::{Webhook, WebhookRequest};
