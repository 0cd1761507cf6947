//! The checks of an adapter: its catalog, its records and its events.

mod catalog;
mod events;
mod reads;
mod scratch;

use catalog::Adapter;
use lf_protocol::{Kind, Manifest};
use scratch::Scratch;

use crate::client::ModuleClient;
use crate::report::skip;
use crate::run::Run;

/// A module that names no kind may serve plugins as well as an adapter.
pub fn is_adapter(manifest: &Manifest) -> bool {
    let lists_types = manifest.methods.iter().any(|method| method == "listEntryPoints");
    manifest.kind() == Kind::Adapter || (manifest.kind.is_none() && lists_types)
}

/// Returns whether any edge is watchable, which commits the adapter to push to the wake door.
pub async fn check(run: &mut Run<'_, '_>, client: &ModuleClient, manifest: &Manifest) -> bool {
    let (plan, catalog) = (run.plan, catalog::check(run, client).await);
    let adapter = &Adapter { client, manifest, catalog, seen: Default::default() };
    let scratch = &mut Scratch::new(adapter, plan.scratch.as_ref());

    run.check("create-record", scratch.create()).await;
    run.check("resolve-entity", reads::resolve_entity(adapter, scratch)).await;
    run.check("get-field-value", reads::field_value(adapter, scratch)).await;
    run.check("get-related", reads::related(adapter, scratch)).await;
    run.check("paging", reads::paging(adapter, scratch, plan)).await;
    run.check("paging-cursor", reads::foreign_cursor(adapter, scratch)).await;
    run.check("resolve-await", reads::resolve_await(adapter, scratch)).await;
    run.check("update-record", scratch.update()).await;
    run.check("files-declared", async { reads::files_declared(adapter) }).await;
    // `Run::check` does nothing after an interrupt, but the records must still be deleted.
    run.report.add("delete-record", scratch.delete().await);
    run.check("update-missing", scratch.update_missing()).await;

    let sample = plan.sample_delivery.clone().map_or(skip("needs --sample-delivery"), Ok);
    run.check("event-subscription", events::subscription(adapter)).await;
    run.check("list-event-types", events::event_types(adapter)).await;
    run.check("preprocess-inbound", events::preprocess(adapter, sample.clone())).await;
    run.check("wake-keys", events::wake_keys(adapter, sample)).await;
    adapter.catalog.edges().any(|edge| edge.watchable)
}
