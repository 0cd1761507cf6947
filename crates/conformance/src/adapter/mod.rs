//! The checks of an adapter: its catalog, its records, its events and its arrivals.

mod arrivals;
mod catalog;
mod edges;
mod events;
mod reads;
mod scratch;
mod subscriptions;

use catalog::Adapter;
use lf_config::ModuleSpec;
use lf_protocol::{Kind, Manifest};
use scratch::Scratch;

use crate::client::ModuleClient;
use crate::report::skip;
use crate::run::Run;
use crate::stub_host::{Expected, StubHost, check_doors};

/// A module that names no kind may serve plugins as well as an adapter.
pub fn is_adapter(manifest: &Manifest) -> bool {
    let lists_types = manifest.methods.iter().any(|method| method == "listEntryPoints");
    manifest.kind() == Kind::Adapter || (manifest.kind.is_none() && lists_types)
}

pub async fn check(
    run: &mut Run<'_, '_>,
    client: &ModuleClient,
    manifest: &Manifest,
    stub_host: Option<&StubHost>,
    spec: Option<&ModuleSpec>,
) {
    let (plan, catalog) = (run.plan, catalog::check(run, client, manifest).await);
    let adapter = &Adapter { client, manifest, spec, catalog, seen: Default::default() };
    let scratch = &mut Scratch::new(adapter, plan.scratch.as_ref());

    run.check("listenable-edges", async { edges::declarations(adapter) }).await;
    run.check("create-record", scratch.create()).await;
    run.check("resolve-entity", reads::resolve_entity(adapter, scratch)).await;
    run.check("get-field-value", reads::field_value(adapter, scratch)).await;
    run.check("get-related", reads::related(adapter, scratch)).await;
    run.check("paging", reads::paging(adapter, scratch, plan)).await;
    run.check("paging-cursor", reads::foreign_cursor(adapter, scratch)).await;
    run.check("resolve-await", reads::resolve_await(adapter, scratch)).await;
    run.check("await-keys", arrivals::await_keys(adapter, scratch)).await;
    run.check("edge-poll", arrivals::poll(adapter, scratch)).await;
    run.check("edge-subscription", subscriptions::by_edge(adapter, scratch)).await;
    run.check("update-record", scratch.update()).await;
    run.check("files-declared", async { reads::files_declared(adapter) }).await;
    // `Run::check` does nothing after an interrupt, but the records must still be deleted.
    run.report.add("delete-record", scratch.delete().await);
    run.check("update-missing", scratch.update_missing()).await;

    let sample = plan.sample_delivery.clone().map_or(skip("needs --sample-delivery"), Ok);
    run.check("event-subscription", subscriptions::by_events(adapter)).await;
    run.check("list-event-types", events::event_types(adapter)).await;
    run.check("preprocess-inbound", events::preprocess(adapter, sample.clone())).await;
    run.check("check-inbound", events::check_inbound(adapter, sample.clone())).await;
    run.check("wake-keys", events::wake_keys(adapter, sample)).await;
    let check_route = |edge: &str, has_key| edges::check_route(adapter, edge, has_key);
    let name =
        spec.map(|spec| &*spec.name).or(manifest.adapter_type.as_deref()).unwrap_or_default();
    check_doors(run, stub_host, name, expected_pushes(adapter), &check_route).await;
}

/// What the adapter's declarations lead one to expect at the emit door, and at the wake door.
fn expected_pushes(adapter: &Adapter<'_>) -> [Expected; 2] {
    let manifest = adapter.manifest;
    let has_events = !edges::has_only_arrivals(adapter);
    let has_webhook = manifest.supported_triggers.iter().any(|kind| kind == "webhook");
    let wakes_keys = has_events && adapter.catalog.edges().any(|edge| edge.watchable);
    let pushes_arrivals = edges::listenable(adapter).iter().any(|edge| edge.delivery.is_none());
    // A provider's deliveries can bring what a push would.
    let unless_read_by = |method| match manifest.offers(method) || manifest.offers("checkInbound") {
        true => Expected::PushOrDelivery,
        false => Expected::Push,
    };
    let emits = match has_events && has_webhook {
        true => unless_read_by("preprocessInbound"),
        false => Expected::Nothing,
    };
    let wakes = match (pushes_arrivals, wakes_keys) {
        (true, _) => Expected::Push,
        (false, true) => unless_read_by("wakeKeys"),
        (false, false) => Expected::Nothing,
    };
    [emits, wakes]
}
