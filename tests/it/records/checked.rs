//! The write route's check against `describe`: what it refuses, and what it must let through.

use serde_json::{Value, json};

use super::{order, write};
use crate::harness::{Client, assert_mentions, eventually};
use crate::outbound::peers::{Gate, Shop, failure, ok};

fn field(name: &str, kind: &str) -> Value {
    json!({"fieldId": format!("f_{name}"), "displayName": name, "kind": kind, "writable": true})
}

/// Describes `Order`, with one more field, and `Shelf`, which has the edge `Orders`.
fn describe(shop: &Shop, more: Value) {
    let fields = json!([
        {"fieldId": "f_Name", "displayName": "Name", "kind": "string", "writable": true, "required": true},
        {"fieldId": "f_Id", "displayName": "Id", "kind": "string", "required": true},
        {"fieldId": "f_Tags", "displayName": "Tags", "kind": "enum", "enumValues": ["new", "paid"],
         "cardinality": "many", "writable": true},
        field("Count", "number"), field("Gift", "boolean"), field("Due", "date"), more,
    ]);
    let edge = json!({"fieldId": "e_orders", "name": "Orders", "targetTypeId": "t_order"});
    // Types are known only by their ids, as in some modules.
    shop.on("describe", move |params, _| match params["typeId"].as_str().unwrap() {
        "t_order" => ok(json!({"typeId": "t_order", "displayName": "Order", "fields": fields,
            "references": [{"fieldId": "Lines", "targetTypeId": "t_line"}]})),
        "t_shelf" => ok(json!({"typeId": "t_shelf", "displayName": "Shelf", "fields": [],
            "references": [edge]})),
        _ => ok("null"),
    });
}

fn shop(manifest: Value) -> Shop {
    let shop = Shop::new(manifest);
    let entry =
        |name: &str| json!({"typeId": format!("t_{}", name.to_lowercase()), "displayName": name});
    shop.on("listEntryPoints", move |_, _| ok(json!(["Order", "Shelf", "Ghost"].map(entry))));
    describe(&shop, field("Notes", "json"));
    shop.on("createRecord", |_, _| ok(order("new")));
    shop.on("updateRecord", |_, _| ok(order("old")));
    shop
}

fn of(record_type: &str, fields: Value) -> Value {
    json!({"recordType": record_type, "fields": fields})
}

fn with(name: &str, value: Value) -> Value {
    of("Order", json!({"Name": "Tea", name: value}))
}

fn under(record_type: &str, edge: &str) -> Value {
    let mut body = with("Count", json!(1));
    body["parentLinks"] = json!([{"recordType": record_type, "externalId": "7", "edgeName": edge}]);
    body
}

#[track_caller]
fn is_refused(host: &Client, body: Value, words: &[&str]) {
    let refusal = write(host, "", body).expect(400).json();
    assert!(refusal["error"] == "bad_request" && refusal["dispatched"] == false, "{refusal}");
    assert_mentions(refusal["message"].as_str().unwrap(), words);
}

#[test]
fn a_mistake_is_refused_with_what_was_meant() {
    let shop = shop(json!({}));
    let project = shop.project("");
    let host = project.up();

    for (body, words) in [
        (of("Order", json!({"Nmae": "Tea", "count": 1})), ["did you mean `Name`?", "`Count`?"]),
        (with("Colour", json!("red")), ["fields.Colour", "one of Name, Id"]),
        (of("Ordre", json!({})), ["recordType", "did you mean `Order`?"]),
        (with("Count", json!("many")), ["fields.Count", "expected a number"]),
        (with("Gift", json!("perhaps")), ["fields.Gift", "true or false"]),
        (with("Name", json!(["Tea"])), ["fields.Name", "expected a string"]),
        (with("Due", json!({})), ["fields.Due", "expected a date"]),
        (with("Tags", json!(["new", "piad"])), ["fields.Tags", "did you mean `paid`?"]),
        (of("Order", json!({"Count": 1})), ["fields.Name", "missing"]),
        (under("Shelf", "Ordres"), ["parentLinks[0].edgeName", "did you mean `Orders`?"]),
        (under("Shlef", "Orders"), ["parentLinks[0].recordType", "did you mean `Shelf`?"]),
        (
            json!({"recordType": "Order", "fields": {"Name": "Tea"}, "match": ["Nmae"]}),
            ["match", "did you mean `Name`?"],
        ),
    ] {
        is_refused(&host, body, &words);
    }
    assert!(shop.calls("createRecord").is_empty());
}

#[test]
fn what_a_module_may_accept_is_left_to_it() {
    let shop = shop(json!({}));
    let project = shop.project("");
    let host = project.up();

    for body in [
        with("Count", json!("12.50")),
        with("Count", Value::Null),
        with("Name", json!(7)),
        with("Tags", json!("paid")),
        with("Notes", json!([{}])),
        with("Id", json!("not writable")),
        with("Lines", json!([])),
        of("Order", json!({"f_Name": "Tea"})),
        of("Shelf", json!({"Any": 1})),
        of("Ghost", json!({"Any": 1})),
        under("Shelf", "Orders"),
        under("Shelf", "Gifts"),
        under("Deal", "Orders"),
    ] {
        write(&host, "", body).expect(200);
    }

    let described = shop.calls("describe").len();
    shop.on("resolveEntity", |_, _| ok(json!([order("old")])));
    write(&host, "", of("Order", json!({"Count": 1}))).expect(200);
    assert_eq!(shop.calls("describe").len(), described, "a right write uses the cache");
}

#[test]
fn a_stale_description_refuses_nothing() {
    let shop = shop(json!({}));
    let project = shop.project("");
    let host = project.up();
    is_refused(&host, with("Colour", json!("red")), &["no such field"]);

    describe(&shop, field("Colour", "string"));
    write(&host, "", with("Colour", json!("red"))).expect(200);

    let mut size = field("Size", "number");
    size["required"] = true.into();
    describe(&shop, size);
    is_refused(&host, with("Szie", json!(1)), &["did you mean `Size`?"]);

    // A field of an unknown kind leaves its type open.
    describe(&shop, field("Spot", "geopoint"));
    write(&host, "", with("Count", json!(1))).expect(200);
    write(&host, "", with("Anything", json!(1))).expect(200);
}

#[test]
fn a_slow_description_is_kept_for_the_next_write() {
    let (shop, gate) = (shop(json!({})), Gate::default());
    let held = gate.clone();
    let described = json!({"typeId": "t_order", "displayName": "Order", "references": [],
        "fields": [field("Name", "string")]});
    // Only the first answer ever comes with a description.
    shop.on("describe", move |_, earlier| {
        held.wait();
        if earlier == 0 { ok(&described) } else { failure("away", true) }
    });
    let project = shop.project("");
    let host = project.up();

    write(&host, "", of("Order", json!({"Name": "Tea"}))).expect(200);
    gate.open();
    eventually("a write needs no `describe`", || {
        let before = shop.calls("describe").len();
        write(&host, "", of("Order", json!({"Name": "Tea"}))).expect(200);
        shop.calls("describe").len() == before
    });
}

#[test]
fn a_write_goes_on_without_a_description() {
    for answer in [ok("null"), ok("[]"), failure("away", true)] {
        let shop = shop(json!({}));
        shop.on("describe", move |_, _| answer.clone());
        let project = shop.project("");
        write(&project.up(), "", of("Ordre", json!({"Nmae": 1}))).expect(200);
    }

    let nested = shop(json!({"methods": ["edgesFrom"]}));
    write(&nested.project("").up(), "", of("Ordre", json!({"Nmae": 1}))).expect(200);
}
