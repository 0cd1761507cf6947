//! Work that outlasts `callTimeout` or its lease is not begun again while it runs.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::awaits::{awaitable, landed, outcome, pending, terms};
use super::peers::{Gate, Shop, ok};
use super::schedules::{let_tick, runs};
use super::{emit, post, status_of, wait_for_receipts};
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Project, assert_mentions, eventually};

const SLOW: [&str; 3] = ["poll", "invokePlugin", "ensureEventSubscription"];
const LISTEN: &str = "listens: {hook: {module: shop, fire: {module: shop, plugin: pack}}}";

/// A module whose `SLOW` methods and task `slow` wait for `gate`. Its task `tick` measures time.
fn slow_shop(gate: &Gate) -> Shop {
    let methods = [&SLOW[..], &["runPeriodic", "preprocessInbound"]].concat();
    let shop = Shop::new(json!({
        "kind": "adapter",
        "methods": methods,
        "plugins": {"package": "@test/shop", "plugins": [{"name": "pack"}]},
        "inbound": {"providerKey": "store", "scheme": "remote"},
        "poll": {"intervalSeconds": 3600},
        "periodic": [
            {"name": "tick", "intervalSeconds": 0.05},
            {"name": "slow", "intervalSeconds": 0.05},
        ],
    }));
    for (method, result) in SLOW.into_iter().zip([
        r#"{"events":[]}"#,
        "{}",
        r#"{"secret":"a-secret-that-the-provider-issued"}"#,
    ]) {
        let gate = gate.clone();
        shop.on(method, move |_, _| {
            gate.wait();
            ok(result)
        });
    }
    let gate = gate.clone();
    shop.on("runPeriodic", move |params, _| {
        if params["name"] == "slow" {
            gate.wait();
        }
        ok("null")
    });
    shop
}

fn impatient(shop: &Shop, yaml: &str) -> Project {
    shop.project(&format!("callTimeout: 500ms\ndeliveries: {{retryAfter: [10ms, 10ms]}}\n{yaml}"))
}

fn assert_nothing_overlaps(shop: &Shop, gate: &Gate, projects: &[Project]) {
    let hosts = Vec::from_iter(projects.iter().map(Project::launch));
    shop.is_asked("poll", 1);
    emit(&hosts[0], [0]);
    shop.is_asked("invokePlugin", 1);
    shop.is_asked("ensureEventSubscription", 1);

    // Longer than the timeout, the first retries and the lease.
    let_tick(shop, 150);

    assert_eq!((SLOW.map(|method| shop.calls(method).len()), runs(shop, "slow")), ([1; 3], 1));
    let errors = hosts.iter().map(|host| status_of(host, "schedules", "slow")["error"].take());
    assert_mentions(errors.collect::<Value>(), &["no answer within 500ms"]);
    gate.open();
    assert_eq!(wait_for_receipts(&hosts[0], 1, "done", "hook")[0]["attempts"], 1);
    eventually("the task runs again", || runs(shop, "slow") > 1);
}

#[test]
fn a_task_poll_delivery_or_subscription_that_times_out_is_waited_for() {
    let gate = Gate::default();
    let shop = slow_shop(&gate);
    assert_nothing_overlaps(&shop, &gate, &[impatient(&shop, LISTEN)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_other_host_takes_up_work_that_has_timed_out() {
    let (gate, schema) = (Gate::default(), Schema::new());
    let shop = slow_shop(&gate);
    let projects = [(); 2].map(|()| schema.serve(impatient(&shop, &format!("{CORE}\n{LISTEN}"))));
    assert_nothing_overlaps(&shop, &gate, &projects);
}

#[test]
fn an_awaits_check_that_times_out_is_waited_for() {
    let (shop, gate) = (awaitable(), Gate::default());
    let held = gate.clone();
    shop.on("resolveAwait", move |params, earlier| {
        if earlier != 1 {
            return pending(params);
        }
        held.wait();
        landed(params, &["{}"])
    });
    let project = impatient(&shop, "");
    let host = project.up();
    let wait = post(&host, "/v1/awaits", terms("o1", "Notes"));

    host.process.logged("has not answered within 500ms");
    gate.open();

    assert_eq!(outcome(&host, &wait)["status"], "landed");
    assert_eq!(shop.calls("resolveAwait").len(), 2);
}

#[test]
fn a_host_whose_lease_has_lapsed_does_not_repeat_its_own_delivery() {
    let gate = Gate::default();
    let shop = slow_shop(&gate);
    shop.on("ensureEventSubscription", |_, _| ok("{}"));
    let project = shop.project(&LISTEN.replace("fire:", "concurrency: 4, fire:"));
    let host = project.up();
    emit(&host, [0]);
    shop.is_asked("invokePlugin", 1);

    // The lease lapses, and no renewal can bring it back.
    let store = rusqlite::Connection::open(project.path(".lf/state.db")).unwrap();
    store.execute("UPDATE items SET at = 0, mark = 1 WHERE queue = 'listen/hook'", []).unwrap();
    emit(&host, [1]);
    eventually("the next receipt is sent", || {
        shop.calls("invokePlugin").iter().any(|params| params["config"]["payload"]["n"] == 1)
    });

    gate.open();
    wait_for_receipts(&host, 2, "done", "hook");
    assert_eq!(shop.calls("invokePlugin").len(), 2);
}

#[test]
fn a_module_that_freezes_in_a_task_is_replaced_and_the_task_runs_again() {
    let task = json!({"name": "sync", "intervalSeconds": 0.05});
    let manifest = format!("manifest={}", json!({"methods": ["runPeriodic"], "periodic": [task]}));
    let yaml = "callTimeout: 300ms\nhealth: {every: 50ms, timeout: 300ms}";
    let project = Project::new().rogue_with("shop", &[&manifest], yaml);
    let host = project.up();
    let frozen = host.pid_of("shop");

    nix::sys::signal::kill(frozen, Signal::SIGSTOP).unwrap();

    eventually("it is replaced", || !host.pids_of("shop").contains(&frozen));
    let runs = project.rogues.calls("shop", "runPeriodic");
    eventually("the task goes on", || project.rogues.calls("shop", "runPeriodic") > runs + 1);
}
