//! A module's `auth` and `webhook`: which install field holds a secret, and which header proves it.

use anyhow::{Result, bail};
use http::HeaderName;
use lf_base::{Secret, suggest};
use lf_http::{Auth, AuthHeader};
use lf_protocol::SECRET_HEADER;
use lf_yaml::{Table, Value, quoted, short};
use serde::Deserialize;

use crate::installs::{self, Installs};
use crate::scalars::{header_name, non_empty};

const SIGNATURE_HEADERS: [&str; 2] = ["x-listen-fire-signature", "x-hub-signature-256"];

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scheme {
    Bearer,
    SharedSecret,
}

/// An `auth` whose secret is not in the project's files. The store may hold it.
#[derive(Clone, Debug, PartialEq)]
pub struct AwaitedAuth {
    pub header: AuthHeader,
    /// What the files lack, and how to add it.
    pub advice: String,
}

/// A module's `auth`. It is awaited if the files do not hold its secret.
pub(crate) struct DeclaredAuth {
    pub field: String,
    pub auth: Result<Auth, AwaitedAuth>,
}

impl DeclaredAuth {
    pub fn read(table: &mut Table<'_>, module: Option<&str>, installs: &Installs) -> Option<Self> {
        let scheme = table.require_with("kind", "`bearer` or `shared_secret`", Value::word);
        let field = table.require("field", "the name of the install's field that holds the secret");
        let header = match (scheme, table.take("header")) {
            (Some(Scheme::Bearer), None) => Some(AuthHeader::Bearer),
            (Some(Scheme::Bearer), Some(name)) => {
                name.check(Err("applies only to `kind: shared_secret`"))
            }
            (_, Some(name)) => name.parse(header_name).map(AuthHeader::Named),
            (_, None) => Some(AuthHeader::Named(HeaderName::from_static(SECRET_HEADER))),
        };
        let (value, module) = (field?, module?);
        // Messages quote the field's name, so a variable here must not put a secret in its place.
        let field = value.written()?;
        let auth = match installs.of(module).and_then(|own| installs::field(&own.fields, field)) {
            Some(secret) => {
                Ok(Auth { secret: value.check(header_secret(field, secret))?, header: header? })
            }
            None => Err(AwaitedAuth { header: header?, advice: missing(field, module, installs) }),
        };
        Some(Self { field: field.to_owned(), auth })
    }
}

pub(crate) fn header_secret(field: &str, secret: &Secret) -> Result<Secret> {
    let text = secret.expose();
    let error = if text.is_empty() {
        "is empty; give it a value"
    } else if text.trim() != text {
        "starts or ends with a space or a line break, which a header cannot carry; remove it"
    } else if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        "cannot go in a header; use printable ASCII only"
    } else {
        return Ok(secret.clone());
    };
    bail!("the install's {} {error}", quoted(field))
}

fn missing(field: &str, module: &str, installs: &Installs) -> String {
    let file = short(&installs.file);
    let Some(install) = installs.of(module) else {
        return format!(
            "the module has no install; add `{module}: {{ module: {module}, {field}: … }}` to {file}"
        );
    };
    let hint = match suggest::nearest(field, install.fields.keys().map(String::as_str)) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("add it in {file}"),
    };
    format!("the install {} has no field {}; {hint}", quoted(&install.entry), quoted(field))
}

/// A module's `webhook`, for deliveries that carry the hex HMAC-SHA256 of their body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Webhook {
    /// The install's field that holds the key.
    pub secret_field: String,
    /// The headers that may hold the signature. The first one present counts.
    pub headers: Vec<String>,
    /// The header that holds the provider's id for a delivery.
    pub delivery_id_header: Option<HeaderName>,
}

#[derive(Deserialize)]
enum Signature {
    #[serde(rename = "hmac-sha256")]
    HmacSha256,
}

impl Webhook {
    pub(crate) fn read(table: &mut Table<'_>) -> Option<Self> {
        table.require_with("signature", "`hmac-sha256`", Value::word::<Signature>);
        let field = table.require("secretField", "the install's field that holds the signing key");
        let secret_field = field.and_then(|value| value.check(non_empty(value.written()?)));
        let [header, delivery_id_header] =
            ["header", "deliveryIdHeader"].map(|key| table.take(key)?.parse(header_name));
        let usual = SIGNATURE_HEADERS.map(String::from).into();
        let headers = header.map_or(usual, |header| vec![header.to_string()]);
        Some(Self { secret_field: secret_field?, headers, delivery_id_header })
    }
}
