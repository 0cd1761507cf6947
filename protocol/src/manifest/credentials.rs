//! The values that a module asks its host to keep for it: settings and credentials.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::wire::{null_as_yes, objects, yes};

objects! {
    /// One setting, or one field of a credential.
    pub struct Field {
        /// Its key in a request.
        required name: String,
        /// Whether the host keeps its value out of logs and errors. True unless it says otherwise.
        #[serde(default = "yes", deserialize_with = "null_as_yes")]
        required secret: bool = true,
        /// The label that a prompt shows for it.
        optional label: Option<String>,
        /// Whether it may be left out.
        optional optional: bool,
    }

    /// One way to sign in at the provider.
    pub struct CredentialSpec {
        /// Its name in secrets and requests, in ASCII lower case.
        required name: String,
        /// How it is obtained and renewed.
        required kind: CredentialKind,
        /// What it holds, beside the tokens of an OAuth 2 credential.
        defaulted fields: Vec<Field>,
        /// The provider's endpoints; an OAuth 2 credential needs them.
        optional oauth2: Option<OAuth2>,
    }

    /// A provider's OAuth 2 endpoints and options.
    pub struct OAuth2 {
        /// The page at which a user grants access.
        required authorize_url: String,
        /// Where codes and refresh tokens are exchanged.
        required token_url: String,
        /// The scopes to ask for.
        optional scopes: Vec<String>,
        /// How the token call names the OAuth app.
        optional client_auth: ClientAuth,
        /// Whether the provider takes PKCE.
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
    /// Entered once and never refreshed by the host.
    #[default]
    Static,
    /// Granted at the provider's page. It also holds `access_token`, `refresh_token` and
    /// `expires_at`.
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
