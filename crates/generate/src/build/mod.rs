//! Builds the model from catalogs and listens.

mod connector;
mod json_schema;
mod objects;
mod plugins;
mod records;

use lf_api::catalog::Catalog;
use lf_config::Listen;

use self::connector::Connector;
use self::objects::{Objects, sorted};
use self::records::{Records, other_methods};
use crate::model::{self, Content, Model, Module, Type};

/// The model of these modules, of those of `listens` that are on them, and of the listen `groups`.
pub fn model(catalogs: &[Catalog], listens: &[&Listen], groups: &[&str]) -> Model {
    let (mut objects, mut modules, mut actions) = (Objects::default(), Vec::new(), Vec::new());
    let mut contents = Vec::from_iter(groups.iter().map(|group| (*group, Content::Unknown)));
    for catalog in sorted(catalogs, |catalog| &catalog.module) {
        let name = &*catalog.module;
        let ident = objects.idents.make(&[name, "module"]);
        let async_ident = objects.idents.make(&["async", name, "module"]);
        let records = Records::declare(catalog, &mut objects);
        let connector = Connector::declare(catalog, &mut objects);
        actions.extend(connector.actions(&mut objects));
        for listen in listens.iter().filter(|listen| listen.module == name) {
            contents.push((&listen.name, content(listen, catalog, &records, &connector)));
        }
        modules.push(Module {
            name: name.into(),
            ident,
            async_ident,
            doc: catalog.description.clone(),
            edges: records.edges(),
            plugins: plugins::declare(catalog, &mut objects),
            calls: records.calls,
            records: records.records,
        });
    }
    contents.sort_by_key(|(name, _)| *name);
    let listens = Vec::from_iter(contents.into_iter().map(|(name, content)| model::Listen {
        name: name.into(),
        ident: objects.idents.make(&[name, "receipt"]),
        content,
    }));
    Model { objects: objects.declared, modules, actions, listens, other_methods: other_methods() }
}

fn content(
    listen: &Listen,
    catalog: &Catalog,
    records: &Records,
    connector: &Connector,
) -> Content {
    if let Some(edge) = &listen.edge {
        return Content::Arrivals(records.landing(&edge.name, edge.record_type.as_deref()));
    }
    let event = |name: &String| {
        let payload = connector.payload(name).unwrap_or_else(|| records.payload(name));
        (Type::words([name]), payload)
    };
    match sorted(listen.events.as_ref().unwrap_or(&catalog.events), |name| name) {
        names if names.is_empty() => Content::Events(vec![(Type::Text, Type::Any)]),
        names => Content::Events(names.into_iter().map(event).collect()),
    }
}
