//! Logs, once for each edge, that a module's arrivals on it reach no listen.

use std::collections::HashSet;
use std::sync::Arc;

use lf_api::arrivals::Arrival;
use lf_base::json;
use lf_call::modules::Module;
use lf_config::Listen;
use parking_lot::Mutex;

use crate::listens::{Feed, Listens};

/// A module may make up the names of its edges without end.
const MAX_REPORTS: usize = 1000;

#[derive(Default)]
pub struct Unheard(Mutex<HashSet<(String, String)>>);

impl Unheard {
    /// `feed` is the poll or the subscription that the arrivals came by, if any.
    pub fn report(
        &self,
        module: &Module,
        feed: Option<&Feed>,
        listens: &Listens,
        arrivals: &[Arrival<'_>],
    ) {
        for edge in HashSet::<_>::from_iter(arrivals.iter().map(|arrival| &arrival.edge)) {
            let is_named = |listen: &Arc<Listen>| {
                listen.edge.as_ref().is_some_and(|named| named.name == *edge)
            };
            let shown = json::excerpt(&json::raw(edge));
            let line = match feed {
                Some(feed) if feed.edge != *edge => format!(
                    "arrivals on the edge {shown} come by the poll or webhook of `{}`, so they make \
                     no receipts",
                    feed.edge
                ),
                None if !listens.any_on(module, is_named) => format!(
                    "no listen names the edge {shown}, so its arrivals make no receipts; to receive \
                     them, add a listen with `edge`"
                ),
                _ => continue,
            };
            let (mut reported, module) = (self.0.lock(), module.name());
            if reported.len() < MAX_REPORTS && reported.insert((module.into(), line.clone())) {
                tracing::info!(module, "{line}");
            }
        }
    }
}
