//! How a provider's webhooks are verified, and what a listen may say.

use serde::{Deserialize, Serialize};

use crate::wire::objects;

objects! {
    /// How a provider's webhooks are verified.
    pub struct Inbound {
        /// The provider's segment of the webhook URL.
        required provider_key: String,
        /// How deliveries are signed.
        required scheme: Scheme,
        /// The headers that may hold the signature, in lower case. The first one present counts.
        optional signature_headers: Vec<String>,
        /// The unsigned requests that the host answers itself.
        optional intercepts: Vec<Intercept>,
        /// Who sets the signing key.
        optional secret_issued_by: SecretIssuer,
        /// Where the provider puts its id for a delivery.
        optional delivery_id: Option<DeliveryId>,
        /// The only headers that a kept request keeps, beside its content type and delivery id.
        optional capture_headers: Option<Vec<String>>,
        /// The members of the body, the form or the query that are removed before it is kept.
        optional redact_fields: Vec<String>,
    }

    /// Where a provider puts its id for a delivery.
    pub struct DeliveryId {
        /// The header that holds it.
        required header: String,
    }

    /// One key of a listen's `config`.
    pub struct ListenKey {
        /// The key.
        required key: String,
        /// Whether a listen must give it.
        optional required: bool,
        /// What its value must be.
        optional format: Option<ListenFormat>,
    }
}

/// How a delivery is signed. An unknown scheme refuses the manifest, so that none goes unverified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scheme {
    /// The hex HMAC-SHA256 of the body.
    HmacSha256Hex,
    /// Airtable's, keyed by the base64-decoded secret.
    AirtableMac,
    /// Attio's.
    Attio,
    /// Affinity's, in hex or base64.
    AffinityHexOrB64,
    /// Slack's, over a timestamp and the body.
    SlackV0,
    /// Telegram's: the secret itself.
    TelegramSecretToken,
    /// The protocol's own `x-listen-fire-signature`.
    #[default]
    Remote,
    /// The module checks each request itself, in `checkInbound`.
    Module,
}

/// An unsigned request that the host answers itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Intercept {
    /// Slack's challenge, which is echoed.
    SlackUrlVerification,
}

/// Who sets the key that deliveries are signed with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretIssuer {
    /// Whoever installs the module.
    #[default]
    Installer,
    /// The provider, when the webhook is registered.
    Provider,
}

/// What the value of a [`ListenKey`] must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ListenFormat {
    /// A cron expression.
    Cron,
    /// A time zone's name.
    Timezone,
    /// A list of field names.
    Fields,
    /// A list of strings.
    Strings,
}
