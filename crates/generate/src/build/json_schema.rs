//! Reads the types that a JSON Schema declares. What it cannot express takes any value.

use std::collections::BTreeMap;
use std::slice;

use serde_json::Value;

use super::objects::{Objects, enumeration};
use crate::model::{Field, Object, Type};

/// References can make a small schema as deep as they like.
const MAX_DEPTH: usize = 32;
/// A larger type is spelled only once, since copies of copies would double at each level.
const MAX_COPIED_SIZE: usize = 64;

/// The type of an object that `schema` describes, under an identifier made of `names`.
pub fn object(schema: &Value, names: &[&str], objects: &mut Objects) -> Type {
    let mut reader = Reader { root: schema, objects, referred: BTreeMap::new(), depth: 0 };
    reader.object(schema, names)
}

struct Reader<'a> {
    root: &'a Value,
    objects: &'a mut Objects,
    /// The type behind each `$ref`. It is `Any` while it is being read, which ends a cycle.
    referred: BTreeMap<&'a str, Type>,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn read(&mut self, schema: &'a Value, names: &[&str]) -> Type {
        if self.depth == MAX_DEPTH {
            return Type::Any;
        }
        self.depth += 1;
        let values = schema.get("const").map(slice::from_ref).or(list(&schema["enum"]));
        let read = if let Some(reference) = schema["$ref"].as_str() {
            self.follow(reference, names)
        } else if let Some(values) = values.and_then(enumeration) {
            values
        } else if let Some(members) = list(&schema["anyOf"]).or(list(&schema["oneOf"])) {
            Type::union(members.iter().map(|member| self.read(member, names)))
        } else {
            let words = list(&schema["type"]).unwrap_or(slice::from_ref(&schema["type"]));
            Type::union(words.iter().map(|word| self.named(word, schema, names)))
        };
        self.depth -= 1;
        read
    }

    fn follow(&mut self, reference: &'a str, names: &[&str]) -> Type {
        if let Some(known) = self.referred.get(reference) {
            return known.clone();
        }
        self.referred.insert(reference, Type::Any);
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let read = target.map_or(Type::Any, |target| self.read(target, names));
        if size(&read) <= MAX_COPIED_SIZE {
            self.referred.insert(reference, read.clone());
        }
        read
    }

    fn named(&mut self, word: &Value, schema: &'a Value, names: &[&str]) -> Type {
        match word.as_str() {
            Some("null") => Type::Null,
            Some("string") => Type::Text,
            Some("integer") => Type::Integer,
            Some("number") => Type::Number,
            Some("boolean") => Type::Boolean,
            // With `prefixItems`, `items` describes only the rest of a tuple.
            Some("array") if schema.get("prefixItems").is_some() => Type::List(Type::Any.into()),
            Some("array") => Type::List(self.read(&schema["items"], names).into()),
            Some("object") => self.object(schema, names),
            _ => Type::Any,
        }
    }

    /// An object that lists properties takes others only if it says so, so that a misspelt name is
    /// an error.
    fn object(&mut self, schema: &'a Value, names: &[&str]) -> Type {
        let others = &schema["additionalProperties"];
        let properties =
            BTreeMap::from_iter(schema["properties"].as_object().into_iter().flatten());
        if properties.is_empty() && self.depth > 0 {
            return Type::Map(self.read(others, names).into());
        }
        let is_open = others.is_object() || others.as_bool().unwrap_or(properties.is_empty());
        let ident = self.objects.idents.make(names);
        let required = list(&schema["required"]).unwrap_or_default();
        let field = |(name, property): (&String, &'a Value)| Field {
            name: name.clone(),
            doc: property["description"].as_str().map(Into::into),
            of: self.read(property, &[&ident, name]),
            is_required: required.iter().any(|listed| listed == name),
        };
        let fields = properties.into_iter().map(field).collect();
        self.objects.add(Object { ident, doc: None, fields, is_open })
    }
}

fn list(value: &Value) -> Option<&[Value]> {
    value.as_array().map(Vec::as_slice)
}

fn size(of: &Type) -> usize {
    match of {
        Type::List(inner) | Type::Map(inner) => 1 + size(inner),
        Type::Union(members) => members.iter().map(size).sum(),
        _ => 1,
    }
}
