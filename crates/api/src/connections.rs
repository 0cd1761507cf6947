//! Installs and connections, and the requests that add, change and delete them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lf_protocol::{CredentialKind, Field};
use serde::{Deserialize, Serialize};

/// A connection, without its values.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Connection {
    /// What `using` calls it.
    pub name: String,
    /// The module that it is bound to.
    pub module: String,
    /// The declared credential that it fills, unless it is an install too and names none.
    pub credential: Option<String>,
    /// Whether a call without `using` takes it.
    pub default: bool,
    /// Where it comes from.
    pub source: Source,
    /// Whether it can be used, as far as `lf` knows.
    pub health: Health,
    /// When its access token expires.
    pub expires_at: Option<Timestamp>,
    /// The names of its fields.
    pub fields: Vec<String>,
}

/// Where a [`Connection`] comes from.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Source {
    /// The secrets file or the environment, though the store may hold newer tokens for it.
    File,
    /// The store.
    Store,
}

/// Whether a [`Connection`] can be used.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Health {
    /// Nothing is known against it.
    Ok,
    /// Its access token has expired. The next call refreshes it, if it can.
    Expired,
    /// The provider has refused to refresh it, so someone must sign in again.
    Refused,
}

#[derive(Deserialize, Serialize)]
pub struct Connections {
    pub connections: Vec<Connection>,
}

/// Which of a module's credentials is meant, and for which entry.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct CredentialQuery {
    /// By default the entry's, else the only one.
    pub credential: Option<String>,
    /// By default the credential's name.
    pub entry: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct CredentialForm {
    pub entry: String,
    /// Whether there is such a connection already.
    pub exists: bool,
    pub credential: String,
    pub kind: CredentialKind,
    /// Without an OAuth 2 credential's tokens.
    pub fields: Vec<FormField>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct NewConnection {
    pub module: String,
    pub credential: Option<String>,
    /// By default as it is for the connection that this replaces.
    pub default: Option<bool>,
    #[serde(default)]
    pub fields: FormValues,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ConnectionUpdate {
    pub default: Option<bool>,
    #[serde(default)]
    pub fields: FormValues,
}

#[derive(Deserialize, Serialize)]
pub struct Deleted {
    /// Whether a hand-written entry of that name is left.
    pub remains: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SignInRequest {
    pub entry: String,
    pub connection: NewConnection,
    pub redirect_uri: String,
}

#[derive(Deserialize, Serialize)]
pub struct SignIn {
    pub id: String,
    /// The provider's page.
    pub url: String,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Redirect {
    /// The query of the address that the provider sent the browser to.
    pub query: String,
}

/// The largest request that changes an entry, in bytes.
pub const MAX_ENTRY: usize = 128 * 1024;

/// The refusal of an entry that cannot be meant.
pub const INVALID_ENTRY: &str = "invalid_entry";

/// The refusal of a redirect that does not belong to its sign-in.
pub const WRONG_STATE: &str = "wrong_state";

/// Values by field. An empty one removes its field.
pub type FormValues = BTreeMap<String, String>;

/// A field to ask for.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FormField {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub secret: bool,
    pub optional: bool,
    /// Where its present value is, if it has one.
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
#[serde(deny_unknown_fields)]
pub struct InstallRequest {
    #[serde(default)]
    pub fields: FormValues,
}

#[derive(Deserialize, Serialize)]
pub struct InstallForm {
    pub fields: Vec<FormField>,
    /// Why the manifest could not be read, and so what it declares is not among `fields`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Connected {
    /// The names of the stored fields.
    pub fields: Vec<String>,
    /// Those of the offered fields that the secrets file or the environment overrides.
    pub shadowed: Vec<String>,
    /// Present only in the answer to the request that generated it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_secret: Option<String>,
}
