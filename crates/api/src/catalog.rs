//! What a module offers: its types, plugins, actions and triggers.

use lf_protocol::methods::{FieldDescriptor, Reference};
use lf_protocol::{Kind, PluginSpec};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a module has, with the protocol's defaults filled in.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Catalog {
    /// The module's name.
    pub module: String,
    /// What it is.
    pub kind: Kind,
    /// The name that people see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// A sentence or two about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its record types.
    pub types: Vec<CatalogType>,
    /// Its plugins.
    pub plugins: Vec<CatalogPlugin>,
    /// The events that a listen may select.
    pub events: Vec<String>,
    /// Its connector's actions.
    pub actions: Vec<CatalogAction>,
    /// Its connector's triggers.
    pub triggers: Vec<CatalogTrigger>,
}

/// One record type.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogType {
    /// The module's own id for it.
    pub type_id: String,
    /// The name that calls know it by.
    pub display_name: String,
    /// What one is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Whether they may be listed from the root.
    pub readable: bool,
    /// Whether one may be created.
    pub writable: bool,
    /// Whether events are delivered as this type.
    pub fires: bool,
    /// Whether one may be deleted.
    pub deletable: bool,
    /// Its values, but for those of a kind that the protocol does not know.
    pub fields: Vec<FieldDescriptor>,
    /// Its edges.
    pub edges: Vec<Reference>,
}

/// One plugin.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogPlugin {
    /// Its registered name.
    pub name: String,
    /// The other name that it may be called by.
    pub camel_name: String,
    /// The tag of its package.
    pub package: String,
    /// What it takes and gives.
    pub spec: PluginSpec,
}

/// One action of a module's connector.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogAction {
    /// What it is run by: `connector.action`.
    pub name: String,
    /// Whether it changes anything.
    pub effects: Effects,
    /// Whether it may be sent twice.
    pub idempotency: Idempotency,
    /// What a caller may give, which is never the field that takes the idempotency key.
    pub input: Vec<CatalogField>,
    /// The declared fields of its result.
    pub output: Vec<CatalogField>,
}

/// One trigger of a module's connector.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogTrigger {
    /// What a listen or an await names.
    pub name: String,
    /// How its events come.
    pub kind: TriggerKind,
    /// A listen's `config`.
    pub input: Vec<CatalogField>,
    /// The declared fields of its payload.
    pub output: Vec<CatalogField>,
    /// Those that an await may match on.
    pub correlate_on: Vec<String>,
}

/// One field of an action or a trigger.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogField {
    /// Its key.
    pub name: String,
    /// As the manifest spells it, such as `list[string]`.
    pub r#type: String,
    /// Whether it is always there.
    pub required: bool,
    /// What it is when it is left out, unless it is sensitive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// What sending an action twice does, in order of the promise's strength.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Idempotency {
    /// It may take effect twice.
    None,
    /// With the same key, it takes effect once.
    Keyed,
    /// It takes effect once.
    Inherent,
}

/// Whether an action changes the system that it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Effects {
    /// It does not.
    Read,
    /// It may.
    Write,
}

/// How a trigger's events come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum TriggerKind {
    /// From a listen's cron expression.
    Schedule,
    /// Through the doors: pushed by the module, or in a webhook.
    External,
    /// From the module's `poll`.
    Poll,
}
