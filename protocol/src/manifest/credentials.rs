//! The values that a module asks its host to keep for it: settings and credentials.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::wire::{null_as_yes, objects, yes};

objects! {
    /// One setting, or one field of a credential.
    pub struct Field {
        /// Its key in the request's `settings`, or in the credential's `fields`.
        required name: String,
        /// Whether `lf` keeps its value out of logs and errors. The default is true.
        #[serde(default = "yes", deserialize_with = "null_as_yes")]
        required secret: bool = true,
        /// The label that a prompt shows for it.
        optional label: Option<String>,
        /// Whether it may be left out.
        optional optional: bool,
    }

    /// One way to sign in at the provider.
    pub struct CredentialSpec {
        /// Its name in the secrets file and in requests, in ASCII lower case without spaces.
        required name: String,
        /// How it is obtained and renewed.
        required kind: CredentialKind,
        /// The values that it holds, beside the tokens of an `oauth2` credential.
        defaulted fields: Vec<Field>,
        /// The provider's endpoints, which a credential of kind `oauth2` must give.
        optional oauth2: Option<OAuth2>,
    }

    /// A provider's OAuth 2 endpoints and options.
    pub struct OAuth2 {
        /// The URL of the page at which a user grants access.
        required authorize_url: String,
        /// The URL at which `lf` exchanges codes and refresh tokens. It must be HTTPS or loopback.
        required token_url: String,
        /// The scopes to ask for.
        optional scopes: Vec<String>,
        /// Where a request to `tokenUrl` carries the OAuth app's id and secret. The default is
        /// `basic`.
        optional client_auth: ClientAuth,
        /// Whether to sign in with PKCE.
        optional pkce: bool,
        /// Further query parameters for the authorize page.
        optional authorize_params: BTreeMap<String, String>,
    }
}

/// How a credential is obtained and renewed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum CredentialKind {
    /// It is entered once, as an API key is, and holds only its `fields`.
    #[default]
    Static,
    /// It is granted at the provider's page. It holds `access_token`, `refresh_token` and
    /// `expires_at` beside its `fields`.
    OAuth2,
}

/// Where a token call carries the client's id and secret.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ClientAuth {
    /// In an HTTP Basic header.
    #[default]
    Basic,
    /// In the form.
    Body,
}
