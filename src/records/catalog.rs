//! What a module has: its types, their fields and edges, its plugins, actions and triggers.

use lf_protocol::methods::{EntryPoint, FieldDescriptor, FieldKind, Reference, TypeDescriptor};
use lf_protocol::{CallError, Kind, PluginSpec};
use serde::{Deserialize, Serialize};

use super::offerings::{self, CatalogAction, CatalogTrigger};
use crate::call::Caller;
use crate::dispatch::unavailable;

/// What a module has, with the protocol's defaults filled in.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Catalog {
    /// The module's name.
    pub module: String,
    /// What it is.
    pub kind: Kind,
    /// The name that people see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// A sentence or two about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its record types.
    pub types: Vec<CatalogType>,
    /// Its plugins.
    pub plugins: Vec<CatalogPlugin>,
    /// The events that a listen may select.
    pub events: Vec<String>,
    /// Its connector's actions.
    pub actions: Vec<CatalogAction>,
    /// Its connector's triggers.
    pub triggers: Vec<CatalogTrigger>,
}

/// One record type.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CatalogType {
    /// The module's own id for it.
    pub type_id: String,
    /// The name that calls know it by.
    pub display_name: String,
    /// What one is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Whether they may be listed from the root.
    pub readable: bool,
    /// Whether one may be created.
    pub writable: bool,
    /// Whether events are delivered as this type.
    pub fires: bool,
    /// Whether one may be deleted.
    pub deletable: bool,
    /// Its values, but for those of a kind that the protocol does not know.
    pub fields: Vec<FieldDescriptor>,
    /// Its edges.
    pub edges: Vec<Reference>,
}

/// One plugin.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CatalogPlugin {
    /// Its registered name.
    pub name: String,
    /// The other name that it may be called by.
    pub camel_name: String,
    /// The tag of its package.
    pub package: String,
    /// What it takes and gives.
    pub spec: PluginSpec,
}

pub async fn catalog(caller: &Caller) -> Result<Catalog, CallError> {
    let manifest = caller.module.ready().await.map_err(unavailable)?.manifest.clone();
    let connector = caller.module.spec().connector.clone();
    // An adapter that also has plugins need not say that it is one, and a connector need have no records.
    let has_types = (manifest.kind() == Kind::Adapter && connector.is_none())
        || manifest.methods.iter().any(|it| it == "listEntryPoints");
    let types = if has_types { caller.types().await? } else { Vec::new() };
    let plugins = manifest.plugins.iter().flat_map(|package| {
        package.plugins.iter().map(|plugin| CatalogPlugin {
            name: plugin.name.clone(),
            camel_name: plugin.camel_name(),
            package: package.package.clone(),
            spec: plugin.spec.clone(),
        })
    });
    Ok(Catalog {
        module: caller.module.name().into(),
        kind: manifest.kind(),
        display_name: manifest.display_name.clone(),
        description: manifest.description.clone(),
        types: types
            .into_iter()
            .map(|(entry, it)| CatalogType::of(entry, it.unwrap_or_default()))
            .collect(),
        plugins: plugins.collect(),
        events: manifest.subscribable_events.clone(),
        actions: connector.as_deref().map(offerings::actions).unwrap_or_default(),
        triggers: connector.as_deref().map(offerings::triggers).unwrap_or_default(),
    })
}

impl CatalogType {
    fn of(
        entry: EntryPoint,
        TypeDescriptor { mut fields, mut references, deletable, description, .. }: TypeDescriptor,
    ) -> Self {
        fields.retain(|field| !matches!(field.kind, FieldKind::Other(_)));
        for edge in references.iter_mut().filter(|edge| edge.name.is_empty()) {
            edge.name.clone_from(&edge.field_id);
        }
        Self {
            type_id: entry.type_id,
            display_name: entry.display_name,
            description: description.or(entry.description),
            readable: entry.readable,
            writable: entry.writable,
            fires: entry.fires,
            deletable,
            fields,
            edges: references,
        }
    }
}
