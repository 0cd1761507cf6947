//! Installs and connections, and the requests that add, change and delete them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lf_protocol::{CredentialKind, Field};
use serde::{Deserialize, Serialize};

/// A connection, without its values.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Connection {
    /// The name to give as `using`.
    pub name: String,
    /// The module that the connection belongs to.
    pub module: String,
    /// The declared credential that it fills. Null for an install's entry that names none.
    #[cfg_attr(feature = "host", schemars(with = "String", extend("type" = ["string", "null"])))]
    pub credential: Option<String>,
    /// Whether a call without `using` takes this connection.
    pub default: bool,
    /// Where the connection is kept.
    pub source: Source,
    /// Whether the connection can be used, as far as `lf` knows.
    pub health: Health,
    /// Why the connection is refused or damaged, and what to do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// When the access token expires, in RFC 3339.
    #[cfg_attr(feature = "host", schemars(with = "String", extend("type" = ["string", "null"])))]
    pub expires_at: Option<Timestamp>,
    /// The names of the connection's fields.
    pub fields: Vec<String>,
}

/// Where a connection or a field's value is kept.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Source {
    /// The secrets file or the environment, though the store may hold newer tokens.
    File,
    /// The store.
    Store,
}

/// Whether a connection can be used.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Health {
    /// No problem is known.
    Ok,
    /// The access token has expired. The next call tries to refresh it.
    Expired,
    /// The provider has refused the connection, so someone must sign in again.
    Refused,
    /// The stored record is damaged, or has a newer format. It can be replaced or deleted.
    Damaged,
}

/// Every connection of a host.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Connections {
    /// The connections, without their values.
    pub connections: Vec<Connection>,
}

/// Which of a module's credentials is meant, and for which entry.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct CredentialQuery {
    /// The credential's name. By default the entry's credential, or else the module's only one.
    pub credential: Option<String>,
    /// The connection's name. By default the credential's name.
    pub entry: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct CredentialForm {
    pub entry: String,
    /// Whether a connection of this name exists already.
    pub exists: bool,
    pub credential: String,
    pub kind: CredentialKind,
    /// The fields to ask for. An OAuth 2 credential's tokens are not among them.
    pub fields: Vec<FormField>,
}

/// A connection to add. It has no `Debug`, since its fields are secrets.
#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct NewConnection {
    /// The module that the connection belongs to.
    pub module: String,
    /// The declared credential that it fills. By default, the module's only one.
    pub credential: Option<String>,
    /// Whether this is the default connection. If absent, a replaced connection's setting stays.
    pub default: Option<bool>,
    /// The credential's values, by field name.
    #[serde(default)]
    pub fields: FormValues,
}

impl NewConnection {
    /// A connection of `module` with these values.
    pub fn new(module: &str, fields: FormValues) -> Self {
        Self { module: module.into(), credential: None, default: None, fields }
    }
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ConnectionUpdate {
    pub default: Option<bool>,
    #[serde(default)]
    pub fields: FormValues,
}

/// What is left of a deleted connection.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Deleted {
    /// Whether the secrets file or the environment still has an entry of that name.
    pub remains: bool,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SignInRequest {
    pub entry: String,
    pub connection: NewConnection,
    pub redirect_uri: String,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct SignIn {
    pub id: String,
    /// The provider's page.
    pub url: String,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Redirect {
    /// The query of the address that the provider sent the browser to.
    pub query: String,
}

/// The largest request that changes an entry, in bytes.
pub const MAX_ENTRY: usize = 128 * 1024;

/// The error code for an entry that is not valid.
pub const INVALID_ENTRY: &str = "invalid_entry";

/// The error code for a redirect that does not belong to its sign-in.
pub const WRONG_STATE: &str = "wrong_state";

/// Values by field name. An empty value removes its field.
pub type FormValues = BTreeMap<String, String>;

/// A field to ask for.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema), schemars(rename = "Question"))]
pub struct FormField {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub secret: bool,
    pub optional: bool,
    /// Where the field's present value is kept, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

impl FormField {
    pub fn secret(name: &str, label: &str) -> Self {
        let (name, label) = (name.into(), Some(label.into()));
        Self { name, label, secret: true, optional: false, source: None }
    }

    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

impl From<&Field> for FormField {
    fn from(Field { name, label, secret, optional }: &Field) -> Self {
        let (name, label) = (name.clone(), label.clone());
        Self { name, label, secret: *secret, optional: *optional, source: None }
    }
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct InstallRequest {
    #[serde(default)]
    pub fields: FormValues,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct InstallForm {
    pub fields: Vec<FormField>,
    /// Why the manifest could not be read. The fields that it declares are then missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema), schemars(rename = "Install"))]
#[serde(rename_all = "camelCase")]
pub struct Connected {
    /// The names of the stored fields.
    pub fields: Vec<String>,
    /// The given fields that the secrets file or the environment overrides.
    pub shadowed: Vec<String>,
    /// Present only in the answer to the request that generated it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_secret: Option<String>,
}
