//! A connector manifest and a schema overlay, once they have passed every rule.

use std::collections::BTreeSet;
use std::time::Duration;

use indexmap::IndexMap;
use lf_api::actions::ErrorClass;
use lf_api::catalog::{Effects, Idempotency, TriggerKind};
use lf_base::Backoff;
use serde::Deserialize;

use crate::schema::{Field, Fields, Output, Schemas, Scope};

#[derive(Clone, Debug, PartialEq)]
pub struct Connector {
    /// `connector`: what comes before the dot in an action's name.
    pub name: String,
    pub version: semver::Version,
    pub auth: AuthScheme,
    /// `auth.scopes`, which every action and trigger needs beside its own.
    pub scopes: BTreeSet<String>,
    pub connection: IndexMap<String, ConnectionField>,
    pub self_hosted: bool,
    pub schemas: Schemas,
    pub actions: IndexMap<String, Action>,
    pub triggers: IndexMap<String, Trigger>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AuthScheme {
    None,
    ApiKey,
    Bearer,
    Basic,
    OAuth2,
    /// Its whole name, which starts with `x-`.
    Vendor(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConnectionField {
    pub field: Field,
    pub source: FieldSource,
    pub prompt: Option<String>,
    /// `in`
    pub part: Option<AddressPart>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldSource {
    #[default]
    User,
    Auth,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AddressPart {
    Host,
    Path,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub scopes: BTreeSet<String>,
    pub input: Fields,
    pub output: Option<Output>,
    /// By their keys as written: `quota.daily`, `429`, `quota.*` or `5xx`.
    pub errors: IndexMap<String, DeclaredError>,
    pub retry: Retry,
    pub idempotency: Idempotency,
    /// Set for a keyed action, and for no other.
    pub idempotency_input: Option<String>,
    pub effects: Effects,
    /// `dry_run: delegate`
    pub delegates_dry_run: bool,
    pub deterministic: bool,
    pub validated_output: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredError {
    pub class: ErrorClass,
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    /// The first included, so at least 1.
    pub attempts: u32,
    pub backoff: Backoff,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trigger {
    pub kind: TriggerKind,
    pub scopes: BTreeSet<String>,
    pub binds: String,
    pub input: Fields,
    pub output: Option<Output>,
    pub correlate_on: Vec<String>,
    /// Set for every kind but `schedule`.
    pub delivery_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    /// The entry that it is for.
    pub connection: String,
    /// By extension point.
    pub schemas: IndexMap<String, Fields>,
}

impl Connector {
    pub fn scope<'a>(&'a self, overlay: Option<&'a Overlay>) -> Scope<'a> {
        Scope { schemas: &self.schemas, refinements: overlay.map(|it| &it.schemas) }
    }
}

impl Action {
    /// The declaration that covers a code: an exact one, else the longest prefix, else its status class.
    pub fn error(&self, code: &str) -> Option<&DeclaredError> {
        let covers = |key: &str| key.strip_suffix('*').is_some_and(|it| code.starts_with(it));
        let prefixed = || {
            let covering = self.errors.iter().filter(|(key, _)| covers(key));
            covering.max_by_key(|(key, _)| key.len()).map(|(_, error)| error)
        };
        let status = code.parse::<http::StatusCode>().ok();
        let classed = || self.errors.get(&format!("{}xx", status?.as_u16() / 100));
        self.errors.get(code).or_else(prefixed).or_else(classed)
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 1, backoff: Backoff::new(Duration::ZERO, Duration::ZERO) }
    }
}
