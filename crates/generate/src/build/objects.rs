//! Collects the object types of a model.

use serde_json::Value;

use crate::model::{Field, Object, Type};
use crate::text::Idents;

#[derive(Default)]
pub struct Objects {
    pub idents: Idents,
    pub declared: Vec<Object>,
}

impl Objects {
    pub fn add(&mut self, mut object: Object) -> Type {
        object.fields.sort_by(|a, b| a.name.cmp(&b.name));
        object.fields.dedup_by(|a, b| a.name == b.name);
        let named = Type::Object(object.ident.clone());
        self.declared.push(object);
        named
    }

    /// Adds an object that has only these fields, under an identifier made of `names`.
    pub fn closed(&mut self, names: &[&str], fields: Vec<Field>) -> Type {
        let ident = self.idents.make(names);
        self.add(Object { ident, doc: None, fields, is_open: false })
    }
}

pub fn field(name: &str, of: Type, is_required: bool) -> Field {
    Field { name: name.into(), doc: None, of, is_required }
}

/// An enum's values as a type, if both languages can spell them all.
pub fn enumeration(values: &[Value]) -> Option<Type> {
    let is_literal = |value: &Value| value.is_string() || value.is_i64() || value.is_boolean();
    let mut values = values.to_vec();
    values.sort_by_cached_key(Value::to_string);
    values.dedup();
    (!values.is_empty() && values.iter().all(is_literal)).then_some(Type::OneOf(values))
}

/// The items in the order of their names, and of two with one name only the first.
pub fn sorted<T>(items: &[T], name: fn(&T) -> &String) -> Vec<&T> {
    let mut items = Vec::from_iter(items);
    items.sort_by_key(|item| name(item));
    items.dedup_by_key(|item| name(item));
    items
}
