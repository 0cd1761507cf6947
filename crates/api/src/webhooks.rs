//! What providers have sent to webhooks, and the requests that send, list, replay and discard it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lf_protocol::slots::queue::ItemState;
use serde::{Deserialize, Serialize};

/// One request that a provider sent to a webhook.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct WebhookDelivery {
    /// The name by which the delivery is shown and replayed.
    pub id: String,
    /// The module that reads the delivery. Empty if the URL named no webhook.
    pub module: String,
    /// The connection or install that the webhook belongs to. Empty if the URL named no webhook.
    pub entry: String,
    /// When `lf` received the delivery.
    #[serde(serialize_with = "crate::time_formats::instant")]
    #[cfg_attr(feature = "host", schemars(with = "String", extend("format" = "date-time")))]
    pub received_at: Timestamp,
    /// How far the delivery has got.
    pub state: WebhookDeliveryState,
    /// How many times `lf` has begun to read the delivery, since it arrived or was replayed.
    pub attempts: u32,
    /// The provider's own id for the delivery.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery_id: Option<String>,
    /// The request's `content-type`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// The size of the body in bytes, if the delivery was kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<usize>,
    /// How many events the module has found in the delivery, once it has read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events: Option<usize>,
    /// The word for why the delivery was refused, such as `signature_invalid`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Why the delivery was refused, or why the last attempt to read it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The body in base64, less the manifest's `redactFields`. Only a kept delivery that was looked
    /// up has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}

/// How far a webhook's delivery has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum WebhookDeliveryState {
    /// The delivery is on disk, and its module is still to read it.
    #[default]
    Pending,
    /// The delivery has been read or discarded.
    Done,
    /// Every attempt to read the delivery failed. It is kept until it is replayed or discarded.
    Dead,
    /// The delivery was not taken, and its body was not kept.
    Refused,
}

impl WebhookDeliveryState {
    /// The state of such a delivery's item. A refused delivery has none.
    #[doc(hidden)]
    pub fn of_item(self) -> Option<ItemState> {
        match self {
            Self::Pending => Some(ItemState::Pending),
            Self::Done => Some(ItemState::Done),
            Self::Dead => Some(ItemState::Dead),
            Self::Refused => None,
        }
    }
}

/// Some deliveries, oldest first.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct WebhookPage {
    /// The deliveries, without their bodies.
    pub deliveries: Vec<WebhookDelivery>,
    /// Pass this as `after` to get the kept deliveries that follow.
    pub next: u64,
}

/// Which deliveries to list.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WebhookQuery {
    /// Only this module's deliveries.
    pub module: Option<String>,
    /// Only the deliveries in this state.
    pub state: Option<WebhookDeliveryState>,
    /// At most this many, up to 1,000. The default is 50.
    pub limit: Option<usize>,
    /// Only the kept deliveries that follow the page whose `next` this is. By default, the newest.
    pub after: Option<u64>,
}

/// Which deliveries to replay or discard.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct WebhookSelection {
    /// The module whose deliveries are meant.
    pub module: String,
    /// The state of those deliveries. The default is `dead`.
    pub state: Option<WebhookDeliveryState>,
}

/// How often one webhook has refused deliveries for one cause, since the host started.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct WebhookRefusals {
    /// The webhook's module. Empty if the URLs named no webhook.
    pub module: String,
    /// The webhook's entry. Empty if the URLs named no webhook.
    pub entry: String,
    /// The `error` of the answers, such as `signature_invalid`.
    pub cause: String,
    /// How many deliveries were refused.
    pub count: u64,
    /// Why the last of them was refused.
    pub error: String,
}

/// A delivery for the host to sign and take in, as if its provider had sent it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct WebhookSend {
    /// The body in base64.
    pub body: String,
    /// The request's headers. The host adds a signature, a delivery id and the content type of
    /// JSON, unless they are here.
    pub headers: BTreeMap<String, String>,
    /// The query of the request's URL, without the `?`.
    pub query: Option<String>,
    /// Chooses the webhook by its entry, if the module has several.
    pub entry: Option<String>,
    /// Chooses the webhook that serves this listen.
    pub listen: Option<String>,
    /// The scheme to sign with, such as `hmac_sha256_hex`, in place of the manifest's.
    pub scheme: Option<String>,
    /// The header for the signature, in place of the manifest's or the scheme's.
    pub signature_header: Option<String>,
    /// Gives `checkInbound` the request with `replayed: true`, so that it needs no signature.
    pub verified: bool,
}

/// What became of a delivery that the host was asked to send.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct WebhookSent {
    /// The entry of the webhook that it went to.
    pub entry: String,
    /// The delivery as it was kept or refused. Absent if the request only got a reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery: Option<WebhookDelivery>,
    /// Whether its id has been seen before. `delivery` is then the earlier one, if that is kept.
    pub duplicate: bool,
    /// The module's own answer to the provider, or the host's answer to a handshake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<ProviderReply>,
}

/// An answer that a provider would have got.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ProviderReply {
    /// The HTTP status.
    pub status: u16,
    /// The body, which may be empty.
    pub body: String,
}
