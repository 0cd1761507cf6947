//! An adapter: its catalog, its records and its events.

mod catalog;
mod events;
mod reads;
mod scratch;

use std::cell::RefCell;

use catalog::Catalog;
use lf_protocol::Manifest;
use lf_protocol::methods::Fields;
use scratch::Scratch;

use super::Run;
use super::report::{Checked, Miss};
use super::wire::Wire;

struct Adapter<'a> {
    wire: &'a Wire,
    manifest: &'a Manifest,
    catalog: Catalog,
    /// The records that answers have held, each under its type's name.
    seen: RefCell<Vec<(String, Fields)>>,
}

impl Adapter<'_> {
    fn needs(&self, method: &str) -> Checked<()> {
        let unlisted = || Miss::skip(format_args!("`{method}` is not among its methods"));
        self.manifest.offers(method).then_some(()).ok_or_else(unlisted)
    }
}

/// Returns whether the adapter promises to wake those who wait on it.
pub async fn check(run: &mut Run<'_, '_>, wire: &Wire, manifest: &Manifest) -> bool {
    let (plan, catalog) = (run.plan, catalog::check(run, wire).await);
    let adapter = &Adapter { wire, manifest, catalog, seen: RefCell::default() };
    let scratch = &Scratch::new(adapter, plan.scratch.as_ref());

    run.check("create-record", scratch.create()).await;
    run.check("resolve-entity", reads::resolve_entity(adapter, scratch)).await;
    run.check("get-field-value", reads::field_value(adapter, scratch)).await;
    run.check("get-related", reads::related(adapter, scratch)).await;
    run.check("paging", reads::paging(adapter, scratch, plan)).await;
    run.check("paging-cursor", reads::foreign_cursor(adapter, scratch)).await;
    run.check("resolve-await", reads::resolve_await(adapter, scratch)).await;
    run.check("update-record", scratch.update()).await;
    run.check("files-declared", async { reads::files_declared(adapter) }).await;
    // Not through `check`, which does nothing after an interrupt.
    run.report.add("delete-record", scratch.delete().await);
    run.check("update-missing", scratch.update_missing()).await;

    let sample = plan.sample_delivery.as_ref();
    run.check("event-subscription", events::subscription(adapter)).await;
    run.check("list-event-types", events::event_types(adapter)).await;
    run.check("preprocess-inbound", events::preprocess(adapter, sample)).await;
    run.check("wake-keys", events::wake_keys(adapter, sample)).await;
    adapter.catalog.types.iter().flat_map(|it| &it.references).any(|it| it.watchable)
}
