//! Prints the types of one catalog as JSON Schemas, each of which stands alone.

use lf_api::catalog::Catalog;
use serde_json::{Map, Value, json};

use crate::build::model;
use crate::model::{Model, Object, Record, Type};

type Schema = Map<String, Value>;

/// The JSON Schemas of one module's records, plugins and actions.
pub struct JsonSchemas(Model);

impl JsonSchemas {
    pub fn new(catalog: &Catalog) -> Self {
        Self(model(std::slice::from_ref(catalog), &[], &[]))
    }

    /// The arguments of a plugin or an action.
    pub fn input(&self, name: &str) -> Option<Schema> {
        let plugins = self.0.modules.iter().flat_map(|module| &module.plugins);
        self.root(&plugins.chain(&self.0.actions).find(|function| function.name == name)?.input)
    }

    /// The declared fields of an action's output.
    pub fn action_output(&self, name: &str) -> Option<Schema> {
        let mut schema = self.root(&self.0.actions.iter().find(|own| own.name == name)?.output)?;
        // An output may have more fields than it declares.
        schema.shift_remove("additionalProperties");
        Some(schema)
    }

    /// The fields of a record that is read.
    pub fn record(&self, name: &str) -> Option<Schema> {
        self.root(&self.find_record(name)?.whole)
    }

    /// The fields of a record that is written, unless none can be.
    pub fn write(&self, name: &str) -> Option<Schema> {
        self.root(&self.find_record(name)?.write.as_ref()?.0)
    }

    fn find_record(&self, name: &str) -> Option<&Record> {
        self.0.modules.iter().flat_map(|module| &module.records).find(|record| record.name == name)
    }

    /// The schema of an object, with the objects that it leads to under `$defs`.
    fn root(&self, of: &Type) -> Option<Schema> {
        let Type::Object(ident) = of else { return None };
        let find = |ident: &str| self.0.objects.iter().find(|object| object.ident == ident);
        let (mut wanted, mut definitions) = (Vec::new(), Map::new());
        let mut root = object(find(ident)?, &mut wanted);
        while let Some(ident) = wanted.pop() {
            if !definitions.contains_key(ident) {
                definitions.insert(ident.into(), object(find(ident)?, &mut wanted).into());
            }
        }
        root.extend((!definitions.is_empty()).then(|| ("$defs".into(), definitions.into())));
        Some(root)
    }
}

/// Adds the objects that it refers to to `wanted`.
fn object<'a>(object: &'a Object, wanted: &mut Vec<&'a str>) -> Schema {
    let mut properties = Map::new();
    for field in &object.fields {
        let mut property = schema(&field.of, wanted);
        field.doc.iter().for_each(|doc| property["description"] = doc.as_str().into());
        properties.insert(field.name.clone(), property);
    }
    let required = object.fields.iter().filter(|field| field.is_required);
    let required = Vec::from_iter(required.map(|field| field.name.as_str()));
    let keys = [
        ("type", Some("object".into())),
        ("description", object.doc.as_deref().map(Value::from)),
        ("properties", Some(properties.into())),
        ("required", (!required.is_empty()).then(|| required.into())),
        ("additionalProperties", (!object.is_open).then_some(false.into())),
    ];
    keys.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}

fn schema<'a>(of: &'a Type, wanted: &mut Vec<&'a str>) -> Value {
    let of_type = |name| json!({ "type": name });
    match of {
        Type::Any => json!({}),
        Type::Null => of_type("null"),
        Type::Text => of_type("string"),
        Type::Integer => of_type("integer"),
        Type::Number => of_type("number"),
        Type::Boolean => of_type("boolean"),
        Type::File => json!({ "type": "object", "title": "A file ref, as another call gave it" }),
        Type::OneOf(values) => json!({ "enum": values }),
        Type::List(item) => json!({ "type": "array", "items": schema(item, wanted) }),
        Type::Map(value) => {
            json!({ "type": "object", "additionalProperties": schema(value, wanted) })
        }
        Type::Union(members) => {
            json!({ "anyOf": Vec::from_iter(members.iter().map(|member| schema(member, wanted))) })
        }
        Type::Object(ident) => {
            wanted.push(ident);
            json!({ "$ref": format!("#/$defs/{ident}") })
        }
    }
}
