//! A trigger's declaration.

use std::collections::BTreeSet;

use lf_api::catalog::TriggerKind;
use lf_yaml::{Value, quoted};

use super::fields::FieldReader;
use super::syntax::{distinct, field_name, scopes};
use crate::schema::{Fields, Output, Schemas, Scope, Type};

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

impl Trigger {
    pub(super) fn read<'a>(
        value: &Value<'a>,
        reader: &FieldReader<'a>,
        has_auth: bool,
        schemas: &Schemas,
    ) -> Option<Self> {
        let mut table = value.table()?;
        let kind = table.require_with("kind", "`schedule`, `external` or `poll`", Value::word);
        let scopes = scopes(&mut table, has_auth);
        let binds =
            table.require_with("binds", "a name for its payload", |value| value.parse(field_name));
        let input = reader.fields(table.take("input"));
        let output = table.read("output", |value| reader.output(value));

        let fields = output
            .as_ref()
            .and_then(|output| Scope { schemas, refinements: None }.fields_of(output));
        let required = |name: &str, what: &str, fits: fn(&Type) -> bool| {
            let field = fields
                .and_then(|fields| fields.get(name))
                .filter(|field| field.required && fits(&field.of));
            let refusal =
                || format!("{} must be a required {what} field of `output`", quoted(name));
            field.map(|_| name.to_owned()).ok_or_else(refusal)
        };
        let correlate_on = table.take("correlate_on").map(|value| {
            if value.items().is_empty() {
                value.refuse("is empty; name a field, or leave it out");
            }
            let is_scalar =
                |of: &Type| of.is_text() || matches!(of, Type::Int | Type::Number | Type::Bool);
            let names = distinct(&value).into_iter();
            names
                .filter_map(|(name, item)| item.check(required(name, "scalar", is_scalar)))
                .collect()
        });
        let delivery_id = match kind {
            Some(TriggerKind::External | TriggerKind::Poll) => table.require_with(
                "delivery_id",
                "the field of `output` that tells one event from another",
                |value| value.parse(|name| required(name, "`string`", |of| *of == Type::String)),
            ),
            _ => (table.take("delivery_id").filter(|_| kind.is_some())).and_then(|value| {
                value.check(Err("does not apply to a `schedule` trigger; remove it"))
            }),
        };
        let _advisory = table.take("sample");
        table.finish();
        let (kind, binds, correlate_on) = (kind?, binds?, correlate_on.unwrap_or_default());
        Some(Self { kind, scopes, binds, input, output, correlate_on, delivery_id })
    }
}
