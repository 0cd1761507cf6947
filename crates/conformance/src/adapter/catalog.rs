//! The types that an adapter publishes, and their two names.

use std::collections::HashSet;

use lf_protocol::methods::{
    Describe, EntryPoint, FieldKind, ListEntryPoints, Reference, TypeDescriptor,
};

use crate::report::{Checked, Miss, ensure};
use crate::wire::{Wire, raw};
use crate::{Run, made_up};

/// As much as could be read.
#[derive(Default)]
pub struct Catalog {
    pub entries: Vec<EntryPoint>,
    pub types: Vec<TypeDescriptor>,
    is_listed: bool,
}

pub async fn check(run: &mut Run<'_, '_>, wire: &Wire) -> Catalog {
    let mut catalog = Catalog::default();
    run.check("list-entry-points", catalog.list(wire)).await;
    run.check("describe", catalog.describe(wire)).await;
    run.check("describe-unknown", describe_unknown(wire)).await;
    run.check("natural-names", catalog.natural_names(wire)).await;
    run.check("edge-targets", async { catalog.edge_targets() }).await;
    catalog
}

/// The name that calls give an edge.
pub fn edge_name(edge: &Reference) -> &str {
    if edge.name.is_empty() { &edge.field_id } else { &edge.name }
}

impl Catalog {
    /// By either of its names.
    pub fn entry(&self, name: &str) -> Option<&EntryPoint> {
        let by_id = self.entries.iter().find(|it| it.type_id == name);
        by_id.or_else(|| self.entries.iter().find(|it| it.display_name == name))
    }

    pub fn described(&self, name: &str) -> Option<&TypeDescriptor> {
        let id = &self.entry(name)?.type_id;
        self.types.iter().find(|it| it.type_id == *id)
    }

    pub fn listed(&self) -> Checked<&[EntryPoint]> {
        self.is_listed
            .then_some(&*self.entries)
            .ok_or_else(|| Miss::skip("no types could be listed"))
    }

    pub fn type_ids(&self) -> String {
        raw(&self.entries.iter().map(|it| &it.type_id).collect::<Vec<_>>()).to_string()
    }

    async fn list(&mut self, wire: &Wire) -> Checked {
        self.entries = wire.ask(ListEntryPoints {}).await?;
        self.is_listed = true;
        let (mut ids, mut names) = (HashSet::new(), HashSet::new());
        for EntryPoint { type_id, display_name, .. } in &self.entries {
            ensure(ids.insert(type_id), "each typeId once", format_args!("`{type_id}` twice"))?;
            let came = format_args!("`{display_name}` twice");
            ensure(names.insert(display_name), "each displayName once", came)?;
        }
        Ok(self.type_ids())
    }

    async fn describe(&mut self, wire: &Wire) -> Checked {
        let mut first_miss = Ok(());
        for id in self.listed()?.iter().map(|it| it.type_id.clone()).collect::<Vec<_>>() {
            self.types.push(describe(wire, &id, &id).await?);
            for field in self.types.last().iter().flat_map(|it| &it.fields) {
                if let FieldKind::Other(kind) = &field.kind {
                    let kinds = "string, number, boolean, date, file, json, enum or reference";
                    let expected = format!("the kind of `{id}.{}` to be {kinds}", field.field_id);
                    first_miss =
                        first_miss.and(Err(Miss::fail(expected, format_args!("`{kind}`"))));
                }
            }
        }
        first_miss.map(|()| format!("types described: {}", self.types.len()))
    }

    async fn natural_names(&self, wire: &Wire) -> Checked {
        if self.types.is_empty() {
            return Err(Miss::skip("no type was described"));
        }
        for (entry, by_id) in self.entries.iter().zip(&self.types) {
            let EntryPoint { type_id, display_name, .. } = entry;
            let expected =
                format_args!("`{type_id}` to be named `{display_name}`, as it is listed");
            ensure(by_id.display_name == *display_name, expected, raw(&by_id.display_name))?;
            describe(wire, display_name, type_id).await?;
        }
        Ok("each type answers to its displayName too".into())
    }

    fn edge_targets(&self) -> Checked {
        let edges: Vec<_> = self.types.iter().flat_map(|it| &it.references).collect();
        if edges.is_empty() {
            return Err(Miss::skip("no type has an edge"));
        }
        for edge in &edges {
            let (name, target) = (edge_name(edge), &edge.target_type_id);
            let expected =
                format_args!("`{target}`, which `{name}` leads to, among the entry points");
            ensure(self.entries.iter().any(|it| it.type_id == *target), expected, self.type_ids())?;
        }
        Ok("each edge leads to a published type".into())
    }
}

async fn describe(wire: &Wire, name: &str, id: &str) -> Checked<TypeDescriptor> {
    match wire.ask(Describe { type_id: name.into() }).await? {
        Some(found) if found.type_id == id => Ok(found),
        other => {
            Err(Miss::fail(format_args!("the type `{id}` for the name `{name}`"), raw(&other)))
        }
    }
}

async fn describe_unknown(wire: &Wire) -> Checked {
    let found = wire.ask(Describe { type_id: made_up() }).await?;
    ensure(found.is_none(), "null for a type that does not exist", raw(&found))?;
    Ok("null".into())
}
