//! Stored files, and the refs that name a module's files.

use serde_json::{Value, json};

use super::{ALICES, assert_bob_is_unused, post, refused, scoped, two_customers};
use crate::harness::{Client, Response, assert_mentions};

fn upload(client: &Client, text: &str) -> Value {
    client.request("POST", "/v1/files?name=note.txt", text).expect(200).json()
}

fn open(client: &Client, file: &Value) -> Response {
    post(client, "/v1/files/open", json!({"ref": file}))
}

/// Hands `file` to a module, as a resource of a new record.
fn attach(client: &Client, module: &str, file: &Value) -> Response {
    let params = json!({"recordType": "Order", "fields": {}, "resources": [{"fileRef": file}]});
    client.call(module, "createRecord", params)
}

fn owned_by(module: &str) -> Value {
    json!({"__brand": "FileRef", "source": {"ownerAdapterType": module, "handle": "h"}})
}

#[test]
fn a_stored_file_is_only_for_the_token_that_it_was_stored_for() {
    let project = two_customers().bundled();
    let host = project.up();
    let [own, other] = ["own", "other"]
        .map(|name| scoped(&project, &host, &format!("{name} --module plain --module text")));
    let params = json!({"name": "text-file", "config": {"text": "made"}});
    let made = own.call("text", "invokePlugin", params).result()["data"]["value"].take();
    let uploaded = upload(&own, "uploaded");

    for file in [&uploaded, &made, &upload(&host, "the operator's")] {
        refused(open(&other, file), "stored for it");
        refused(attach(&other, "plain", file), "stored for it");
        refused(post(&other, "/v1/files/delete", json!({"ref": file})), "stored for it");
    }
    assert_eq!(project.rogues.calls("plain", "createRecord"), 0);

    for (file, text) in [(&uploaded, "uploaded"), (&made, "made")] {
        assert_eq!([open(&own, file).body, open(&host, file).body], [text; 2]);
        attach(&own, "plain", file).expect(200);
        post(&own, "/v1/files/delete", json!({"ref": file})).expect(200);
    }
    assert_eq!(project.rogues.calls("plain", "createRecord"), 2);
    assert!(!project.lf("store export").exits(0).stdout.contains("@lf/file-owners"));
}

#[test]
fn a_ref_cannot_reach_another_module_or_the_default_connection() {
    let project = two_customers();
    let host = project.up();
    let client = scoped(&project, &host, "t --module shop --module plain --using alice");
    let plains = scoped(&project, &host, "plains --module plain --using alice");
    let open_as = |client, module, using| {
        post(
            client,
            "/v1/files/open",
            json!({"ref": owned_by("shop"), "module": module, "using": using}),
        )
    };

    refused(open(&client, &owned_by("shop")), "give `using`");
    refused(open_as(&client, "shop", "bob"), "connection `bob`");
    refused(open_as(&plains, "plain", "alice"), "module `shop`");
    refused(attach(&plains, "plain", &owned_by("shop")), "module `shop`");
    refused(attach(&client, "plain", &owned_by("shop")), "give `using`");
    let url = json!({"__brand": "FileRef", "url": "unfetchable:file"});
    refused(open(&client, &url), "none of its modules");
    refused(
        post(&plains, "/v1/files/open", json!({"ref": url, "module": "shop"})),
        "module `shop`",
    );

    assert_eq!(project.rogues.calls("shop", "resolveFileRef"), 0);
    assert_eq!(project.rogues.calls("plain", "createRecord"), 0);
    open_as(&client, "shop", "alice");
    assert_eq!(project.rogues.calls("shop", "resolveFileRef"), 1);
    assert_bob_is_unused(&project);
}

#[test]
fn a_link_to_a_modules_own_file_opens_it_as_the_calls_connection() {
    let project = two_customers();
    let host = project.up();
    let record = json!({"adapterType": "shop", "externalId": "1"});
    project.rogues.script("shop", "createRecord", json!({"ok": true, "result": record}));

    attach(&scoped(&project, &host, ALICES), "shop?using=alice", &owned_by("shop")).result();

    let sent: Value = project.rogues.asked("shop", "createRecord")[0].parse().unwrap();
    let url: http::Uri = sent["resources"][0]["fileRef"]["url"].as_str().unwrap().parse().unwrap();
    host.with_token(None).request("GET", url.path(), "");
    let last = project.rogues.details("shop", "credential").pop().unwrap();
    assert_mentions(last, &["resolveFileRef", "alices-key"]);
}
