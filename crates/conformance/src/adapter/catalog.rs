//! An adapter under test, and the checks of the types that it publishes.

use std::cell::RefCell;
use std::collections::HashSet;

use lf_base::json::raw;
use lf_config::ModuleSpec;
use lf_protocol::Manifest;
use lf_protocol::methods::{
    Describe, EntryPoint, FieldKind, Fields, ListEntryPoints, Reference, TypeDescriptor,
};

use crate::client::ModuleClient;
use crate::report::{CheckResult, ensure, fail, skip, skip_if};
use crate::run::{Run, random_name};

/// The most types that the checks follow edges to.
const MAX_TYPES: usize = 1000;

/// What the checks of one adapter share.
pub struct Adapter<'a> {
    pub client: &'a ModuleClient,
    pub manifest: &'a Manifest,
    /// How its project installs it, unless it is checked by its address.
    pub spec: Option<&'a ModuleSpec>,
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
    /// The entry points' types in their order, and then those that only an edge leads to.
    pub types: Vec<TypeDescriptor>,
    /// Whether every type was read.
    pub is_whole: bool,
    is_listed: bool,
}

pub async fn check(run: &mut Run<'_, '_>, client: &ModuleClient, manifest: &Manifest) -> Catalog {
    let mut catalog = Catalog::default();
    run.check("list-entry-points", catalog.list(client)).await;
    run.check("describe", catalog.describe(client, manifest)).await;
    run.check("describe-unknown", describe_unknown(client)).await;
    run.check("natural-names", catalog.natural_names(client)).await;
    run.check("edge-targets", catalog.edge_targets(client, manifest)).await;
    catalog
}

/// The name that calls give an edge.
pub fn edge_name(edge: &Reference) -> &str {
    if edge.name.is_empty() { &edge.field_id } else { &edge.name }
}

/// The name of the root's edge to an entry point's records.
pub fn root_edge_name(entry: &EntryPoint) -> &str {
    entry.collection_name.as_deref().unwrap_or(&entry.display_name)
}

impl Catalog {
    /// The id of the type that an edge of this name leads to.
    pub fn target_of(&self, name: &str) -> Option<&str> {
        let root = self.entries.iter().find(|entry| root_edge_name(entry) == name);
        let edge = || self.edges().find(|edge| edge_name(edge) == name);
        root.map(|entry| &*entry.type_id).or_else(|| Some(&edge()?.target_type_id))
    }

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
        // A type may have several root edges, each under a `collectionName` of its own.
        for EntryPoint { type_id, display_name, collection_name: edge, .. } in &self.entries {
            let came = format_args!("`{type_id}` twice");
            ensure(ids.insert((type_id, edge)), "each typeId once", came)?;
            let came = format_args!("`{display_name}` twice");
            ensure(names.insert((display_name, edge)), "each displayName once", came)?;
        }
        Ok(self.type_ids())
    }

    async fn describe(&mut self, client: &ModuleClient, manifest: &Manifest) -> CheckResult {
        let mut first_error = Ok(());
        for EntryPoint { type_id: id, .. } in self.listed()?.to_vec() {
            let found = client.call(Describe { type_id: id.clone() }).await?;
            // `edgesFrom` may describe a type in place of `describe`.
            if found.is_none() && manifest.offers("edgesFrom") {
                continue;
            }
            self.types.push(expect_type(found, &id, &id)?);
            for field in self.types.last().iter().flat_map(|descriptor| &descriptor.fields) {
                if let FieldKind::Other(kind) = &field.kind {
                    let kinds = "string, number, boolean, date, file, json, enum, reference, owned or record";
                    let expected = format!("the kind of `{id}.{}` to be {kinds}", field.field_id);
                    first_error = first_error.and(fail(expected, format_args!("`{kind}`")));
                }
            }
        }
        first_error.map(|()| format!("types described: {}", self.types.len()))
    }

    async fn natural_names(&self, client: &ModuleClient) -> CheckResult {
        skip_if(self.types.is_empty(), "no type was described")?;
        for EntryPoint { type_id: id, display_name: name, .. } in &self.entries {
            let Some(by_id) = self.described(id) else { continue };
            let expected = format_args!("`{id}` to be named `{name}`, as it is listed");
            ensure(by_id.display_name == *name, expected, raw(&by_id.display_name))?;
            expect_type(client.call(Describe { type_id: name.clone() }).await?, name, id)?;
        }
        Ok("each type answers to its displayName too".into())
    }

    /// Also reads the types that are no entry point, since their edges may be listenable.
    async fn edge_targets(&mut self, client: &ModuleClient, manifest: &Manifest) -> CheckResult {
        let is_described = self.is_listed && self.types.len() == self.entries.len();
        let mut known: HashSet<_> =
            self.entries.iter().map(|entry| entry.type_id.clone()).collect();
        let mut next = 0;
        while let Some(owner) = self.types.get(next).filter(|_| next < MAX_TYPES) {
            for edge in owner.references.clone() {
                let (name, target) = (edge_name(&edge), &edge.target_type_id);
                if !known.insert(target.clone()) {
                    continue;
                }
                let found = client.try_call(Describe { type_id: target.clone() }).await?;
                let found = found.ok().flatten();
                let expected = format!("`describe` to know `{target}`, which `{name}` leads to");
                ensure(found.is_some() || manifest.offers("edgesFrom"), expected, "no type")?;
                self.types.extend(found);
            }
            next += 1;
        }
        self.is_whole = is_described && next == self.types.len();
        skip_if(self.edges().next().is_none(), "no type has an edge")?;
        Ok("each edge leads to a type that is described".into())
    }
}

/// `found` is what `describe` answered for `name`.
fn expect_type(found: Option<TypeDescriptor>, name: &str, id: &str) -> CheckResult<TypeDescriptor> {
    match found {
        Some(found) if found.type_id == id => Ok(found),
        other => fail(format_args!("the type `{id}` for the name `{name}`"), raw(&other)),
    }
}

async fn describe_unknown(client: &ModuleClient) -> CheckResult {
    let found = client.call(Describe { type_id: random_name() }).await?;
    ensure(found.is_none(), "null for a type that does not exist", raw(&found))?;
    Ok("null".into())
}
