//! `@lf/acme-crm`: the reference adapter. Companies and their comments, kept in memory.

mod reads;
mod records;
mod schema;
mod store;
mod writes;

use lf_kit::methods::{Describe, EventType, ListEntryPoints, ListEventTypes};
use lf_kit::{Ctx, Module};

use crate::records::Records;
use crate::schema::{ADAPTER_TYPE, Type};

/// The module, with no records yet.
pub fn module() -> Module {
    let records = Records::default();
    Module::adapter(ADAPTER_TYPE)
        .about("Acme CRM", "A small CRM: companies, and comments on them.")
        .on(|_, _: ListEntryPoints| async { Ok(Type::ALL.map(Type::entry_point).into()) })
        .on(|_, p: Describe| async move { Ok(Type::named(&p.type_id).map(Type::descriptor)) })
        .on(with(&records, writes::resolve_entity))
        .on(with(&records, reads::field_value))
        .on(with(&records, reads::related))
        .on(with(&records, writes::create))
        .on(with(&records, writes::update))
        .on(with(&records, writes::delete))
        .on(with(&records, reads::record))
        .on(with(&records, reads::page))
        .on(with(&records, reads::resolve_await))
        .on(|_, _: ListEventTypes| async {
            let position_type = Type::Company.name().into();
            Ok(vec![EventType { tag: "company.created".into(), position_type, r#match: None }])
        })
}

/// The one place that decides where a call's records are kept.
fn with<P, F>(records: &Records, handler: fn(Records, P) -> F) -> impl Fn(Ctx, P) -> F + use<P, F> {
    let records = records.clone();
    move |_, params| handler(records.clone(), params)
}
