//! How a provider's webhooks are verified, and what a listen may say.

use serde::{Deserialize, Serialize};

use crate::wire::objects;

objects! {
    /// How a provider's webhooks are verified.
    pub struct Inbound {
        /// The segment of the webhook's URL that names the provider. It may not be empty.
        required provider_key: String,
        /// How deliveries are signed.
        required scheme: Scheme,
        /// The headers that may hold the signature, in lower case, in place of the scheme's own.
        /// The first one present counts. Not allowed with the scheme `module`.
        optional signature_headers: Vec<String>,
        /// The unsigned requests that `lf` answers itself. Not allowed with the scheme `module`.
        optional intercepts: Vec<Intercept>,
        /// Who sets the signing key. The default is `installer`.
        optional secret_issued_by: SecretIssuer,
        /// Where the provider puts its id for a delivery, by which `lf` drops a repeat.
        optional delivery_id: Option<DeliveryId>,
        /// The only headers that `lf` stores with a request, beside its content type and delivery
        /// id. By default, a request that the module has verified keeps them all.
        optional capture_headers: Option<Vec<String>>,
        /// The members of the body, the form or the query that `lf` removes before it stores a
        /// request.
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
    /// The body's HMAC-SHA256 in hex, with or without `sha256=`, in `x-hub-signature-256`.
    HmacSha256Hex,
    /// Airtable's: the same HMAC, keyed by the base64-decoded secret, in `x-airtable-content-mac`.
    AirtableMac,
    /// Attio's: the same HMAC in hex, in `attio-signature`.
    Attio,
    /// Affinity's: the same HMAC in hex or base64, in `x-affinity-webhook-signature`.
    AffinityHexOrB64,
    /// Slack's: an HMAC of a timestamp and the body, in `x-slack-signature`.
    SlackV0,
    /// Telegram's: the secret itself, in `x-telegram-bot-api-secret-token`.
    TelegramSecretToken,
    /// The protocol's own: the body's HMAC-SHA256 in hex, in `x-listen-fire-signature`.
    #[default]
    Remote,
    /// The module verifies each request itself. Use this scheme exactly when `methods` lists
    /// `checkInbound`.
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
    /// Whoever installs the module, as the install's `webhook_secret`. A subscription's `secret`
    /// takes its place.
    #[default]
    Installer,
    /// The provider. Only a subscription's `secret` counts.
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
