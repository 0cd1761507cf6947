//! What providers have sent to webhooks, and the requests that list, replay and discard it.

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
