//! A module's `webhook`: how its provider signs deliveries, if the manifest does not say.

use http::HeaderName;
use lf_yaml::Value;
use serde::Deserialize;

use crate::scalars::{header_name, non_empty};

const DEFAULT_HEADER: HeaderName = HeaderName::from_static("x-hub-signature-256");

/// Deliveries that carry the hex HMAC-SHA256 of their body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Webhook {
    /// The install's field that holds the key.
    pub secret_field: String,
    /// The header that holds the signature.
    pub header: HeaderName,
    /// The header that holds the provider's id for a delivery.
    pub delivery_id_header: Option<HeaderName>,
}

#[derive(Deserialize)]
enum Signature {
    #[serde(rename = "hmac-sha256")]
    HmacSha256,
}

impl Webhook {
    pub(crate) fn read(value: &Value<'_>) -> Option<Self> {
        let mut table = value.table()?;
        table.require_with("signature", "`hmac-sha256`", Value::word::<Signature>);
        let field = table.require("secretField", "the install's field that holds the signing key");
        let secret_field = field.and_then(|value| value.parse(non_empty));
        let [header, delivery_id_header] =
            ["header", "deliveryIdHeader"].map(|key| table.take(key)?.parse(header_name));
        table.finish();
        let header = header.unwrap_or(DEFAULT_HEADER);
        Some(Self { secret_field: secret_field?, header, delivery_id_header })
    }
}
