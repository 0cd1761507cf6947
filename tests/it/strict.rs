//! Modules that insist on every param, called by people who give only what matters.

use futures_util::TryStreamExt;
use lf::protocol::methods::{CreateRecord, IterateRelatedPage, Position, Related, ResolveEntity};
use serde_json::{Value, json};

use crate::harness::{Door, Host, Project, assert_mentions};
use crate::outbound::peers::{SECRET, Shop, failure, ok};

/// What a strict module misses in these params.
pub fn fault(method: &str, params: &Value) -> Option<&'static str> {
    let required: &[&str] = match method {
        "createRecord" | "updateRecord" | "deleteRecord" | "linkRecords" | "unlinkRecords" => {
            &["/mutationContext/source/type", "/mutationContext/occurredAt"]
        }
        "resolveEntity" => &["/candidates", "/constraints/any"],
        "getRelated" | "iterateRelatedPage" => {
            &["/direction", "/position/adapterType", "/position/recordType"]
        }
        "getFieldValue" | "edgesFrom" => &["/position/adapterType", "/position/recordType"],
        "invokePlugin" => &["/config", "/extractedContext"],
        "poll" => &["/config"],
        "ensureEventSubscription" => &["/events"],
        _ => &[],
    };
    required.iter().copied().find(|path| params.pointer(path).is_none())
}

fn root() -> Value {
    json!({"adapterType": "shop", "recordType": "meta", "identity": {"kind": "unstable"}})
}

fn strict_shop() -> Shop {
    let order = json!({"adapterType": "shop", "externalId": "1"});
    let identity = json!({"kind": "stable", "recordId": "1"});
    let item =
        json!({"position": {"adapterType": "shop", "recordType": "Order", "identity": identity}});
    let entry = json!({"typeId": "Order", "displayName": "Order", "readable": true, "collectionName": "Orders"});
    let described = json!({"typeId": "Order", "displayName": "Order", "fields": [], "references": [], "deletable": true});
    let results = [
        ("listEntryPoints", json!([entry])),
        ("describe", described),
        ("createRecord", order.clone()),
        ("updateRecord", order),
        ("deleteRecord", json!({})),
        ("linkRecords", json!({"created": true})),
        ("unlinkRecords", json!({"removed": true})),
        ("resolveEntity", json!({"candidates": []})),
        ("getRelated", json!([item])),
        ("iterateRelatedPage", json!({"items": [item]})),
        ("getFieldValue", json!(1)),
        ("edgesFrom", Value::Null),
        ("invokePlugin", json!({})),
        ("poll", json!({"events": []})),
        ("ensureEventSubscription", json!({"secret": "a-signing-key"})),
    ];
    let shop = Shop::new(json!({
        "kind": "adapter",
        "methods": results.each_ref().map(|(method, _)| method),
        "poll": {"intervalSeconds": 3600},
        "plugins": {"package": "@test/shop", "plugins": [{"name": "pack", "spec": {}}]},
    }));
    for (method, result) in results {
        shop.on(method, move |params, _| match fault(method, params) {
            Some(path) => failure(&format!("{path} is missing"), false),
            None => ok(&result),
        });
    }
    shop
}

/// The latest request that has reached `shop`, byte for byte, apart from its health probes.
fn last_request(shop: &Shop) -> String {
    let mut requests = shop.requests().into_iter();
    requests.rfind(|request| request.json()["method"] != "manifest").unwrap().body
}

#[test]
fn lf_call_fills_in_what_was_left_out() {
    let shop = strict_shop();
    let project = shop.project("");
    let _host = project.up();
    let end = json!({"recordType": "Order", "externalId": "1"});
    let link = json!({"from": end, "edgeName": "Next", "to": end});
    let position = json!({"recordType": "Order", "identity": {"kind": "stable", "recordId": "1"}});
    for (method, params) in [
        ("createRecord", json!({"recordType": "Order", "fields": {}})),
        ("updateRecord", json!({"recordType": "Order", "externalId": "1", "fields": {}})),
        ("deleteRecord", end),
        ("linkRecords", link.clone()),
        ("unlinkRecords", link),
        ("resolveEntity", json!({"recordType": "Order", "record": {}})),
        ("getRelated", json!({"fieldId": "Orders"})),
        ("iterateRelatedPage", json!({"position": position, "fieldId": "Next"})),
        ("iterateRelatedPage --all", json!({"fieldId": "Orders"})),
        ("getFieldValue", json!({"position": position, "fieldId": "Name"})),
        ("edgesFrom", json!({})),
        ("invokePlugin", json!({"name": "pack"})),
        ("poll", json!({})),
        ("ensureEventSubscription", json!({"callbackUrl": "https://lf.example/hook"})),
    ] {
        project.lf(&format!("call shop {method} '{params}'")).exits(0);
    }

    let listed = json!({"fieldId": "Orders", "position": root(), "direction": "outgoing"});
    assert_eq!(shop.calls("getRelated"), [listed]);
    let context = &shop.calls("createRecord")[0]["mutationContext"];
    context["occurredAt"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    // A poll by edge has no `config`, and what cannot be guessed is still asked for.
    project.lf(r#"call shop poll '{"edge": "Orders"}'"#);
    assert_eq!(shop.calls("poll")[1], json!({"edge": "Orders"}));
    let refused = project.lf(r#"call shop createRecord '{"recordType": "Order"}'"#);
    assert_mentions(refused.exits(1).stderr, &["fields", "missing"]);
}

#[test]
fn what_the_caller_gave_passes_untouched() {
    let shop = strict_shop();
    let project = shop.project("");
    let host = project.up();
    let given = r#""z":1.10,"record":{"b":123456789012345678901234567890, "a":1e3},"recordType":"Order","candidates":[7]"#;
    project.lf(&format!("call shop resolveEntity '{{{given}}}'")).exits(0);
    assert_sent(&shop, &format!(r#"{{{given},"constraints":{{"any":[]}}}}"#));

    let given =
        format!(r#"{{"z":1.10,"position":{},"fieldId":"a","direction":"incoming"}}"#, root());
    project.lf(&format!("call shop iterateRelatedPage --all '{given}'")).exits(0);
    assert_sent(&shop, &given);

    // Over HTTP, a caller has to ask, as the dashboard's console does.
    let body = json!({"method": "invokePlugin", "params": {"name": "pack"}}).to_string();
    host.request("POST", "/v1/modules/shop", &body).error("upstream");
    assert_sent(&shop, r#"{"name":"pack"}"#);
    let head = format!("Prefer: wait=5, fill\r\ncontent-length: {}", body.len());
    host.begin("POST", "/v1/modules/shop", &head).write(body).response().result();
}

#[track_caller]
fn assert_sent(shop: &Shop, params: &str) {
    let request = last_request(shop);
    assert!(request.contains(&format!(r#""params":{params}"#)), "{request}");
}

#[tokio::test]
async fn the_hosts_own_calls_and_the_rust_clients_are_whole() {
    let shop = strict_shop();
    let project =
        shop.project("listens: {hook: {module: shop, fire: {module: shop, plugin: pack}}}");
    let host = project.up();
    let write = json!({"recordType": "Order", "fields": {"Name": "a"}}).to_string();
    host.request("POST", "/v1/modules/shop/write", &write).expect(200);
    let emit = Door {
        client: host.tcp.with_token(Some(SECRET)),
        path: "/api/public/adapter/shop/emit".into(),
    };
    emit.post(json!({"events": [{"payload": 1}]})).expect(202);
    for method in ["invokePlugin", "poll", "ensureEventSubscription"] {
        assert_eq!(fault(method, &shop.is_asked(method, 1)[0]), None, "{method}");
    }

    let url = host.status()["url"].take();
    let client = lf::Client::new(url.as_str().unwrap(), host.token.as_ref().unwrap()).unwrap();
    let module = client.module("shop");
    module.call(&CreateRecord { record_type: "Order".into(), ..Default::default() }).await.unwrap();
    module
        .call(&ResolveEntity { record_type: "Order".into(), ..Default::default() })
        .await
        .unwrap();
    let (position, field_id) = (Position::root("shop"), "Orders".into());
    let edge = IterateRelatedPage { position, field_id, ..Default::default() };
    assert_eq!(module.related::<Related>(&edge).try_collect::<Vec<_>>().await.unwrap().len(), 1);
    assert_eq!(shop.calls("iterateRelatedPage")[0]["position"], root());
}

#[test]
fn the_catalog_names_the_edge_that_lists_a_type() {
    let project = strict_shop().project("");
    assert_eq!(
        project.lf("catalog shop --json").exits(0).json()["types"][0]["collectionName"],
        "Orders"
    );
    assert_mentions(project.lf("catalog shop").exits(0).stdout, &["readable as Orders"]);
}

#[test]
fn a_recording_holds_what_was_given_and_replays_either_way() {
    const CALL: &str = r#"call shop createRecord '{"recordType": "Order", "fields": {}}'"#;
    let project = strict_shop().project("");
    let host = Host::adopt(&project, project.spawn("up --record runs.jsonl")).started();
    let live = project.lf(&format!("{CALL} --run r")).exits(0).stdout;
    host.request("POST", "/v1/runs/r/end", r#"{"result": null}"#).expect(200);
    let recording = project.read("runs.jsonl");
    let args = &serde_json::from_str::<Value>(&recording).unwrap()["requests"][0]["args"];
    assert_eq!(*args, json!({"recordType": "Order", "fields": {}}));

    let replayed = Project::new().module("shop", "replay: ../../runs.jsonl");
    replayed.write("runs.jsonl", &recording);
    assert_eq!(replayed.lf(CALL).exits(0).stdout, live);

    // A host does not know that a remote module is a recording, so it fills the call in.
    let double = replayed.spawn("replay runs.jsonl --as shop");
    let url = format!("url: http://127.0.0.1:{}", double.line_after("listening "));
    assert_eq!(Project::new().module("shop", &url).lf(CALL).exits(0).stdout, live);
}
