//! An adapter under test, and the checks of the types that it publishes.

use std::cell::RefCell;
use std::collections::HashSet;

use lf_base::json::raw;
use lf_protocol::Manifest;
use lf_protocol::methods::{
    Describe, EntryPoint, FieldKind, Fields, ListEntryPoints, Reference, TypeDescriptor,
};

use crate::client::ModuleClient;
use crate::report::{CheckResult, ensure, fail, skip, skip_if};
use crate::run::{Run, random_name};

/// What the checks of one adapter share.
pub struct Adapter<'a> {
    pub client: &'a ModuleClient,
    pub manifest: &'a Manifest,
    pub catalog: Catalog,
    /// The records seen in answers so far, each with the name of its type.
    pub seen: RefCell<Vec<(String, Fields)>>,
}

impl Adapter<'_> {
    pub fn needs(&self, method: &str) -> CheckResult<()> {
        skip_if(!self.manifest.offers(method), format_args!("`{method}` is not among its methods"))
    }
}

/// The adapter's types, as far as they could be read.
#[derive(Default)]
pub struct Catalog {
    pub entries: Vec<EntryPoint>,
    pub types: Vec<TypeDescriptor>,
    is_listed: bool,
}

pub async fn check(run: &mut Run<'_, '_>, client: &ModuleClient) -> Catalog {
    let mut catalog = Catalog::default();
    run.check("list-entry-points", catalog.list(client)).await;
    run.check("describe", catalog.describe(client)).await;
    run.check("describe-unknown", describe_unknown(client)).await;
    run.check("natural-names", catalog.natural_names(client)).await;
    run.check("edge-targets", async { catalog.edge_targets() }).await;
    catalog
}

/// The name that calls give an edge.
pub fn edge_name(edge: &Reference) -> &str {
    if edge.name.is_empty() { &edge.field_id } else { &edge.name }
}

impl Catalog {
    /// Finds a type by its id, or else by its display name.
    pub fn entry(&self, name: &str) -> Option<&EntryPoint> {
        let by_id = self.entries.iter().find(|entry| entry.type_id == name);
        by_id.or_else(|| self.entries.iter().find(|entry| entry.display_name == name))
    }

    pub fn described(&self, name: &str) -> Option<&TypeDescriptor> {
        let id = &self.entry(name)?.type_id;
        self.types.iter().find(|descriptor| descriptor.type_id == *id)
    }

    pub fn listed(&self) -> CheckResult<&[EntryPoint]> {
        if self.is_listed { Ok(&self.entries) } else { skip("no types could be listed") }
    }

    pub fn edges(&self) -> impl Iterator<Item = &Reference> {
        self.types.iter().flat_map(|descriptor| &descriptor.references)
    }

    pub fn type_ids(&self) -> String {
        raw(&self.entries.iter().map(|entry| &entry.type_id).collect::<Vec<_>>()).to_string()
    }

    async fn list(&mut self, client: &ModuleClient) -> CheckResult {
        self.entries = client.call(ListEntryPoints {}).await?;
        self.is_listed = true;
        let (mut ids, mut names) = (HashSet::new(), HashSet::new());
        for EntryPoint { type_id, display_name, .. } in &self.entries {
            ensure(ids.insert(type_id), "each typeId once", format_args!("`{type_id}` twice"))?;
            let came = format_args!("`{display_name}` twice");
            ensure(names.insert(display_name), "each displayName once", came)?;
        }
        Ok(self.type_ids())
    }

    async fn describe(&mut self, client: &ModuleClient) -> CheckResult {
        let mut first_error = Ok(());
        for EntryPoint { type_id: id, .. } in self.listed()?.to_vec() {
            self.types.push(describe(client, &id, &id).await?);
            for field in self.types.last().iter().flat_map(|descriptor| &descriptor.fields) {
                if let FieldKind::Other(kind) = &field.kind {
                    let kinds = "string, number, boolean, date, file, json, enum or reference";
                    let expected = format!("the kind of `{id}.{}` to be {kinds}", field.field_id);
                    first_error = first_error.and(fail(expected, format_args!("`{kind}`")));
                }
            }
        }
        first_error.map(|()| format!("types described: {}", self.types.len()))
    }

    async fn natural_names(&self, client: &ModuleClient) -> CheckResult {
        skip_if(self.types.is_empty(), "no type was described")?;
        for (entry, by_id) in self.entries.iter().zip(&self.types) {
            let EntryPoint { type_id: id, display_name: name, .. } = entry;
            let expected = format_args!("`{id}` to be named `{name}`, as it is listed");
            ensure(by_id.display_name == *name, expected, raw(&by_id.display_name))?;
            describe(client, name, id).await?;
        }
        Ok("each type answers to its displayName too".into())
    }

    fn edge_targets(&self) -> CheckResult {
        skip_if(self.edges().next().is_none(), "no type has an edge")?;
        for edge in self.edges() {
            let (name, target) = (edge_name(edge), &edge.target_type_id);
            let expected = format!("`{target}`, which `{name}` leads to, among the entry points");
            let is_listed = self.entries.iter().any(|entry| entry.type_id == *target);
            ensure(is_listed, expected, self.type_ids())?;
        }
        Ok("each edge leads to a published type".into())
    }
}

async fn describe(client: &ModuleClient, name: &str, id: &str) -> CheckResult<TypeDescriptor> {
    match client.call(Describe { type_id: name.into() }).await? {
        Some(found) if found.type_id == id => Ok(found),
        other => fail(format_args!("the type `{id}` for the name `{name}`"), raw(&other)),
    }
}

async fn describe_unknown(client: &ModuleClient) -> CheckResult {
    let found = client.call(Describe { type_id: random_name() }).await?;
    ensure(found.is_none(), "null for a type that does not exist", raw(&found))?;
    Ok("null".into())
}
