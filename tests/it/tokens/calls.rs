//! Calls, records, actions, state and runs.

use serde_json::{Value, json};

use super::{ALICES, EVERYTHING, assert_bob_is_unused, post, refused, scoped, two_customers};
use crate::connections_using::{ALICE, BOB};
use crate::connectors::{self, desk, publishing};
use crate::harness::{Client, Door, Project, assert_mentions, assert_omits};
use crate::outbound::get;
use crate::outbound::peers::ok;

fn key_seen(client: &Client, module: &str) -> Value {
    client.inspect(module)["envelope"]["credential"]["fields"]["key"].take()
}

#[test]
fn a_token_acts_only_as_its_own_connection_even_where_it_names_none() {
    let project = two_customers();
    let host = project.up();
    let alices = scoped(&project, &host, ALICES);
    let write = json!({"recordType": "Order", "fields": {}});

    assert_eq!(key_seen(&alices, "shop?using=alice"), "alices-key");
    for (query, why) in [("", "give `using`"), ("?using=bob", "connection `bob`")] {
        for response in [
            alices.call(&format!("shop{query}"), "echo", json!({})),
            alices.request("GET", &format!("/v1/modules/shop/catalog{query}"), ""),
            post(&alices, &format!("/v1/modules/shop/write{query}"), write.clone()),
        ] {
            let refusal = refused(response, why);
            assert_eq!(refusal.to_string().contains("bob"), !query.is_empty());
        }
    }
    alices.call("shop?using=alice&using=bob", "echo", json!({})).expect(400);
    alices.call("shop", "manifest", json!({})).result();
    assert_bob_is_unused(&project);

    let bobs = scoped(&project, &host, "bobs --module shop --using 'b*'");
    assert_eq!(key_seen(&bobs, "shop"), "key-of-bob");
    project.rewrite_secrets(&[&ALICE.replace('}', ", default: true}"), BOB].concat());
    project.lf("reload").exits(0);
    refused(bobs.call("shop", "echo", json!({})), "give `using`");
    assert_eq!(key_seen(&alices, "shop"), "alices-key");
}

#[test]
fn names_in_a_body_or_a_header_choose_nothing() {
    let project = two_customers();
    let host = project.up();
    let alices = scoped(&project, &host, ALICES);
    let credential = json!({"name": "api", "fields": {"key": "forged"}});
    let body =
        json!({"method": "inspect", "using": "bob", "module": "plain", "credential": credential});
    let headers = format!(
        "using: bob\r\nx-listen-fire-team: bob\r\ncontent-length: {}",
        body.to_string().len()
    );

    let call =
        alices.begin("POST", "/v1/modules/shop?using=alice", &headers).write(body.to_string());

    let seen = call.response().result();
    assert_eq!(seen["envelope"]["credential"]["fields"]["key"], "alices-key");
    assert_omits(
        [seen["envelope"].to_string(), seen["headers"].to_string()].concat(),
        &["bob", "forged"],
    );
    let write = json!({"recordType": "Order", "fields": {}, "using": "bob"});
    post(&alices, "/v1/modules/shop/write?using=alice", write).expect(400);
    for target in ["plain", "%70lain", "plain/kv", "shop%2F..%2Fplain"] {
        refused(alices.call(target, "echo", json!({})), "`--module`");
    }
    assert_eq!(project.rogues.calls("plain", "echo"), 0);
}

#[test]
fn errors_name_nothing_that_the_token_does_not() {
    let project = two_customers().config("listens: {bobs-orders: {module: shop}}");
    project.rewrite_secrets(&[ALICE, BOB, "alice2: {module: plain, key: k}"].concat());
    let host = project.up();
    let client = scoped(&project, &host, "t --module 's*' --using 'alice*' --listen 'a*'");
    let write = |listen| json!({"recordType": "Order", "fields": {}, "listen": listen});

    for (response, status) in [
        (client.call("shop", "echo", json!({})), 403),
        (client.call("shop?using=alice-of-old", "echo", json!({})), 200),
        (client.call("shop?using=alice2", "echo", json!({})), 200),
        (client.call("something", "echo", json!({})), 404),
        (client.request("GET", "/v1/modules/something/catalog", ""), 404),
        (client.request("GET", "/v1/modules/shop/catalog?using=alice-of-old", ""), 503),
        (post(&client, "/v1/listens/anything/claim", json!({})), 404),
        (post(&client, "/v1/modules/shop/write?using=alice", write("anything")), 400),
    ] {
        assert_omits(response.expect(status).body, &["bob", "plain"]);
    }
    let [real, unreal] = ["plain", "plane"].map(|name| client.call(name, "echo", json!({})).body);
    assert_eq!(real, unreal.replace("plane", "plain"));
    let target = "/v1/modules/shop/write?using=alice";
    refused(post(&client, target, write("bobs-orders")), "listen `bobs-orders`");
    assert_eq!(project.rogues.details("shop", "call"), ["manifest"]);
}

#[test]
fn each_method_of_the_protocol_is_a_read_a_write_or_the_hosts() {
    let project =
        Project::new().rogue("plain", &[]).rogue_with("judge", &[], "kind: core\nslot: judge");
    let host = project.up();
    let writer = scoped(&project, &host, EVERYTHING);
    let reader = scoped(&project, &host, "reader --module plain --read-only");
    let allowed = |client: &Client| {
        let methods = lf::protocol::signatures().map(|signature| signature.name).chain(["echo"]);
        Vec::from_iter(
            methods.filter(|method| client.call("plain", method, json!({})).status != 403),
        )
    };

    let (reads, mut writes) = (allowed(&reader), allowed(&writer));
    writes.retain(|method| !reads.contains(method));

    assert_eq!(
        reads.join(" "),
        "manifest listEntryPoints describe resolveEntity getFieldValue getRelated edgesFrom \
         iterateRelatedPage iterateRelated readRecord resolveFileRef listEventTypes awaitKeys \
         resolveAwait"
    );
    assert_eq!(
        writes.join(" "),
        "createRecord updateRecord deleteRecord linkRecords unlinkRecords invokePlugin echo"
    );
    refused(writer.call("judge", "echo", json!({})), "core module");
    refused(post(&writer, "/v1/modules/judge/kv", json!({"op": "list"})), "core module");
    // Whichever of two methods is read, the module is sent only the one that was checked.
    for body in
        [r#"{"method":"echo","method":"manifest"}"#, r#"{"method":"manifest","method":"echo"}"#]
    {
        reader.request("POST", "/v1/modules/plain", body);
    }
    assert_eq!(project.rogues.calls("plain", "echo"), 1);
}

#[test]
fn state_needs_every_connection_that_shares_it() {
    let project = two_customers();
    let host = project.up();
    let kv = |args: &str, module| Door::kv_route(&scoped(&project, &host, args), module);
    let (set, list) = (json!({"op": "set", "key": "k", "value": 1}), json!({"op": "list"}));

    refused(kv(ALICES, "shop").post(&list), "`--using '*'`");
    kv("whole --module shop --using '*'", "shop").ask(&set);
    kv("simple --module plain", "plain").ask(&set);
    let reader = kv("reader --module plain --read-only", "plain");
    assert_eq!(reader.ask(&list)["entries"][0]["key"], "k");
    for op in [
        set,
        json!({"op": "delete", "key": "k"}),
        json!({"op": "compareAndSet", "key": "n", "value": 1}),
    ] {
        refused(reader.post(op), "read-only");
    }
}

#[test]
fn runs_and_cache_scopes_are_each_tokens_own() {
    let project = two_customers();
    let host = project.up();
    let [first, second] =
        ["first", "second"].map(|name| scoped(&project, &host, &format!("{name} --module plain")));
    let answer = json!({"ok": true, "cost": [{"microdollars": 7, "label": "work"}]});

    first.call("plain?run=r", "echo", json!({"reply": {"body": answer.to_string()}})).result();

    assert_eq!(get(&first, "/v1/runs/r")["microdollars"], 7);
    assert_eq!(get(&host, "/v1/runs/first%2Fr")["microdollars"], 7);
    for target in ["/v1/runs/r", "/v1/runs/first%2Fr"] {
        second.request("GET", target, "").expect(404);
    }
    assert_eq!(second.inspect("plain?run=r")["envelope"]["cacheScopeId"], "second/r");
    let call = json!({"method": "inspect", "cacheScopeId": "first/r"});
    let seen = post(&second, "/v1/modules/plain", call).result();
    assert_eq!(seen["envelope"]["cacheScopeId"], "second/first/r");
}

#[test]
fn an_action_needs_its_connectors_module_and_its_connection() {
    let shop = connectors::shop();
    shop.on("invokeAction", |_, _| ok(json!({"id": "t1"})));
    let project = publishing(&shop, &desk(""), "").bundled();
    let host = project.up();
    let act =
        |client: &Client, name: &str, body| post(client, &format!("/v1/actions/{name}"), body);
    let others = scoped(&project, &host, "others --module shop --using bob");
    let outsider = scoped(&project, &host, "outsider --module text --using alice");

    assert_omits(refused(act(&others, "desk.find", json!({})), "give `using`"), &["alice"]);
    refused(act(&others, "desk.find", json!({"using": "alice"})), "connection `alice`");
    for name in ["desk.find", "desk.fidn", "dusk.find"] {
        assert_omits(refused(act(&outsider, name, json!({})), "`--module`"), &["shop"]);
    }
    let alices = scoped(&project, &host, ALICES);
    // The params of a direct call would choose where the credential is sent.
    let direct = json!({"action": "find", "connection": {"site": "elsewhere.example"}});
    refused(alices.call("shop?using=alice", "invokeAction", direct), "API token");
    assert_omits(act(&alices, "desk.nothing", json!({})).expect(404).body, &["acme_crm"]);
    assert_eq!(shop.calls("invokeAction").len(), 0);

    assert_eq!(act(&alices, "desk.find", json!({"run": "r"})).json()["status"], "success");
    assert_mentions(shop.requests().pop().unwrap().json(), &["key-of-alice", "alices/r"]);
}
