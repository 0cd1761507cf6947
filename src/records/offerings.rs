//! A connector's actions and triggers, as a catalog shows them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Connector, Effects, Idempotency, TriggerKind};
use crate::schema::{Fields, Output};

/// One action of a module's connector.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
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
#[non_exhaustive]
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
#[non_exhaustive]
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

pub fn actions(connector: &Connector) -> Vec<CatalogAction> {
    let actions = connector.actions.iter().map(|(name, action)| {
        let mut input = fields(&action.input);
        input.retain(|field| Some(&field.name) != action.idempotency_input.as_ref());
        CatalogAction {
            name: format!("{}.{name}", connector.name),
            effects: action.effects,
            idempotency: action.idempotency,
            input,
            output: output(connector, action.output.as_ref()),
        }
    });
    actions.collect()
}

pub fn triggers(connector: &Connector) -> Vec<CatalogTrigger> {
    let triggers = connector.triggers.iter().map(|(name, trigger)| CatalogTrigger {
        name: name.clone(),
        kind: trigger.kind,
        input: fields(&trigger.input),
        output: output(connector, trigger.output.as_ref()),
        correlate_on: trigger.correlate_on.clone(),
    });
    triggers.collect()
}

fn output(connector: &Connector, output: Option<&Output>) -> Vec<CatalogField> {
    output.and_then(|it| connector.scope(None).fields_of(it)).map(fields).unwrap_or_default()
}

fn fields(fields: &Fields) -> Vec<CatalogField> {
    let fields = fields.iter().map(|(name, field)| CatalogField {
        name: name.clone(),
        r#type: field.of.to_string(),
        required: field.required,
        default: field.default.clone().filter(|_| !field.sensitive),
        description: field.description.clone(),
    });
    fields.collect()
}
