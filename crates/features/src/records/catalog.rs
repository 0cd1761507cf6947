//! What a module has: its types, their fields and edges, its plugins, actions and triggers.

use lf_api::catalog::{Catalog, CatalogPlugin, CatalogType};
use lf_call::dispatch::unavailable;
use lf_call::path::Caller;
use lf_protocol::methods::{EntryPoint, FieldKind, TypeDescriptor};
use lf_protocol::{CallError, Kind};

use super::offerings;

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
            .map(|(entry, it)| catalog_type(entry, it.unwrap_or_default()))
            .collect(),
        plugins: plugins.collect(),
        events: manifest.subscribable_events.clone(),
        actions: connector.as_deref().map(offerings::actions).unwrap_or_default(),
        triggers: connector.as_deref().map(offerings::triggers).unwrap_or_default(),
    })
}

fn catalog_type(
    entry: EntryPoint,
    TypeDescriptor { mut fields, mut references, deletable, description, .. }: TypeDescriptor,
) -> CatalogType {
    fields.retain(|field| !matches!(field.kind, FieldKind::Other(_)));
    for edge in references.iter_mut().filter(|edge| edge.name.is_empty()) {
        edge.name.clone_from(&edge.field_id);
    }
    CatalogType {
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
