//! Writes that are about the same record make one record, and other writes do not wait for them.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{order, write};
use crate::connections_using::{ALICE, BOB, keyed};
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Client, Pending, Project, in_parallel, wait_for};
use crate::outbound::peers::{Gate, SECRET, Shop, ok};

/// A module that finds every record once it has made one. Its first create waits for the gate.
fn shop(manifest: Value) -> (Shop, Gate) {
    let (shop, gate) = (Shop::new(manifest), Gate::default());
    let records = Arc::<Mutex<Vec<Value>>>::default();
    let (found, held) = (Arc::clone(&records), gate.clone());
    shop.on("resolveEntity", move |_, _| ok(json!(*found.lock().unwrap())));
    shop.on("updateRecord", |params, _| ok(order(params["externalId"].as_str().unwrap())));
    shop.on("createRecord", move |_, earlier| {
        (earlier == 0).then(|| held.wait());
        records.lock().unwrap().push(order(&earlier.to_string()));
        ok(order(&earlier.to_string()))
    });
    (shop, gate)
}

fn body(fields: &str, names: &str) -> String {
    format!(r#"{{"recordType":"Order","fields":{{{fields}}},"match":[{names}]}}"#)
}

fn tea() -> String {
    body(r#""Name":"Tea","Size":10"#, r#""Name","Size""#)
}

fn coffee() -> String {
    tea().replace("Tea", "Coffee")
}

/// Starts the write of `tea`, and waits until its create is in the module.
fn hold_a_create(host: &Client, shop: &Shop, query: &str) -> Pending {
    let writing = host.send("POST", &format!("/v1/modules/shop/write{query}"), &tea());
    shop.is_asked("createRecord", 1);
    writing
}

#[track_caller]
fn assert_waits(host: &Client, query: &str, body: &str) {
    let refusal = write(host, &format!("?timeout=100ms{query}"), body).expect(503).json();
    assert!(refusal["error"] == "timeout" && refusal["dispatched"] == false, "{body}: {refusal}");
}

#[track_caller]
fn outcome(host: &Client, query: &str, body: &str) -> Value {
    write(host, query, body).expect(200).json()["outcome"].take()
}

#[test]
fn simultaneous_writes_make_one_record() {
    let project = Project::new().bundled();
    let host = project.up();
    let company = r#"{"recordType":"Company","fields":{"Name":"Vireo"},"match":["Name"]}"#;

    let written = in_parallel(16, |_| {
        host.request("POST", "/v1/modules/acme_crm/write", company).expect(200).json()
    });

    assert_eq!(written.iter().filter(|each| each["outcome"] == "created").count(), 1);
    assert!(written.iter().all(|each| each["record"]["externalId"] == "company-1"));
}

#[test]
fn a_write_waits_for_any_that_may_be_about_its_record_and_for_no_other() {
    let (shop, gate) = shop(json!({}));
    let project = shop.project("");
    let host = project.up();
    let first = hold_a_create(&host, &shop, "");

    for (fields, names) in [
        (r#""Size":10,"Name":"Tea""#, r#""Size","Name""#),
        (r#""Name":" \u0054EA ","Size":1.0e1"#, r#""Name","Size""#),
        (r#""Name":["tea"],"Size":"10""#, r#""Name","Size""#),
        (r#""Name":"Tea","Size":2"#, r#""Name""#),
        (r#""Name":"Tea","Size":10,"City":"Oslo""#, r#""Name","City""#),
        (r#""Mail":"tea@example.com""#, r#""Mail""#),
        (r#""Name":"Chai""#, ""),
    ] {
        assert_waits(&host, "", &body(fields, names));
    }
    assert_eq!(shop.calls("resolveEntity").len(), 1);
    assert_eq!(outcome(&host, "", &coffee()), "created");
    outcome(&host, "", &tea().replace("Order", "Shelf"));

    gate.open();
    first.response().expect(200);
}

#[test]
fn the_default_connection_is_the_same_whether_it_is_named_or_not() {
    let (shop, gate) = shop(keyed());
    let alice = ALICE.replace('}', ", default: true}");
    let project =
        shop.project("").secrets(&format!("shop: {{module: shop, token: {SECRET}}}\n{alice}{BOB}"));
    let host = project.up();
    let first = hold_a_create(&host, &shop, "");

    assert_waits(&host, "&using=alice", &tea());
    assert_eq!(outcome(&host, "?using=bob", &tea()), "created");

    gate.open();
    first.response().expect(200);
}

#[test]
fn a_create_is_waited_for_after_its_caller_has_left_or_any_deadline_has_passed() {
    for (yaml, query) in [("", ""), ("", "?timeout=1s"), ("callTimeout: 1s", "")] {
        let (shop, gate) = shop(json!({}));
        let project = shop.project(yaml);
        let host = project.up();
        let first = hold_a_create(&host, &shop, query);
        match (yaml, query) {
            ("", "") => drop(first),
            _ => assert_eq!(first.response().expect(502).json()["dispatched"], true),
        }

        assert_waits(&host, "", &tea());
        gate.open();

        assert_eq!(once_it_is_let_through(&host), "updated");
        assert_eq!(shop.calls("createRecord").len(), 1);
    }
}

/// Repeats the write of `tea`, with a deadline shorter than a lease, until it is sent.
fn once_it_is_let_through(host: &Client) -> Value {
    wait_for("the write is let through", || {
        write(host, "?timeout=2s", tea()).json().get("outcome").cloned()
    })
}

#[test]
fn a_create_that_outlives_its_host_is_waited_for_by_the_next_host() {
    let (shop, gate) = shop(json!({}));
    let project = shop.project("");
    let host = project.up();
    let _lost = hold_a_create(&host, &shop, "");

    let host = host.crash(&project);
    assert_waits(&host, "", &tea());
    gate.open();

    assert_eq!(once_it_is_let_through(&host), "updated");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn hosts_that_share_a_store_make_one_record() {
    let (schema, (shop, gate)) = (Schema::new(), shop(json!({})));
    let projects = [(); 3].map(|()| schema.serve(shop.project(CORE)));
    let hosts = projects.each_ref().map(Project::up);

    std::thread::scope(|scope| {
        let writing = scope.spawn(|| in_parallel(18, |n| outcome(&hosts[n % 3], "", &tea())));
        shop.is_asked("createRecord", 1);
        hosts.iter().for_each(|host| assert_waits(host, "", &tea()));
        assert_eq!(shop.calls("resolveEntity").len(), 1);
        gate.open();
        writing.join().unwrap();
    });

    assert_eq!((shop.calls("createRecord").len(), shop.calls("updateRecord").len()), (1, 17));
}
