//! An adapter's listenable edges, and the checks of their declarations and of their arrivals.

use lf_api::arrivals::{Arrival, read_arrivals};
use lf_base::json::{self, raw};
use lf_protocol::methods::{EdgeDelivery, EntryPoint};
use serde::Deserialize;
use serde_json::Number;
use serde_json::value::RawValue;

use super::catalog::{Adapter, edge_name, root_edge_name};
use crate::report::{CheckResult, ensure, fail, skip_if};

/// A listenable edge of a type, or of the root.
pub struct Edge<'a> {
    pub name: &'a str,
    /// The id of the type that has the edge. A root edge has none.
    pub owner: Option<&'a str>,
    pub delivery: Option<&'a EdgeDelivery>,
    pub scoped_by: Option<&'a str>,
    /// Whether the edge is endless without a filter.
    pub is_unbounded: bool,
    poll_every: Option<&'a Number>,
}

impl Edge<'_> {
    pub fn is_subscribed(&self) -> bool {
        matches!(self.delivery, Some(EdgeDelivery::Connection | EdgeDelivery::Scope))
    }
}

pub fn is_unbounded(entry: &EntryPoint) -> bool {
    entry.extra.get("bounded").is_some_and(|bounded| *bounded == false)
}

pub fn listenable<'a>(Adapter { catalog, .. }: &'a Adapter<'_>) -> Vec<Edge<'a>> {
    let roots = catalog.entries.iter().filter(|entry| entry.listenable).map(|entry| Edge {
        name: root_edge_name(entry),
        owner: None,
        delivery: entry.delivery.as_ref(),
        scoped_by: None,
        is_unbounded: is_unbounded(entry),
        poll_every: entry.poll_every_seconds.as_ref(),
    });
    let others = catalog.types.iter().flat_map(|owner| {
        owner.references.iter().filter(|edge| edge.listenable).map(|edge| Edge {
            name: edge_name(edge),
            owner: Some(&owner.type_id),
            delivery: edge.delivery.as_ref(),
            scoped_by: edge.scoped_by.as_deref(),
            is_unbounded: edge.bounded == Some(false),
            poll_every: edge.poll_every_seconds.as_ref(),
        })
    });
    roots.chain(others).collect()
}

/// Whether the adapter reports arrivals, and has none of the methods that only events need.
pub fn has_only_arrivals(adapter: &Adapter<'_>) -> bool {
    let methods = ["listEventTypes", "resolveAwait", "wakeKeys"];
    !listenable(adapter).is_empty() && !methods.iter().any(|name| adapter.manifest.offers(name))
}

pub fn declarations(adapter: &Adapter<'_>) -> CheckResult {
    let (edges, manifest) = (listenable(adapter), adapter.manifest);
    skip_if(edges.is_empty(), "no edge is listenable")?;
    for Edge { name, delivery, poll_every, .. } in &edges {
        let lists = |methods: &[&str]| {
            let (names, delivery) = (methods.join("` or `"), raw(delivery));
            let expected =
                format!("`{names}` among its methods, as `{name}` has the delivery {delivery}");
            let is_listed = methods.iter().any(|method| manifest.offers(method));
            ensure(is_listed, expected, raw(&manifest.methods))
        };
        match delivery {
            None => {}
            Some(EdgeDelivery::Polled) => lists(&["poll"])?,
            // One webhook for the whole connection can be registered by hand.
            Some(EdgeDelivery::Connection) => lists(&["preprocessInbound", "checkInbound"])?,
            Some(EdgeDelivery::Scope) => {
                lists(&["preprocessInbound", "checkInbound"])?;
                lists(&["ensureEventSubscription"])?;
            }
            Some(other) => {
                let known = "connection, scope, polled or absent";
                return fail(format_args!("the delivery of `{name}` to be {known}"), raw(other));
            }
        }
        if *delivery == Some(&EdgeDelivery::Polled) {
            let expected = format!("a `pollEverySeconds` above zero on `{name}`, which is polled");
            ensure(poll_every.and_then(Number::as_f64) > Some(0.0), expected, raw(poll_every))?;
        } else {
            let expected = format!("no `pollEverySeconds` on `{name}`, which is not polled");
            ensure(poll_every.is_none(), expected, raw(poll_every))?;
        }
    }
    Ok(raw(&Vec::from_iter(edges.iter().map(|edge| edge.name))).to_string())
}

/// Checks the `arrivals` of an answer as a host would, and counts them.
pub fn check_arrivals(adapter: &Adapter<'_>, answer: &RawValue) -> CheckResult<usize> {
    let list = json::at(answer, ["arrivals"]).and_then(|list| Vec::deserialize(list).ok());
    let list: Vec<Box<RawValue>> = list.unwrap_or_default();
    let arrivals = read_arrivals(&list)
        .or_else(|fault| fail(format_args!("arrivals of the right shape ({fault})"), answer))?;
    for Arrival { edge, key, .. } in &arrivals {
        check_route(adapter, edge, key.is_some())?;
    }
    Ok(arrivals.len())
}

/// Checks that a listen or an await could take an arrival on the edge `name`.
pub fn check_route(adapter: &Adapter<'_>, name: &str, has_key: bool) -> CheckResult<()> {
    let edges = listenable(adapter);
    let mut named = edges.iter().filter(|edge| edge.name == name).peekable();
    if named.peek().is_none() {
        // An adapter with `edgesFrom` has edges that its catalog does not show.
        let is_hidden = !adapter.catalog.is_whole || adapter.manifest.offers("edgesFrom");
        let came = format_args!("one on `{name}`");
        return ensure(is_hidden, "arrivals only on edges that are `listenable`", came);
    }
    // The scope of a poll or a subscription stands in for a key.
    let needs_key = |edge: &Edge<'_>| {
        edge.owner.is_some() && matches!(edge.delivery, None | Some(EdgeDelivery::Connection))
    };
    let expected = format!("a `key` in each arrival on `{name}`, which is not a root edge");
    ensure(has_key || !named.all(needs_key), expected, "one without")
}
