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

use crate::events::HostNotifier;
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
            manifest.subscribable_events = Type::ALL.map(events::tag).into();
            manifest.default_subscribed_events = Some(vec![events::tag(Type::Company)]);
        })
        .on(|_, _: ListEntryPoints| async { Ok(Type::ALL.map(Type::entry_point).into()) })
        .on(|_, p: Describe| async move { Ok(Type::named(&p.type_id).map(Type::descriptor)) })
        .on(with_records(&memory, writes::resolve_entity))
        .on(with_records(&memory, reads::field_value))
        .on(with_records(&memory, reads::related))
        .on(with_notifier(&memory, writes::create))
        .on(with_notifier(&memory, writes::update))
        .on(with_notifier(&memory, writes::delete))
        .on(with_records(&memory, reads::record))
        .on(decks::resolve)
        .on(with_records(&memory, reads::page))
        .on(with_records(&memory, reads::resolve_await))
        .on(|_, _: ListEventTypes| async { Ok(Type::ALL.map(events::event_type).into()) })
        .on(with_records(&memory, webhook::ensure))
        .on(with_records(&memory, webhook::remove))
        .on(webhook::events)
        .on(webhook::wake_keys)
        .action("get_company", with_records(&memory, actions::get_company))
        .action("create_company", with_notifier(&memory, actions::create_company))
        .action("add_comment", with_notifier(&memory, actions::add_comment))
}

fn with_records<P, F>(
    memory: &Memory,
    handler: fn(Records, P) -> F,
) -> impl Fn(Ctx, P) -> F + use<P, F> {
    let memory = memory.clone();
    move |ctx, params| handler(records(&ctx, &memory), params)
}

fn with_notifier<P, F>(
    memory: &Memory,
    handler: fn(Records, HostNotifier, P) -> F,
) -> impl Fn(Ctx, P) -> F + use<P, F> {
    let memory = memory.clone();
    move |ctx, params| handler(records(&ctx, &memory), HostNotifier(ctx), params)
}

/// Decides where a call's records are stored.
fn records(ctx: &Ctx, memory: &Memory) -> Records {
    let kv = ctx.kv();
    let store =
        if kv.is_available() { Store::Kv(kv.clone()) } else { Store::Memory(memory.clone()) };
    Records { store }
}
