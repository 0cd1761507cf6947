//! A trigger's declaration.

use lf_api::catalog::TriggerKind;

use super::*;
use crate::schema::{Schemas, Scope, Type};

impl Trigger {
    pub(super) fn read<'a>(
        value: &Value<'a>,
        context: &Context<'a>,
        schemas: &Schemas,
    ) -> Option<Self> {
        let mut table = value.table()?;
        let kind =
            table.require("kind", "`schedule`, `external` or `poll`").and_then(|it| it.word());
        let scopes = context.scopes(&mut table);
        let binds =
            table.require("binds", "a name for its payload").and_then(|it| it.parse(field_name));
        let input = context.fields.fields(table.take("input"));
        let output = table.take("output").and_then(|it| context.fields.output(&it));

        let fields =
            output.as_ref().and_then(|it| Scope { schemas, refinements: None }.fields_of(it));
        let required = |name: &str, what: &str, fits: fn(&Type) -> bool| {
            let field = fields.and_then(|it| it.get(name)).filter(|it| it.required && fits(&it.of));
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
            names.filter_map(|(name, it)| it.check(required(name, "scalar", is_scalar))).collect()
        });
        let delivery_id = match kind {
            Some(TriggerKind::External | TriggerKind::Poll) => table
                .require("delivery_id", "the field of `output` that tells one event from another")
                .and_then(|it| {
                    it.parse(|name| required(name, "`string`", |of| *of == Type::String))
                }),
            _ => (table.take("delivery_id").filter(|_| kind.is_some()))
                .and_then(|it| it.check(Err("does not apply to a `schedule` trigger; remove it"))),
        };
        let _advisory = table.take("sample");
        table.finish();
        let (kind, binds, correlate_on) = (kind?, binds?, correlate_on.unwrap_or_default());
        Some(Self { kind, scopes, binds, input, output, correlate_on, delivery_id })
    }
}
