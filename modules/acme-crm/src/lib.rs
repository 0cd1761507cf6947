//! `@lf/acme-crm`: the reference adapter. Companies and their comments, kept in the
//! install's kv, or in memory where there is none.

mod actions;
mod arrivals;
mod decks;
mod events;
mod reads;
mod records;
mod schema;
mod store;
mod webhook;
mod writes;

use lf_kit::methods::{Describe, ListEntryPoints, ListEventTypes};
use lf_kit::{Ctx, Kv, Module};

use crate::records::Records;
use crate::schema::{ADAPTER_TYPE, Type};
use crate::store::{Memory, Store};

/// The module's connector manifest.
pub const CONNECTOR: &str = include_str!("../connector.yaml");

/// Builds the module.
pub fn module() -> Module {
    let memory = Memory::default();
    Module::adapter(ADAPTER_TYPE)
        .about("Acme CRM", "A small CRM: companies, and comments on them.")
        .declare(|manifest| {
            manifest.supported_triggers = vec!["webhook".into()];
            manifest.subscribable_events = Type::ALL.map(Type::event_tag).into();
            manifest.default_subscribed_events = Some(vec![Type::Company.event_tag()]);
        })
        .on(|_, _: ListEntryPoints| async { Ok(Type::ALL.map(Type::entry_point).into()) })
        .on(|_, p: Describe| async move { Ok(Type::named(&p.type_id).map(Type::descriptor)) })
        .on(with_records(&memory, writes::candidates))
        .on(with_records(&memory, reads::field_value))
        .on(with_records(&memory, reads::related))
        .on(with_records(&memory, writes::create))
        .on(with_records(&memory, writes::update))
        .on(with_records(&memory, writes::delete))
        .on(with_records(&memory, reads::record))
        .on(decks::resolve)
        .on(with_records(&memory, reads::page))
        .on(with_records(&memory, reads::awaited))
        .on(with_records(&memory, arrivals::await_keys))
        .on(with_records(&memory, arrivals::poll))
        .on(|_, _: ListEventTypes| async { Ok(Type::ALL.map(events::event_type).into()) })
        .on(with_records(&memory, webhook::ensure))
        .on(with_records(&memory, webhook::remove))
        .on(webhook::read)
        .on(webhook::wake_keys)
        .action("get_company", with_records(&memory, actions::get_company))
        .action("create_company", with_records(&memory, actions::create_company))
        .action("add_comment", with_records(&memory, actions::add_comment))
}

/// Hands a handler the records: those in the install's kv if there is one, or else in `memory`.
fn with_records<P, F>(
    memory: &Memory,
    handler: fn(Ctx, Records, P) -> F,
) -> impl Fn(Ctx, P) -> F + use<P, F> {
    let memory = memory.clone();
    move |ctx, params| {
        let kv = Some(ctx.kv().clone()).filter(Kv::is_available);
        let store = kv.map_or_else(|| Store::Memory(memory.clone()), Store::Kv);
        handler(ctx, Records { store }, params)
    }
}
