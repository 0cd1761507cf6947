//! Field declarations, their types, and the outputs and schemas that are made of them.

use std::cell::RefCell;
use std::cmp::Ordering;

use anyhow::{Context, Result, bail, ensure};
use lf_base::json;
use lf_base::suggest::hint;
use lf_yaml::{Table, Value, quoted};
use serde_json::Number;

use super::syntax::{boolean, declarations, field_name};
use crate::schema::{Field, Fields, Issue, Object, Output, Pattern, Schema, Scope, Type, compare};

const REF_PREFIX: &str = "#/schemas/";
const MAX_TYPE_DEPTH: usize = 32;

pub struct FieldReader<'a> {
    /// The names of the manifest's schemas, which may refer to one another in any order.
    names: Vec<&'a str>,
    /// Defaults and enum members, which are checked once every schema has been read.
    literals: RefCell<Vec<(Value<'a>, Field)>>,
}

impl<'a> FieldReader<'a> {
    pub fn new(names: Vec<&'a str>) -> Self {
        Self { names, literals: RefCell::default() }
    }

    pub fn fields(&self, value: Option<Value<'a>>) -> Fields {
        declarations(value, field_name, |table| Some(self.field(table)))
    }

    /// A field whose type cannot be read becomes `json`, so that it causes no further problems.
    pub fn field(&self, table: &mut Table<'a>) -> Field {
        let of = match (table.take("type"), table.take("$ref")) {
            (Some(word), None) => word.parse(|text| self.type_of(text, 0)),
            (None, Some(reference)) => self.reference(&reference).map(Type::Named),
            (Some(_), Some(reference)) => reference.check(Err("conflicts with `type`; keep one")),
            (None, None) => {
                table.refuse("`type` is missing; add that, or a `$ref`");
                None
            }
        };
        let mut constraint = |key, applies: fn(&Type) -> bool| {
            let (value, of) = (table.take(key)?, of.as_ref()?);
            value.check(applies(of).then_some(()).ok_or(format!("does not apply to `{of}`")))?;
            Some(value)
        };
        let has_size = |of: &Type| {
            matches!(of, Type::Int | Type::Number | Type::String | Type::List(_) | Type::Map(_))
        };
        let pattern = constraint("pattern", Type::is_text).and_then(|value| {
            value.parse(|text| Pattern::new(text).context("is no regular expression"))
        });
        let (min, max) = (constraint("min", has_size), constraint("max", has_size));
        let mut field = Field {
            pattern,
            min: min.as_ref().and_then(number),
            max: max.as_ref().and_then(number),
            of: of.unwrap_or_default(),
            required: table.read("required", boolean).unwrap_or(false),
            sensitive: table.read("sensitive", boolean).unwrap_or(false),
            description: table.read("description", Value::text).map(Into::into),
            ..Field::default()
        };
        if let (Some(lowest), Some(highest), Some(value)) = (&field.min, &field.max, max)
            && compare(lowest, highest) == Some(Ordering::Greater)
        {
            value.refuse("is less than `min`, so no value would do");
        }
        field.one_of = table.take("enum").and_then(|value| {
            let items = Some(value.items()).filter(|items| value.is_list() && !items.is_empty());
            let items = value.check(items.ok_or("expected a list of at least one value"))?;
            Some(items.into_iter().map(|item| self.literal(item, &field)).collect())
        });
        field.default = table.take("default").map(|value| self.literal(value, &field));
        field
    }

    pub fn output(&self, value: &Value<'a>) -> Option<Output> {
        let mut table = value.table()?;
        let Some(reference) = table.take("$ref") else {
            return Some(Output::Fields(self.fields(Some(value.clone()))));
        };
        table.finish();
        self.reference(&reference).map(Output::Ref)
    }

    pub fn schema(&self, table: &mut Table<'a>) -> Option<Schema> {
        if let Some(by) = table.take("defined_by") {
            by.parse(|text| (text == "connection").then_some(()).ok_or("must be `connection`"));
            return Some(Schema::Extension);
        }
        let what = "its fields, or `defined_by: connection`";
        let fields = self.fields(table.require("properties", what));
        let is_open = table.read("additionalProperties", boolean).unwrap_or(false);
        Some(Schema::Object(Object { fields, is_open }))
    }

    pub fn finish(self, scope: Scope<'_>) {
        for (value, field) in self.literals.into_inner() {
            let checked =
                scope.value("its value", &field, &json::raw(&as_typed(&value, &field.of)));
            value.check(checked.map_err(|issues| Issue::list(&issues)));
        }
    }

    fn literal(&self, value: Value<'a>, field: &Field) -> serde_json::Value {
        let literal = as_typed(&value, &field.of);
        self.literals.borrow_mut().push((value, field.clone()));
        literal
    }

    fn reference(&self, value: &Value<'_>) -> Option<String> {
        value.parse(|text| match text.strip_prefix(REF_PREFIX) {
            Some(name) if self.names.contains(&name) => Ok(name.to_owned()),
            Some(name) => bail!("there is no schema {}; {}", quoted(name), hint(name, &self.names)),
            None => bail!("must name a schema of this manifest, as \"{REF_PREFIX}<name>\""),
        })
    }

    fn type_of(&self, text: &str, depth: usize) -> Result<Type> {
        ensure!(depth <= MAX_TYPE_DEPTH, "is nested more than {MAX_TYPE_DEPTH} levels deep");
        let text = text.trim();
        let inside = |opening| text.strip_prefix(opening)?.strip_suffix(']');
        if let Some(item) = inside("list[") {
            return Ok(Type::List(self.type_of(item, depth + 1)?.into()));
        }
        if let Some(pair) = inside("map[") {
            let value = pair.split_once(',').filter(|(key, _)| key.trim() == "string");
            let (_, value) = value.context("a map's keys are strings; write `map[string, T]`")?;
            return Ok(Type::Map(self.type_of(value, depth + 1)?.into()));
        }
        if let Some((_, scalar)) = Type::SCALARS.into_iter().find(|(name, _)| *name == text) {
            return Ok(scalar);
        }
        let names = [&Type::SCALARS.map(|(name, _)| name)[..], &self.names].concat();
        ensure!(names.contains(&text), "unknown type {}; {}", quoted(text), hint(text, &names));
        Ok(Type::Named(text.into()))
    }
}

/// The value as JSON. For a text type, an unquoted number is read as text.
pub(crate) fn as_typed(value: &Value<'_>, of: &Type) -> serde_json::Value {
    match (value.json(), of) {
        (serde_json::Value::Number(_), _) if of.is_text() => value.text().into(),
        (_, Type::Json) => value.untyped_json(),
        (serde_json::Value::Array(_), Type::List(of)) => {
            value.items().iter().map(|item| as_typed(item, of)).collect()
        }
        (json, _) => json,
    }
}

fn number(value: &Value<'_>) -> Option<Number> {
    value.check(value.json().as_number().cloned().ok_or("must be a number"))
}
