//! `lf call --all`, and the client's stream.

use std::io;

use futures_util::{StreamExt, TryStreamExt};
use lf::protocol::methods::Related;
use serde_json::{Value, json};

use super::sent;
use crate::harness::{Process, Project, assert_mentions, eventually};
use crate::outbound::peers::{Gate, Shop, failure, ok};

const PAGE: &str = "iterateRelatedPage";

fn item(id: impl ToString) -> Value {
    let identity = json!({"kind": "stable", "recordId": id.to_string()});
    json!({"position": {"adapterType": "shop", "recordType": "Order", "identity": identity}})
}

fn edge() -> Value {
    json!({"position": item("root")["position"], "fieldId": "Orders", "direction": "outgoing"})
}

fn walk(method: &str) -> String {
    format!("call shop {method} '{}' --all", edge())
}

fn lines(ids: impl IntoIterator<Item = usize>) -> String {
    ids.into_iter().map(|id| format!("{}\n", item(id))).collect()
}

/// A module whose nth page holds item n, and the cursor that `next` gives for n.
fn shop(method: &str, next: impl Fn(usize) -> Value + Send + Sync + 'static) -> Shop {
    let shop = Shop::new(json!({"methods": [method]}));
    shop.on(method, move |_, n| ok(json!({"items": [item(n)], "nextCursor": next(n)})));
    shop
}

#[test]
fn any_cursor_but_null_leads_on_under_either_name() {
    for offered in [PAGE, "iterateRelated"] {
        let cursors = json!([0, false, "", [], {"after": 1}, null]);
        let given = cursors.clone();
        let shop = shop(offered, move |n| given[n].clone());

        let output = shop.project("").lf(&walk(PAGE)).exits(0);

        assert_eq!((output.stdout, &*output.stderr), (lines(0..6), ""));
        let calls = shop.calls(offered);
        assert_eq!(calls[0], edge());
        let echoed = Vec::from_iter(calls[1..].iter().map(|call| call["cursor"].clone()));
        assert_eq!(echoed, cursors.as_array().unwrap()[..5]);
    }
}

#[test]
fn items_and_cursors_keep_their_order_and_digits_and_an_empty_page_is_no_end() {
    const EXACT: &str = r#"{"z":123456789012345678901234567890,"a":1.10}"#;
    let exact = format!(r#"{{"edge":{EXACT},"position":{}}}"#, item(0)["position"]);
    let (shop, last) = (Shop::new(json!({"methods": [PAGE]})), exact.clone());
    shop.on(PAGE, move |_, n| match n {
        0 => ok(format!(r#"{{"items":[],"nextCursor":{EXACT}}}"#)),
        _ => ok(format!("{{\"items\":[{}]}}", last.replace(',', ",\n "))),
    });

    assert_eq!(shop.project("").lf(&walk(PAGE)).exits(0).stdout, exact + "\n");
    assert_mentions(sent(&shop, PAGE), &[&format!(r#""cursor":{EXACT}"#)]);
}

#[test]
fn a_cursor_that_comes_again_fails_the_walk_after_the_items_so_far() {
    for period in [1, 3] {
        let shop = shop(PAGE, move |n| json!({"at": n % period}));
        let output = shop.project("").lf(&walk(PAGE)).exits(1);
        assert_eq!(output.stdout, lines(0..=period));
        assert_mentions(output.stderr, &["repeated a cursor"]);
    }

    let (shop, mut params) = (shop(PAGE, |_| "here".into()), edge());
    params["cursor"] = "here".into();
    shop.project("").lf(&format!("call shop {PAGE} '{params}' --all")).exits(1);
    assert_eq!(shop.calls(PAGE), [params]);
}

#[tokio::test]
async fn a_walk_ends_at_ten_thousand_pages() {
    let shop = shop(PAGE, Value::from);
    let project = shop.project("");
    let _host = project.up();
    let module = lf::Client::for_project(project.path("")).unwrap().module("shop");

    let mut walked: Vec<_> = module.related::<Related>(&edge()).collect().await;

    assert_mentions(walked.pop().unwrap().unwrap_err(), &["10000 pages"]);
    assert_eq!((walked.iter().flatten().count(), shop.calls(PAGE).len()), (10_000, 10_000));
}

#[tokio::test]
async fn the_stream_asks_for_a_page_only_when_it_is_wanted() {
    let shop = shop(PAGE, Value::from);
    let project = shop.project("");
    let _host = project.up();
    let module = lf::Client::for_project(project.path("")).unwrap().module("shop").run("job");

    let first: Vec<Value> = module.related(&edge()).take(2).try_collect().await.unwrap();

    assert_eq!((first, shop.calls(PAGE).len()), (vec![item(0), item(1)], 2));
    assert_mentions(sent(&shop, PAGE), &[r#""cacheScopeId":"job""#]);
}

#[test]
fn items_are_printed_as_they_come_and_a_failed_page_is_not_asked_again() {
    let (shop, gate) = (Shop::new(json!({"methods": [PAGE]})), Gate::default());
    let held = gate.clone();
    shop.on(PAGE, move |_, n| {
        if n == 0 {
            return ok(json!({"items": [item(0), item(1)], "nextCursor": 2}));
        }
        held.wait();
        failure("the shelf fell", true)
    });
    let project = shop.project("");

    let walking = project.spawn(&walk(PAGE));
    eventually("the first page is printed", || walking.stdout() == lines(0..2));
    gate.open();

    assert_mentions(walking.wait().exits(1).stderr, &["the shelf fell"]);
    assert_eq!(shop.calls(PAGE).len(), 2);
}

#[test]
fn a_closed_pipe_stops_the_walk_quietly() {
    let shop = shop(PAGE, Value::from);
    let project = shop.project("");
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);

    let walking = Process::spawn_with(&mut project.command(&walk(PAGE)), |lf| lf.stdout(writer));

    assert_eq!(walking.wait().exits(0).stderr, "");
    // A process that another test is starting may hold the pipe open for a moment.
    assert!(shop.calls(PAGE).len() < 10_000);
}

#[test]
fn a_module_without_pages_has_get_related_and_other_methods_are_refused() {
    let shop = Shop::plain();
    shop.on("getRelated", |_, _| ok(json!([item(0), item(1)])));
    let project = shop.project("");

    assert_eq!(project.lf(&walk("getRelated")).exits(0).stdout, lines(0..2));
    let unoffered = project.lf(&(walk(PAGE) + " --json")).exits(1);
    assert_mentions(&unoffered.json()["error"], &["method_not_implemented", PAGE]);
    assert_mentions(project.lf(&walk("createRecord")).exits(2).stderr, &["--all", "getRelated"]);
    assert!(shop.calls("createRecord").is_empty());
}

#[test]
fn the_bundled_crm_is_walked_in_full() {
    let project = Project::new().bundled();
    let host = project.up();
    for n in 0..5 {
        let company = json!({"recordType": "Company", "fields": {"Name": format!("No. {n}")}});
        host.call("acme_crm", "createRecord", company).result();
    }
    let params = json!({"position": item("root")["position"], "fieldId": "Company"});

    let output = project.lf(&format!("call acme_crm {PAGE} '{params}' --all")).exits(0);

    let name =
        |line| serde_json::from_str::<Related>(line).unwrap().position.data()["Name"].clone();
    let names = Vec::from_iter(output.stdout.lines().map(name));
    assert_eq!(names, ["No. 0", "No. 1", "No. 2", "No. 3", "No. 4"]);
}
