//! What a module offers: its types, plugins, actions and triggers.

use lf_protocol::methods::{EdgeDelivery, FieldDescriptor, Fields, Reference};
use lf_protocol::{Kind, PluginSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

/// What a module offers, with the protocol's defaults filled in.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Catalog {
    /// The module's name.
    pub module: String,
    /// The kind of module.
    pub kind: Kind,
    /// The name that people see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// A sentence or two about the module.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The module's record types.
    pub types: Vec<CatalogType>,
    /// The module's plugins.
    pub plugins: Vec<CatalogPlugin>,
    /// The events that a listen may select.
    pub events: Vec<String>,
    /// The actions of the module's connector.
    pub actions: Vec<CatalogAction>,
    /// The triggers of the module's connector.
    pub triggers: Vec<CatalogTrigger>,
    /// The connector's named object types, except extension points, which take any map.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schemas: Vec<CatalogSchema>,
}

/// One record type.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogType {
    /// The module's own id for the type.
    pub type_id: String,
    /// The name that calls use for the type.
    pub display_name: String,
    /// What a record of this type is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The name of the root's edge to the type's records, if that is not the display name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collection_name: Option<String>,
    /// Whether records may be listed from the root.
    pub readable: bool,
    /// Whether a record may be created.
    pub writable: bool,
    /// Whether events are delivered as this type.
    pub fires: bool,
    /// The types of those events.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fires_on: Vec<String>,
    /// Whether the module reports arrivals on the root edge.
    #[serde(default)]
    pub listenable: bool,
    /// How those arrivals come: `connection`, `scope` or `polled`. If absent, they are pushed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<String>"))]
    pub delivery: Option<EdgeDelivery>,
    /// The time between polls, if `delivery` is `polled`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub poll_every_seconds: Option<Number>,
    /// Whether a record may be deleted.
    pub deletable: bool,
    /// The type's fields, except those of a kind that the protocol does not know.
    #[cfg_attr(feature = "host", schemars(with = "Vec<crate::schemas::Object>"))]
    pub fields: Vec<FieldDescriptor>,
    /// Whether a record may have fields beyond these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub open_fields: bool,
    /// The type's edges to other records.
    #[cfg_attr(feature = "host", schemars(with = "Vec<crate::schemas::Object>"))]
    pub edges: Vec<Reference>,
    /// The entry point's other keys, such as `identity` and `sequenced`, as the module gave them.
    #[serde(flatten)]
    pub extra: Fields,
}

/// One plugin.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogPlugin {
    /// The plugin's registered name.
    pub name: String,
    /// The name in camel case, which a call may also use.
    pub camel_name: String,
    /// The tag of the plugin's package.
    pub package: String,
    /// What the plugin takes and returns.
    #[cfg_attr(feature = "host", schemars(with = "crate::schemas::Object"))]
    pub spec: PluginSpec,
}

/// One action of a module's connector.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogAction {
    /// The action's full name: `connector.action`.
    pub name: String,
    /// Whether the action changes anything.
    pub effects: Effects,
    /// Whether the action may be sent twice.
    pub idempotency: Idempotency,
    /// The fields that a caller may give. The field that takes the idempotency key is left out.
    pub input: Vec<CatalogField>,
    /// The declared fields of the action's result.
    pub output: Vec<CatalogField>,
}

/// One trigger of a module's connector.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogTrigger {
    /// The name by which a listen or an await selects the trigger.
    pub name: String,
    /// Where the trigger's events come from.
    pub kind: TriggerKind,
    /// The fields of a listen's `config`.
    pub input: Vec<CatalogField>,
    /// The declared fields of an event's payload.
    pub output: Vec<CatalogField>,
    /// The payload's fields that an await may match on.
    pub correlate_on: Vec<String>,
}

/// One named object type of a module's connector.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogSchema {
    /// The name that a field's `type` knows it by.
    pub name: String,
    /// The declared fields.
    pub fields: Vec<CatalogField>,
    /// Whether an object may have fields beyond these.
    pub open_fields: bool,
}

/// One field of an action, a trigger or a schema.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CatalogField {
    /// The field's key.
    pub name: String,
    /// The type as the manifest spells it, such as `list[string]`.
    pub r#type: String,
    /// Whether the field is always present.
    pub required: bool,
    /// The default value, unless the field is sensitive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    /// The only values that the field may have, unless the field is sensitive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#enum: Option<Vec<Value>>,
    /// What the field is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// What sending an action twice does, from the weakest guarantee to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Idempotency {
    /// The action may take effect twice.
    None,
    /// The action takes effect once for each key.
    Keyed,
    /// The action takes effect once.
    Inherent,
}

/// Whether an action changes the system that it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Effects {
    /// The action changes nothing.
    Read,
    /// The action may make changes.
    Write,
}

/// Where a trigger's events come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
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
