//! A write goes through one host, and its echo reaches another.

use serde_json::json;

use super::echoes::{LISTENS, as_mine, changed, holds, shop, write_with_an_echo_at};
use super::{order, write};
use crate::harness::postgres::Schema;
use crate::harness::{Project, eventually};
use crate::outbound::peers::{Gate, ok};
use crate::outbound::{claim, claim_next, listed, numbers, wait_for_receipts};
use crate::postgres::pair;

#[test]
#[ignore = "needs PostgreSQL"]
fn the_next_host_drops_an_echo_until_a_real_change() {
    let (schema, shop) = (Schema::new(), shop());
    let projects = pair(&schema, &shop, LISTENS);
    let [a, b] = projects.each_ref().map(Project::up);
    changed(&b, "a", 0);
    write(&a, "", as_mine()).expect(200);
    changed(&b, "a", 1);

    let a = a.crash(&projects[0]);
    changed(&a, "a", 2);
    holds(&shop, "Coffee");
    changed(&b, "a", 3);
    holds(&shop, "Tea");
    changed(&a, "a", 4);

    assert_eq!(numbers(&listed(&a, "listen=mine&after=0")), [0, 3, 4]);
    assert_eq!(listed(&a, "listen=other").len(), 5);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_echo_during_another_hosts_write_is_never_claimed() {
    let (schema, shop) = (Schema::new(), shop());
    let projects = pair(&schema, &shop, LISTENS);
    let [a, b] = projects.each_ref().map(Project::up);

    // The claim is at the host that does not check the echo.
    let waiting = a.send("POST", "/v1/listens/mine/claim", r#"{"waitMs": 40000}"#);
    write_with_an_echo_at(&shop, &a, &b, || {
        let is_claimed = "SELECT mark IS NOT NULL FROM items WHERE queue = 'listen/mine'";
        eventually("the echo is claimed", || schema.query(is_claimed).unwrap() == "t");
    });
    assert_eq!(numbers(&wait_for_receipts(&a, 1, "done", "mine")), [0]);
    changed(&b, "b", 1);

    let claimed = waiting.response().expect(200).json();
    assert_eq!(numbers(claimed["receipts"].as_array().unwrap()), [1]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_event_is_delivered_if_the_writing_host_dies() {
    let (schema, shop, gate) = (Schema::new(), shop(), Gate::default());
    let projects = pair(&schema, &shop, LISTENS);
    let [a, b] = projects.each_ref().map(Project::up);
    let held = gate.clone();
    shop.on("createRecord", move |_, _| {
        held.wait();
        ok(order("a"))
    });
    let _writing = a.send("POST", "/v1/modules/shop/write", &as_mine().to_string());
    shop.is_asked("createRecord", 1);
    changed(&b, "a", 0);

    drop(a);
    gate.open();

    assert_eq!(numbers(&claim_next(&b, "mine")), [0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_record_too_large_for_the_store_is_recognised_and_old_writes_are_deleted() {
    let (schema, shop) = (Schema::new(), shop());
    shop.on("readRecord", |_, _| ok(json!({"Notes": "x".repeat(300_000)})));
    let projects = pair(&schema, &shop, LISTENS).map(|project| {
        let secrets = project.read(".lf/secrets.yaml");
        project.secrets(&format!("{secrets}\nguard: {{module: '@lf/echo-guard', max_entries: 1}}"))
    });
    let [a, b] = projects.each_ref().map(Project::up);
    let kept = || schema.query("SELECT count(*) FROM kv WHERE install = '@lf/echo-guard'").unwrap();

    write(&a, "", as_mine()).expect(200);
    shop.on("createRecord", |_, _| ok(order("b")));
    write(&b, "", as_mine()).expect(200);
    eventually("the older write is deleted", || kept() == "1");
    changed(&a, "a", 0);
    changed(&a, "b", 1);

    assert_eq!(numbers(&claim(&a, "mine", json!({"max": 9}))), [0]);
}
