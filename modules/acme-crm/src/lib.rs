//! `@lf/acme-crm`: the reference adapter. Companies and their comments, kept in the
//! install's kv, or in memory where there is none.

mod actions;
mod decks;
mod events;
mod reads;
mod records;
mod schema;
mod store;
mod webhook;
mod writes;

use lf_kit::methods::{Describe, ListEntryPoints, ListEventTypes};
use lf_kit::{Ctx, Module};

use crate::events::Announcer;
use crate::records::Records;
use crate::schema::{ADAPTER_TYPE, Type};
use crate::store::{Memory, Store};

/// Its connector manifest.
pub const CONNECTOR: &str = include_str!("../connector.yaml");

/// The module.
pub fn module() -> Module {
    let memory = Memory::default();
    Module::adapter(ADAPTER_TYPE)
        .about("Acme CRM", "A small CRM: companies, and comments on them.")
        .declare(|manifest| {
            manifest.supported_triggers = vec!["webhook".into()];
            manifest.subscribable_events = Type::ALL.map(events::tag).into();
            manifest.default_subscribed_events = Some(vec![events::tag(Type::Company)]);
        })
        .on(|_, _: ListEntryPoints| async { Ok(Type::ALL.map(Type::entry_point).into()) })
        .on(|_, p: Describe| async move { Ok(Type::named(&p.type_id).map(Type::descriptor)) })
        .on(with(&memory, writes::resolve_entity))
        .on(with(&memory, reads::field_value))
        .on(with(&memory, reads::related))
        .on(announcing(&memory, writes::create))
        .on(announcing(&memory, writes::update))
        .on(announcing(&memory, writes::delete))
        .on(with(&memory, reads::record))
        .on(decks::resolve)
        .on(with(&memory, reads::page))
        .on(with(&memory, reads::resolve_await))
        .on(|_, _: ListEventTypes| async { Ok(Type::ALL.map(events::event_type).into()) })
        .on(with(&memory, webhook::ensure))
        .on(with(&memory, webhook::remove))
        .on(webhook::events)
        .on(webhook::wake_keys)
        .action("get_company", with(&memory, actions::get_company))
        .action("create_company", announcing(&memory, actions::create_company))
        .action("add_comment", announcing(&memory, actions::add_comment))
}

fn with<P, F>(memory: &Memory, handler: fn(Records, P) -> F) -> impl Fn(Ctx, P) -> F + use<P, F> {
    let memory = memory.clone();
    move |ctx, params| handler(records(&ctx, &memory), params)
}

fn announcing<P, F>(
    memory: &Memory,
    handler: fn(Records, Announcer, P) -> F,
) -> impl Fn(Ctx, P) -> F + use<P, F> {
    let memory = memory.clone();
    move |ctx, params| handler(records(&ctx, &memory), Announcer(ctx), params)
}

/// The one place that decides where a call's records are kept.
fn records(ctx: &Ctx, memory: &Memory) -> Records {
    let kv = ctx.kv();
    Records(if kv.is_available() { Store::Kv(kv.clone()) } else { Store::Memory(memory.clone()) })
}
