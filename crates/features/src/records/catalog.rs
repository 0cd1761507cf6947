//! What a module has: its types, their fields and edges, its plugins, actions and triggers.

use lf_api::catalog::{
    Catalog, CatalogAction, CatalogField, CatalogPlugin, CatalogSchema, CatalogTrigger, CatalogType,
};
use lf_call::dispatch::unavailable;
use lf_call::modules::Module;
use lf_call::path::Caller;
use lf_call::recording::NoteKind;
use lf_config::Connector;
use lf_config::schema::{Fields, Output, Schema};
use lf_protocol::methods::{EntryPoint, FieldKind, TypeDescriptor};
use lf_protocol::{CallError, Kind, Manifest};
use serde_json::value::RawValue;

use super::mistakes::has_open_fields;

/// The optional methods that decide how a module's types are found, and how its records are read.
const SHOWN_METHODS: [&str; 6] = [
    "listEntryPoints",
    "edgesFrom",
    "invokePlugin",
    "iterateRelatedPage",
    "iterateRelated",
    "readRecord",
];

pub async fn catalog(caller: &Caller) -> Result<Catalog, CallError> {
    let manifest = caller.module.ready().await.map_err(unavailable)?.manifest.clone();
    let outline = outline(caller, &manifest);
    let types = if has_types(&caller.module, &manifest) { caller.types().await? } else { vec![] };
    Ok(Catalog { types: types.into_iter().map(catalog_type).collect(), ..outline })
}

/// An adapter with plugins need not declare its kind, and a connector need not have records.
pub fn has_types(module: &Module, manifest: &Manifest) -> bool {
    (manifest.kind() == Kind::Adapter && module.spec().connector.is_none())
        || manifest.methods.iter().any(|method| method == "listEntryPoints")
}

/// A catalog without its types, for which the module would have to be called.
pub fn outline(caller: &Caller, manifest: &Manifest) -> Catalog {
    let connector = caller.module.spec().connector.clone();
    if let Some(recorder) = caller.recorder().filter(|_| manifest.kind() != Kind::Core) {
        recorder.note_once(&caller.module, NoteKind::Manifest, RawValue::NULL, &shown(manifest));
    }
    let plugins = manifest.plugins.iter().flat_map(|package| {
        package.plugins.iter().map(|plugin| CatalogPlugin {
            name: plugin.name.clone(),
            camel_name: plugin.camel_name(),
            package: package.package.clone(),
            spec: plugin.spec.clone(),
        })
    });
    Catalog {
        module: caller.module.name().into(),
        kind: manifest.kind(),
        display_name: manifest.display_name.clone(),
        description: manifest.description.clone(),
        types: Vec::new(),
        plugins: plugins.collect(),
        events: manifest.subscribable_events.clone(),
        actions: connector.as_deref().map(actions).unwrap_or_default(),
        triggers: connector.as_deref().map(triggers).unwrap_or_default(),
        schemas: connector.as_deref().map(schemas).unwrap_or_default(),
    }
}

/// The parts of a manifest that a catalog is made from.
fn shown(manifest: &Manifest) -> Manifest {
    let Manifest {
        kind,
        adapter_type,
        display_name,
        description,
        mut methods,
        plugins,
        subscribable_events,
        ..
    } = manifest.clone();
    methods.retain(|name| SHOWN_METHODS.contains(&name.as_str()));
    Manifest {
        kind,
        adapter_type,
        display_name,
        description,
        methods,
        plugins,
        subscribable_events,
        ..Manifest::default()
    }
}

fn catalog_type((mut entry, descriptor): (EntryPoint, Option<TypeDescriptor>)) -> CatalogType {
    let open_fields = descriptor.as_ref().is_none_or(has_open_fields);
    let TypeDescriptor { mut fields, mut references, deletable, description, .. } =
        descriptor.unwrap_or_default();
    fields.retain(|field| !matches!(field.kind, FieldKind::Other(_)));
    for edge in references.iter_mut().filter(|edge| edge.name.is_empty()) {
        edge.name.clone_from(&edge.field_id);
    }
    // An entry point's own keys of these names would appear twice in the JSON.
    entry
        .extra
        .retain(|key, _| !["deletable", "fields", "openFields", "edges"].contains(&key.as_str()));
    CatalogType {
        type_id: entry.type_id,
        display_name: entry.display_name,
        description: description.or(entry.description),
        collection_name: entry.collection_name,
        readable: entry.readable,
        writable: entry.writable,
        fires: entry.fires,
        fires_on: entry.fires_on,
        listenable: entry.listenable,
        delivery: entry.delivery,
        poll_every_seconds: entry.poll_every_seconds,
        deletable,
        fields,
        open_fields,
        edges: references,
        extra: entry.extra,
    }
}

fn actions(connector: &Connector) -> Vec<CatalogAction> {
    let actions = connector.actions.iter().map(|(name, action)| {
        let mut input = fields(&action.input);
        input.retain(|field| Some(&field.name) != action.idempotency_input.as_ref());
        CatalogAction {
            name: format!("{}.{name}", connector.name),
            effects: action.effects,
            idempotency: action.idempotency,
            input,
            output: output(connector, action.output.as_ref()),
        }
    });
    actions.collect()
}

fn triggers(connector: &Connector) -> Vec<CatalogTrigger> {
    let triggers = connector.triggers.iter().map(|(name, trigger)| CatalogTrigger {
        name: name.clone(),
        kind: trigger.kind,
        input: fields(&trigger.input),
        output: output(connector, trigger.output.as_ref()),
        correlate_on: trigger.correlate_on.clone(),
    });
    triggers.collect()
}

fn schemas(connector: &Connector) -> Vec<CatalogSchema> {
    let schemas = connector.schemas.iter().filter_map(|(name, schema)| match schema {
        Schema::Object(object) => Some(CatalogSchema {
            name: name.clone(),
            fields: fields(&object.fields),
            open_fields: object.is_open,
        }),
        Schema::Extension => None,
    });
    schemas.collect()
}

fn output(connector: &Connector, output: Option<&Output>) -> Vec<CatalogField> {
    let declared = output.and_then(|output| connector.scope(None).fields_of(output));
    declared.map(fields).unwrap_or_default()
}

fn fields(fields: &Fields) -> Vec<CatalogField> {
    let fields = fields.iter().map(|(name, field)| CatalogField {
        name: name.clone(),
        r#type: field.of.to_string(),
        required: field.required,
        default: field.default.clone().filter(|_| !field.sensitive),
        r#enum: field.one_of.clone().filter(|_| !field.sensitive),
        description: field.description.clone(),
    });
    fields.collect()
}
