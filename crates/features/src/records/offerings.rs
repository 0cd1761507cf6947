//! A connector's actions and triggers, as a catalog shows them.

use lf_api::catalog::{CatalogAction, CatalogField, CatalogTrigger};
use lf_config::Connector;
use lf_config::schema::{Fields, Output};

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
