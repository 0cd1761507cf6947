//! A replay does not miss on what a host made up or decided, in its own recordings or those of 0.1.0.

use serde_json::{Value, json};

use super::{assert_conforms, recording_host, replaying, stop};
use crate::connectors::{self, act, publishing};
use crate::files::upload;
use crate::harness::{Host, Project, repository};
use crate::outbound::peers::{Shop, failure, ok};
use crate::outbound::{get, post};
use crate::records::{order, with_core};

const WRITE: &str = "/v1/modules/shop/write";

/// Makes the replayed `shop` the connector `desk`, with a `callTimeout` of its own.
fn as_connector(project: Project) -> Project {
    project.write("externals/shop/connector.json", &connectors::desk("").to_string());
    project.module("shop", "replay: ../../runs.jsonl\nconnector: connector.json\ncallTimeout: 47s")
}

#[test]
fn an_action_replays_whatever_its_timeout_and_gives_the_recorded_key() {
    let shop = connectors::shop();
    shop.on("invokeAction", |_, earlier| match earlier {
        0..3 => failure("it may have been opened", false),
        _ => ok(r#"{"id":"t"}"#),
    });
    let application = |host: &Host, timeout: &str| {
        let failed = act(host, "open", json!({}));
        let again = json!({"idempotencyKey": failed["idempotencyKey"], "timeout": timeout});
        [failed, act(host, "open", again)]
    };
    let project = publishing(&shop, &connectors::desk(""), "");
    let host = recording_host(&project);
    let live = application(&host, "20s");
    stop(&host.process);
    assert!(live[0]["idempotencyKey"].is_string() && live[1]["status"] == "success", "{live:?}");

    let project = as_connector(replaying(&project, ""));
    let host = project.up();
    assert_eq!(application(&host, "21s"), live);
    assert_conforms(&project, &host);
}

#[test]
fn a_stored_file_and_a_webhooks_origin_may_differ() {
    let shop = Shop::new(json!({"methods": ["ensureEventSubscription"]}));
    shop.on("describe", |_, _| ok("null"));
    shop.on("createRecord", |_, _| ok(order("new")));
    shop.on("ensureEventSubscription", |_, _| ok(json!({"externalId": "sub"})));
    let application = |host: &Host| {
        let resources = json!([{"fileRef": upload(host, b"an invoice")}]);
        let write = json!({"recordType": "Order", "fields": {}, "resources": resources});
        let port = host.tcp.endpoint.port();
        let url = format!("http://127.0.0.1:{port}/api/public/webhook-sync/shop/shop");
        let subscription = json!({"callbackUrl": url, "events": []});
        [
            post(host, WRITE, write),
            host.call("shop", "ensureEventSubscription", subscription).result(),
        ]
    };
    let project = shop.project("");
    let host = recording_host(&project);
    let live = application(&host);
    stop(&host.process);

    let project = replaying(&project, "");
    let host = project.up();
    assert_eq!(application(&host), live);
    assert_conforms(&project, &host);
}

#[test]
fn rulings_refused_writes_and_the_whole_catalog_replay_with_no_judge() {
    let shop = Shop::new(json!({"displayName": "The shop", "subscribableEvents": ["sold"]}));
    let name =
        json!({"fieldId": "name", "displayName": "Name", "kind": "string", "writable": true});
    let described =
        json!({"typeId": "Order", "displayName": "Order", "fields": [name], "references": []});
    shop.on("listEntryPoints", |_, _| {
        ok(json!([{"typeId": "Order", "displayName": "Order", "writable": true}]))
    });
    shop.on("describe", move |_, _| ok(&described));
    shop.on("resolveEntity", |_, _| ok(json!({"candidates": [order("a"), order("b")]})));
    shop.on("updateRecord", |params, _| ok(order(params["externalId"].as_str().unwrap())));
    let project = shop.project("core: {judge: umpire}");
    let project = with_core(project, "umpire", "judge", &["judge.arbitrate"]);
    project.rogues.script("umpire", "judge.arbitrate", ok(json!({"index": 1})));
    let application = |host: &Host| {
        let write = |fields: Value| json!({"recordType": "Order", "fields": fields});
        [
            post(host, WRITE, write(json!({"Name": "Tea"}))),
            host.request("POST", WRITE, &write(json!({"Nmae": "Tea"})).to_string())
                .expect(400)
                .json(),
            get(host, "/v1/modules/shop/catalog"),
        ]
    };
    let host = recording_host(&project);
    let live = application(&host);
    stop(&host.process);
    assert_eq!((&live[0]["record"], &live[2]["events"]), (&order("b"), &json!(["sold"])));

    let project = replaying(&project, "");
    let host = project.up();
    assert_eq!(application(&host), live);
    assert_conforms(&project, &host);
}

#[test]
fn a_recording_in_the_format_of_0_1_0_replays() {
    let project = as_connector(Project::new());
    let recorded = std::fs::read_to_string(repository("tests/fixtures/runs-0.1.0.jsonl")).unwrap();
    project.write("runs.jsonl", &recorded);
    let host = project.up();

    let write = json!({"recordType": "Order", "fields": {"Name": "Tea"}, "match": ["Name"]});
    assert_eq!(post(&host, WRITE, write), json!({"outcome": "created", "record": order("new")}));
    let opened = act(&host, "open", json!({"input": {"pin": "1234"}}));
    assert_eq!((&opened["attempts"], &opened["output"]), (&json!(2), &json!({"id": "t"})));
    host.call("shop", "readRecord", json!({"recordType": "Order", "externalId": "old"}))
        .error("not_found");
    assert_conforms(&project, &host);
}
