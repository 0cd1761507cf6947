//! A connector's schemas, actions and triggers.

use std::collections::BTreeMap;

use lf_api::catalog::{Catalog, CatalogAction, CatalogField};

use super::objects::{Objects, enumeration, sorted};
use crate::model::{Field, Function, Object, Type};

pub struct Connector<'a> {
    catalog: &'a Catalog,
    /// The identifier of each schema.
    schemas: BTreeMap<&'a str, String>,
    /// The payload of each trigger.
    payloads: BTreeMap<&'a str, Type>,
}

impl<'a> Connector<'a> {
    pub fn declare(catalog: &'a Catalog, objects: &mut Objects) -> Self {
        let module = &*catalog.module;
        // Schemas may refer to each other, so all are named first.
        let schemas = sorted(&catalog.schemas, |schema| &schema.name);
        let idents = Vec::from_iter(
            schemas.iter().map(|schema| objects.idents.make(&[module, &schema.name, "schema"])),
        );
        let named = schemas.iter().map(|schema| &*schema.name).zip(idents.clone()).collect();
        let mut connector = Self { catalog, schemas: named, payloads: BTreeMap::new() };
        for (schema, ident) in schemas.into_iter().zip(idents) {
            let fields = connector.inputs(&schema.fields);
            objects.add(Object { ident, doc: None, fields, is_open: schema.open_fields });
        }
        for trigger in sorted(&catalog.triggers, |trigger| &trigger.name) {
            let names = [module, &trigger.name, "payload"];
            let payload = connector.output(&names, &trigger.output, objects);
            connector.payloads.insert(&trigger.name, payload);
        }
        connector
    }

    pub fn payload(&self, trigger: &str) -> Option<Type> {
        self.payloads.get(trigger).cloned()
    }

    pub fn actions(&self, objects: &mut Objects) -> Vec<Function> {
        let action = |CatalogAction { name, input, output, .. }: &CatalogAction| {
            let input = self.inputs(input);
            Function {
                name: name.clone(),
                doc: None,
                needs_input: input.iter().any(|field| field.is_required),
                input: objects.closed(&[name, "input"], input),
                output: self.output(&[name, "output"], output, objects),
            }
        };
        sorted(&self.catalog.actions, |action| &action.name).into_iter().map(action).collect()
    }

    /// The host fills in defaults, so a caller may leave out a field that has one.
    fn inputs(&self, fields: &[CatalogField]) -> Vec<Field> {
        let input = |field: &CatalogField| Field {
            is_required: field.required && field.default.is_none(),
            ..self.field(field)
        };
        fields.iter().map(input).collect()
    }

    /// An output may have more fields than it declares. Its type leaves those out, so that a
    /// misspelt field is an error.
    fn output(&self, names: &[&str], fields: &[CatalogField], objects: &mut Objects) -> Type {
        match fields {
            [] => Type::Any,
            _ => objects.closed(names, fields.iter().map(|field| self.field(field)).collect()),
        }
    }

    fn field(&self, field: &CatalogField) -> Field {
        let values = field.r#enum.as_deref().and_then(enumeration);
        Field {
            name: field.name.clone(),
            doc: field.description.clone(),
            of: values.unwrap_or_else(|| self.parse(&field.r#type)),
            is_required: field.required,
        }
    }

    /// Reads a type as the catalog spells it.
    fn parse(&self, text: &str) -> Type {
        let inside = |opening| Some(self.parse(text.strip_prefix(opening)?.strip_suffix(']')?));
        if let Some(item) = inside("list[") {
            return Type::List(item.into());
        }
        if let Some(value) = inside("map[string, ") {
            return Type::Map(value.into());
        }
        match (self.schemas.get(text), text) {
            (Some(ident), _) => Type::Object(ident.clone()),
            (None, "string" | "timestamp" | "duration") => Type::Text,
            (None, "int") => Type::Integer,
            (None, "number") => Type::Number,
            (None, "bool") => Type::Boolean,
            (None, "json") => Type::Any,
            (None, _extension_point) => Type::Map(Type::Any.into()),
        }
    }
}
