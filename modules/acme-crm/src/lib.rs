//! `@lf/acme-crm`: the reference adapter. Companies and their comments, kept in the
//! install's kv, or in memory where there is none.

mod reads;
mod records;
mod schema;
mod store;
mod writes;

use lf_kit::methods::{Describe, EventType, ListEntryPoints, ListEventTypes};
use lf_kit::{Ctx, Module};

use crate::records::Records;
use crate::schema::{ADAPTER_TYPE, Type};
use crate::store::{Memory, Store};

/// The module.
pub fn module() -> Module {
    let memory = Memory::default();
    Module::adapter(ADAPTER_TYPE)
        .about("Acme CRM", "A small CRM: companies, and comments on them.")
        .on(|_, _: ListEntryPoints| async { Ok(Type::ALL.map(Type::entry_point).into()) })
        .on(|_, p: Describe| async move { Ok(Type::named(&p.type_id).map(Type::descriptor)) })
        .on(with(&memory, writes::resolve_entity))
        .on(with(&memory, reads::field_value))
        .on(with(&memory, reads::related))
        .on(with(&memory, writes::create))
        .on(with(&memory, writes::update))
        .on(with(&memory, writes::delete))
        .on(with(&memory, reads::record))
        .on(with(&memory, reads::page))
        .on(with(&memory, reads::resolve_await))
        .on(|_, _: ListEventTypes| async {
            let position_type = Type::Company.name().into();
            Ok(vec![EventType { tag: "company.created".into(), position_type, r#match: None }])
        })
}

/// The one place that decides where a call's records are kept.
fn with<P, F>(memory: &Memory, handler: fn(Records, P) -> F) -> impl Fn(Ctx, P) -> F + use<P, F> {
    let memory = memory.clone();
    move |ctx, params| {
        let store = if ctx.kv().is_available() {
            Store::Kv(ctx.kv().clone())
        } else {
            Store::Memory(memory.clone())
        };
        handler(Records(store), params)
    }
}
