//! A module's record types, their edges, and the methods that change records.

use std::collections::BTreeMap;

use lf_api::catalog::{Catalog, CatalogType};
use lf_protocol::methods::{Cardinality, FieldDescriptor, FieldKind, Reference};

use super::objects::{Objects, enumeration, field, sorted};
use crate::model::{Field, Object, Record, Type};

const CREATE: &str = "createRecord";
const UPDATE: &str = "updateRecord";
const DELETE: &str = "deleteRecord";

pub struct Records<'a> {
    module: &'a str,
    types: Vec<&'a CatalogType>,
    /// The identifier of each type's `data`, by the type's id.
    data: BTreeMap<&'a str, String>,
    pub records: Vec<Record>,
    pub calls: Vec<(String, Vec<Type>)>,
}

/// The params of each method that changes records, with an item for each record type.
type Params = BTreeMap<&'static str, Vec<Type>>;

impl<'a> Records<'a> {
    pub fn declare(catalog: &'a Catalog, objects: &mut Objects) -> Self {
        let module = &*catalog.module;
        let types = sorted(&catalog.types, |record| &record.display_name);
        // The types that a module has named get the plain identifiers, before any that are derived.
        let mut name_all = |suffix: &[&str]| {
            let names =
                types.iter().map(|record| [&[module, &record.display_name], suffix].concat());
            Vec::from_iter(names.map(|names| objects.idents.make(&names)))
        };
        let (wholes, parts) = (name_all(&[]), name_all(&["data"]));
        let data = types.iter().map(|record| &*record.type_id).zip(parts.clone()).collect();
        let mut all = Self { module, types, data, records: Vec::new(), calls: Vec::new() };
        let mut params = Params::new();
        for (record, (whole, data)) in
            all.types.clone().into_iter().zip(wholes.into_iter().zip(parts))
        {
            let fields = Vec::from_iter(record.fields.iter().map(|field| all.readable(field)));
            let declared = Record {
                name: record.display_name.clone(),
                whole: objects.add(object(record, whole, fields.clone())),
                data: objects.add(object(record, data, optional(fields))),
                is_listable: record.readable,
                write: all.declare_write(record, objects, &mut params),
            };
            all.records.push(declared);
        }
        all.declare_calls(params, objects);
        all
    }

    /// Edges are told apart by name alone, since a position's type is not known until run time.
    pub fn edges(&self) -> Vec<(String, Type)> {
        let mut targets = BTreeMap::<&str, Vec<Type>>::new();
        for edge in self.all_edges().filter(|edge| edge.readable) {
            targets.entry(&edge.name).or_default().push(self.data_of(&edge.target_type_id));
        }
        targets.into_iter().map(|(name, types)| (name.into(), Type::union(types))).collect()
    }

    /// An event's payload is the data of the record that it is delivered as.
    pub fn payload(&self, event: &String) -> Type {
        let firing = self.types.iter().filter(|record| record.fires_on.contains(event));
        Type::union(firing.map(|record| self.data_of(&record.type_id)))
    }

    /// The records that arrive on the edges called `name`. `only` picks one type by its name.
    pub fn landing(&self, name: &str, only: Option<&str>) -> Type {
        let arrives = |record: &&&CatalogType| {
            let root_edge = record.collection_name.as_ref().unwrap_or(&record.display_name);
            let leads_here = |edge: &Reference| {
                edge.listenable && edge.name == name && edge.target_type_id == record.type_id
            };
            only.is_none_or(|only| only == record.display_name)
                && (record.listenable && root_edge == name || self.all_edges().any(leads_here))
        };
        Type::union(self.types.iter().filter(arrives).map(|record| self.data_of(&record.type_id)))
    }

    fn all_edges(&self) -> impl Iterator<Item = &'a Reference> {
        self.types.iter().flat_map(|record| &record.edges)
    }

    fn data_of(&self, type_id: &str) -> Type {
        self.data.get(type_id).map_or(Type::Any, |ident| Type::Object(ident.clone()))
    }

    /// The fields of a write and the names that it may match on, unless nothing can be written.
    fn declare_write(
        &self,
        record: &CatalogType,
        objects: &mut Objects,
        params: &mut Params,
    ) -> Option<(Type, Type)> {
        let is_created = record.writable
            || self.all_edges().any(|edge| edge.writable && edge.target_type_id == record.type_id);
        // A module that marks no field as writable has not said which fields are.
        let has_marks = record.fields.iter().any(|field| field.writable);
        if !is_created && !has_marks {
            return None;
        }
        let fields = record.fields.iter().filter(|field| field.writable || !has_marks);
        let fields = Vec::from_iter(fields.map(|field| self.writable(field)));
        let name = &*record.display_name;
        let keys = match record.open_fields {
            true => Type::Text,
            false => Type::words(sorted(&fields, |field| &field.name).iter().map(|key| &key.name)),
        };
        let mut declare = |suffix, fields| {
            let ident = objects.idents.make(&[self.module, name, suffix]);
            objects.add(object(record, ident, fields))
        };
        let (input, changes) =
            (declare("input", fields.clone()), declare("changes", optional(fields)));

        let common = |fields| {
            let mut all =
                vec![field("recordType", Type::words([name]), true), field("fields", fields, true)];
            let others = ["parentLinks", "resources", "mutationContext", "evidence"];
            all.extend(others.map(|key| field(key, Type::Any, false)));
            all
        };
        let create = objects.closed(&[self.module, name, "create"], common(input.clone()));
        let update = [common(changes), vec![field("externalId", Type::Text, true)]].concat();
        params.entry(CREATE).or_default().push(create);
        params
            .entry(UPDATE)
            .or_default()
            .push(objects.closed(&[self.module, name, "update"], update));
        Some((input, keys))
    }

    fn declare_calls(&mut self, mut params: Params, objects: &mut Objects) {
        let deletable = self.types.iter().filter(|record| record.deletable);
        let deletable = Vec::from_iter(deletable.map(|record| &record.display_name));
        if !deletable.is_empty() {
            let fields = vec![
                field("recordType", Type::words(deletable), true),
                field("externalId", Type::Text, true),
                field("mutationContext", Type::Any, false),
            ];
            params.insert(DELETE, vec![objects.closed(&[self.module, "delete"], fields)]);
        }
        self.calls = params.into_iter().map(|(name, all)| (name.into(), all)).collect();
    }

    fn readable(&self, described: &FieldDescriptor) -> Field {
        let field = self.writable(described);
        Field { is_required: field.is_required && !described.may_be_absent, ..field }
    }

    /// A reference may come in `parentLinks`, so it is never required. `null` clears a field.
    fn writable(&self, described: &FieldDescriptor) -> Field {
        let is_required = described.required && described.kind != FieldKind::Reference;
        let mut of = self.item_type(described);
        if described.cardinality == Cardinality::Many {
            of = Type::List(of.into());
        }
        Field {
            name: described.display_name.clone(),
            doc: described.description.clone(),
            of: if is_required { of } else { Type::union([of, Type::Null]) },
            is_required,
        }
    }

    fn item_type(&self, field: &FieldDescriptor) -> Type {
        let nested = || field.extra.get("record")?.get("typeId")?.as_str();
        match field.kind {
            FieldKind::String | FieldKind::Date | FieldKind::Owned => Type::Text,
            FieldKind::Number => Type::Number,
            FieldKind::Boolean => Type::Boolean,
            FieldKind::File => Type::File,
            FieldKind::Enum => enumeration(&field.enum_values).unwrap_or(Type::Any),
            FieldKind::Record => nested().map_or(Type::Any, |id| self.data_of(id)),
            _ => Type::Any,
        }
    }
}

/// The protocol's methods whose params are the same for every module.
pub fn other_methods() -> Type {
    let names = lf_protocol::signatures().map(|signature| signature.name);
    // Only the methods of core slots have a dot.
    Type::words(
        names.filter(|name| ![CREATE, UPDATE, DELETE].contains(name) && !name.contains('.')),
    )
}

fn object(record: &CatalogType, ident: String, fields: Vec<Field>) -> Object {
    Object { ident, doc: record.description.clone(), fields, is_open: record.open_fields }
}

fn optional(fields: Vec<Field>) -> Vec<Field> {
    fields.into_iter().map(|field| Field { is_required: false, ..field }).collect()
}
