//! Under load, the database crashes and comes back, and then a host is killed.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use serde_json::json;

use super::{counter, increment, pair};
use crate::harness::postgres::{Cluster, Schema};
use crate::harness::{Client, Door, Project, assert_mentions, assert_omits, eventually};
use crate::outbound::awaits::{awaitable, landed};
use crate::outbound::peers::{Gate, SECRET, Server};
use crate::outbound::{EMIT, WAKE, event, get, post, post_to_door};

/// What the hosts have acknowledged.
#[derive(Default)]
struct Acknowledged {
    next: AtomicU64,
    events: Mutex<BTreeSet<u64>>,
    increments: AtomicU64,
    refused_increments: AtomicU64,
}

impl Acknowledged {
    fn work(&self, host: &Client, until: &Gate) {
        while !until.is_open() {
            let number = self.next.fetch_add(1, SeqCst);
            if try_emit(host, number) == 202 {
                self.events.lock().unwrap().insert(number);
            }
            increment(host)
                .map_or(&self.refused_increments, |()| &self.increments)
                .fetch_add(1, SeqCst);
            host.call("shop", "describe", json!({"typeId": "order"})).expect(200);
        }
    }

    fn wait_for_more(&self) {
        let count = || self.events.lock().unwrap().len();
        let before = count();
        eventually("more events are acknowledged", || count() > before + 50);
    }
}

fn try_emit(host: &Client, number: u64) -> u16 {
    let body = json!({"events": [event(number)]}).to_string();
    host.with_token(Some(SECRET)).request("POST", EMIT, &body).status
}

/// Ends the load even if the test fails.
struct OpenOnDrop<'a>(&'a Gate);

impl Drop for OpenOnDrop<'_> {
    fn drop(&mut self) {
        self.0.open();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_acknowledged_is_lost_and_the_hosts_recover_by_themselves() {
    let (mut cluster, shop, application) = (Cluster::new(), awaitable(), Server::answering(204));
    shop.declare(
        json!({"methods": ["resolveAwait"], "limits": [{"scope": "module", "concurrent": 64}]}),
    );
    cluster.start();
    let schema = Schema::at(cluster.url("127.0.0.1", ""));
    let listens =
        format!("listens: {{all: {{module: shop, fire: {{url: '{}'}}}}}}", application.url);
    let projects = pair(&schema, &shop, &listens);
    let [doomed, survivor] = projects.each_ref().map(Project::up);
    let id = post(
        &doomed,
        "/v1/awaits",
        json!({"module": "shop", "recordId": "o1", "edge": "Notes"}),
    )["id"]
        .take();
    let (acknowledged, ends) = (Acknowledged::default(), [Gate::default(), Gate::default()]);

    thread::scope(|scope| {
        let _ending = ends.each_ref().map(OpenOnDrop);
        let load = |host: Client, end| {
            let acknowledged = &acknowledged;
            scope.spawn(move || acknowledged.work(&host, end))
        };
        let on_doomed = load(Client::clone(&doomed), &ends[0]);
        (0..2).for_each(|_| drop(load(Client::clone(&survivor), &ends[1])));
        acknowledged.wait_for_more();

        cluster.stop();
        for host in [&doomed, &survivor] {
            assert_mentions(host.request("GET", "/readyz", "").expect(503).body, &["store"]);
            host.request("GET", "/healthz", "").expect(200);
            assert_eq!(try_emit(host, u64::MAX), 500);
            let refusal = Door::kv_route(host, "shop").refuses(
                json!({"op": "set", "key": "k", "value": 1}),
                503,
                "store_failed",
            );
            assert_mentions(refusal, &["PostgreSQL at 127.0.0.1", "cannot be reached"]);
            assert_eq!(
                host.call("shop", "describe", json!({"typeId": "a"})).error("module_unavailable")["dispatched"],
                false
            );
        }
        cluster.start();
        for host in [&doomed, &survivor] {
            eventually("it is ready again", || host.request("GET", "/readyz", "").status == 200);
        }
        acknowledged.wait_for_more();

        // This host is killed while it is delivering, and while the other host is under load.
        ends[0].open();
        on_doomed.join().unwrap();
        assert_omits(doomed.process.stderr(), &["marked-password"]);
        drop(doomed);
        acknowledged.wait_for_more();
    });

    let delivered = || -> BTreeSet<_> {
        application
            .seen()
            .iter()
            .filter_map(|request| request.json()["event"]["payload"]["n"].as_u64())
            .collect()
    };
    eventually("every event is delivered", || {
        acknowledged.events.lock().unwrap().is_subset(&delivered())
    });
    assert!(!delivered().contains(&u64::MAX));
    let [made, unknown] = [&acknowledged.increments, &acknowledged.refused_increments]
        .map(|count| count.load(SeqCst));
    assert!((made..=made + unknown).contains(&counter(&survivor)), "{made} were acknowledged");

    shop.on("resolveAwait", |params, _| landed(params, &["{}"]));
    post_to_door(&survivor, WAKE, json!({"keys": ["o1"]}));
    assert_eq!(
        get(&survivor, &format!("/v1/awaits/{}?wait=40", id.as_str().unwrap()))["status"],
        "landed"
    );
}
