//! Listens, receipts and awaits.

use serde_json::{Value, json};

use super::{post, refused, scoped};
use crate::arrivals::{desk_of_two, reply, wake};
use crate::connectors::{self, desk, publishing};
use crate::harness::{Client, Response, assert_mentions, assert_omits, wait_for};
use crate::outbound::awaits::{awaitable, outcome, path_of, terms};
use crate::outbound::{EMIT, claim, claim_next, get, listed, post_to_door, settle};

const ADAS: &str = "adas --module shop --using ada --listen 'ada-*'";

fn listen(name: &str, using: Option<&str>, more: Value) -> Value {
    let mut listen = json!({"name": name, "module": "shop", "using": using, "edge": "Pushed"});
    listen.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    listen
}

fn put(client: &Client, name: &str, using: Option<&str>, more: Value) -> Response {
    client.request("PUT", &format!("/v1/listens/{name}"), &listen(name, using, more).to_string())
}

fn arrive(host: &Client, using: &str, identity: &str) {
    wake(host, json!({"using": using, "arrivals": [reply("Pushed", identity)]})).expect(202);
}

fn column(rows: &Value, key: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn a_listen_is_created_only_of_what_the_token_names() {
    let (_shop, project) = desk_of_two("listenGroups: [customers, ada-all]");
    project.lf("credential update bob --default").exits(0);
    let host = project.up();
    let adas = scoped(&project, &host, ADAS);
    let (ada, fire) = (Some("ada"), json!({"fire": {"url": "http://127.0.0.1:1/"}}));

    for (name, using, more, why) in [
        ("bob-1", ada, json!({}), "listen `bob-1`"),
        ("ada-1", Some("bob"), json!({}), "connection `bob`"),
        ("ada-1", None, json!({}), "give `using`"),
        ("ada-1", ada, json!({"module": "acme_crm"}), "module `acme_crm`"),
        ("ada-1", ada, json!({"group": "customers"}), "listen `customers`"),
        ("ada-1", ada, fire, "`fire`"),
    ] {
        refused(put(&adas, name, using, more.clone()), why);
        refused(post(&adas, "/v1/listens", listen(name, using, more)), why);
    }
    refused(post(&adas, "/v1/listens", json!({"module": "shop", "using": "ada"})), "give `name`");
    put(&adas, "ada-1", ada, json!({"name": "bob-1"})).expect(400);
    assert_omits(
        put(&adas, "ada-1", ada, json!({"group": "ada-x"})).expect(400).body,
        &["customers"],
    );
    assert_eq!(get(&host, "/v1/listens")["listens"], json!([]));

    assert_mentions(
        put(&adas, "ada-1", ada, json!({"edge": "Pushd"})).expect(400).body,
        &["Pushed"],
    );
    put(&adas, "ada-1", ada, json!({"group": "ada-all"})).expect(200);
    assert_eq!(adas.request("DELETE", "/v1/listens/ada-1", "").expect(200).json()["deleted"], true);
}

#[test]
fn a_listen_that_the_token_could_not_create_is_hidden_from_it_and_safe() {
    let (_shop, project) = desk_of_two("");
    let host = project.up();
    let adas = scoped(&project, &host, ADAS);
    let fire = json!({"fire": {"url": "http://127.0.0.1:1/operators"}});
    for (name, using, more) in [
        ("ada-1", "ada", json!({})),
        ("ada-2", "bob", json!({})),
        ("ada-3", "ada", fire),
        ("ada-4", "ada", json!({})),
        ("other", "ada", json!({})),
    ] {
        put(&host, name, Some(using), more).expect(200);
    }

    for name in ["ada-2", "ada-3", "other"] {
        let target = format!("/v1/listens/{name}");
        for response in [
            adas.request("GET", &target, ""),
            adas.request("DELETE", &target, ""),
            put(&adas, name, Some("ada"), json!({})),
        ] {
            assert_omits(refused(response, "does not name"), &["bob", "operators"]);
        }
    }
    refused(adas.request("GET", "/v1/listens?using=bob", ""), "connection `bob`");
    let first = get(&adas, "/v1/listens?limit=1");
    let second =
        get(&adas, &format!("/v1/listens?limit=1&after={}", first["next"].as_str().unwrap()));
    assert_eq!(
        [&first, &second].map(|page| column(&page["listens"], "name")),
        [["ada-1"], ["ada-4"]]
    );
    assert_eq!(second.get("next"), None);
    assert_eq!(
        column(&get(&host, "/v1/listens")["listens"], "using"),
        ["ada", "bob", "ada", "ada", "ada"]
    );
}

#[test]
fn receipts_are_reached_only_through_a_listen_or_a_group_that_the_token_names() {
    let (_shop, project) = desk_of_two("listenGroups: [customers]");
    let host = project.up();
    let adas = scoped(&project, &host, ADAS);
    put(&adas, "ada-1", Some("ada"), json!({})).expect(200);
    put(&host, "bob-1", Some("bob"), json!({"group": "customers"})).expect(200);
    arrive(&host, "ada", "a1");
    arrive(&host, "bob", "b1");
    let worker = scoped(&project, &host, "worker --listen customers");
    let bobs = claim_next(&worker, "customers");
    let by_id = format!("/v1/events/{}", bobs[0]["id"].as_str().unwrap());

    for (method, suffix) in [("GET", ""), ("POST", "/replay"), ("POST", "/discard")] {
        let refusal =
            refused(adas.request(method, &format!("{by_id}{suffix}"), ""), "this receipt's");
        assert_omits(refusal, &["bob", "customers"]);
    }
    refused(adas.request("GET", "/v1/events", ""), "give `listen`");
    for name in ["customers", "bob-1"] {
        refused(adas.request("GET", &format!("/v1/events?listen={name}"), ""), name);
        refused(post(&adas, &format!("/v1/listens/{name}/claim"), json!({})), name);
    }
    for verb in ["ack", "nack", "renew"] {
        assert_eq!(settle(&adas, "ada-1", verb, &bobs), 0, "{verb}");
    }

    assert_eq!(get(&worker, &by_id)["state"], "pending");
    let own = claim(&adas, "ada-1", json!({}));
    assert_eq!(column(&json!(own), "connection"), ["ada"]);
    assert_eq!(
        get(&adas, &format!("/v1/events/{}", own[0]["id"].as_str().unwrap()))["listen"],
        "ada-1"
    );
    assert_eq!(settle(&adas, "ada-1", "ack", &own), 1);
    let watcher = scoped(&project, &host, "watcher --listen ada-1 --read-only");
    assert_eq!(column(&json!(listed(&watcher, "listen=ada-1")), "state"), ["done"]);
}

#[test]
fn a_long_poll_brings_nothing_to_a_token_that_was_revoked_meanwhile() {
    let shop = awaitable();
    let project = shop.project("listens: {orders: {module: shop}}");
    let host = project.up();
    let client = scoped(&project, &host, "job --module shop --listen orders");
    let wait = post(&client, "/v1/awaits", terms("1", "Notes")).expect(200).json();
    let polls = [
        client.send("POST", "/v1/listens/orders/claim", r#"{"waitMs": 40000}"#),
        client.send("GET", "/v1/events?listen=orders&after=0&wait=40s", ""),
        client.send("GET", &format!("{}?wait=40s", path_of(&wait)), ""),
    ];
    // The polls were sent first, so they have as good as certainly been let in by now.
    listed(&client, "listen=orders");

    project.lf("token revoke job").exits(0);
    post_to_door(&host, EMIT, json!({"events": [{"payload": 1}]}));
    host.request("DELETE", &path_of(&wait), "").expect(200);

    assert_eq!(polls.map(|poll| poll.response().status), [401; 3]);
}

#[test]
fn awaits_are_made_seen_and_cancelled_only_for_the_tokens_connections() {
    let (_shop, project) = desk_of_two("");
    project.lf("credential update bob --default").exits(0);
    let host = project.up();
    let adas = scoped(&project, &host, ADAS);
    let on = |using: Option<&str>| json!({"module": "shop", "using": using, "recordId": "88", "edge": "Pushed", "idempotencyKey": "k"});
    let bobs = post(&host, "/v1/awaits", on(None)).expect(200).json();

    refused(post(&adas, "/v1/awaits", on(None)), "give `using`");
    refused(post(&adas, "/v1/awaits", on(Some("bob"))), "connection `bob`");
    for method in ["GET", "DELETE"] {
        assert_omits(refused(adas.request(method, &path_of(&bobs), ""), "this await's"), &["bob"]);
    }
    refused(adas.request("GET", "/v1/awaits?using=bob", ""), "connection `bob`");

    let own = post(&adas, "/v1/awaits", on(Some("ada"))).expect(200).json();
    assert_eq!(column(&get(&adas, "/v1/awaits")["awaits"], "id"), [own["id"].clone()]);
    arrive(&host, "bob", "b1");
    assert_eq!(outcome(&host, &bobs)["landing"]["recordId"], "b1");
    arrive(&host, "ada", "a1");
    assert_eq!(outcome(&adas, &own)["landing"]["recordId"], "a1");
}

#[test]
fn an_await_on_a_trigger_lands_on_no_other_connections_event() {
    let project = publishing(&connectors::shop(), &desk(""), "");
    let bob = "bob: {module: shop, credential: key, api_key: k, site: b.desk.example}";
    let secrets = project.read(".lf/secrets.yaml").replace("site:", "default: true, site:");
    project.rewrite_secrets(&format!("{secrets}\n{bob}"));
    let host = project.up();
    let alices = scoped(&project, &host, super::ALICES);
    let request = json!({"module": "shop", "trigger": "opened", "match": {"id": "t1"}});
    let [own, anyones] = [&alices, &*host]
        .map(|client| post(client, "/v1/awaits", request.clone()).expect(200).json());
    let emit = |using: &str| {
        let payload = json!({"event": using, "id": "t1", "rank": 1});
        post_to_door(
            &host,
            EMIT,
            json!({"using": using, "events": [{"eventType": "opened", "payload": payload}]}),
        );
    };

    emit("bob");
    assert_eq!(outcome(&host, &anyones)["landing"]["event"], "bob");
    refused(alices.request("GET", &path_of(&anyones), ""), "this await's");
    emit("alice");
    assert_eq!(outcome(&alices, &own)["landing"]["event"], "alice");
}

#[test]
fn a_stored_error_is_shown_without_the_names_of_other_connections() {
    let (_shop, project) = desk_of_two("");
    let carol = "carol: {module: shop, credential: api, key: k}";
    let secrets = project.read(".lf/secrets.yaml");
    project.rewrite_secrets(&format!("{secrets}\n{carol}"));
    let host = project.up();
    let carols = scoped(&project, &host, "carols --module shop --using carol --listen carol-1");
    put(&carols, "carol-1", Some("carol"), json!({"edge": "Polled", "every": "50ms"})).expect(200);

    project.rewrite_secrets(&secrets);
    project.lf("reload");

    let error =
        |client: &Client| get(client, "/v1/listens/carol-1")["error"].as_str().map(str::to_owned);
    assert_mentions(
        wait_for("the listen fails", || error(&host)),
        &["no connection `carol`", "bob"],
    );
    let shown = wait_for("the token sees that", || error(&carols));
    assert_mentions(&shown, &["no connection `carol`"]);
    assert_omits(shown, &["ada", "bob"]);
}
