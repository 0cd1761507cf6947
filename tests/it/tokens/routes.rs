//! Walks every route of the table, so that one that is added later is tested too.

use serde_json::{Value, json};

use super::{EVERYTHING, refused, scoped, two_customers};
use crate::harness::{Client, Door, Response};
use crate::outbound::get;

struct Route {
    id: String,
    method: String,
    path: String,
    schemes: Vec<String>,
}

impl Route {
    fn all(host: &Client) -> Vec<Self> {
        let mut routes = Vec::new();
        for (path, item) in get(host, "/v1/openapi.json")["paths"].as_object().unwrap() {
            for (method, operation) in item.as_object().unwrap() {
                let Some(id) = operation["operationId"].as_str() else { continue };
                let default = json!([{"apiToken": []}]);
                let choices = operation.get("security").unwrap_or(&default).as_array().unwrap();
                let schemes = choices.iter().flat_map(|choice| choice.as_object().unwrap().keys());
                let (method, schemes) = (method.to_uppercase(), schemes.cloned().collect());
                routes.push(Self { id: id.into(), method, path: path.clone(), schemes });
            }
        }
        assert!(routes.len() > 60);
        routes
    }

    fn takes(&self, scheme: &str) -> bool {
        self.schemes.iter().any(|own| own == scheme)
    }

    /// `fill` is the path's parameter, and may end in a query.
    fn send(&self, client: &Client, fill: &str, body: &Value) -> Response {
        let (name, query) = fill.split_once('?').unwrap_or((fill, ""));
        let parts =
            self.path.split('/').map(|part| if part.starts_with('{') { name } else { part });
        let target = format!("{}?{query}", Vec::from_iter(parts).join("/"));
        client.request(&self.method, &target, &body.to_string())
    }
}

#[test]
fn a_route_that_says_nothing_of_scoped_tokens_refuses_even_one_that_names_everything() {
    let project = two_customers();
    let host = project.up();
    let token = scoped(&project, &host, EVERYTHING).token;
    for client in [&*host, &host.tcp].map(|client| client.with_token(token.as_deref())) {
        for route in Route::all(&host).iter().filter(|route| !route.takes("scopedToken")) {
            let response = route.send(&client, "shop", &json!({}));
            if route.takes("apiToken") {
                refused(response, &format!("{} {}, which needs the API", route.method, route.path));
            } else if !route.schemes.is_empty() {
                assert_eq!(response.status, 401, "{}", route.id);
            }
        }
        let mut status_line = [0; 12];
        client.send("HEAD", "/v1/credentials", "").0.read_exact(&mut status_line).unwrap();
        assert_eq!(&status_line, b"HTTP/1.1 403");
    }
}

/// A well-formed request of each route that takes scoped tokens. A new such route must have one.
fn sample(id: &str, receipt: &str) -> (String, Value) {
    let stored = json!({"__brand": "FileRef", "source": {"store": "document", "objectUri": "a"}});
    let (fill, body) = match id {
        "call" => ("shop", json!({"method": "echo"})),
        "kv" => ("shop", json!({"op": "set", "key": "k", "value": 1})),
        "getCatalog" | "getSpend" | "mcp" => ("shop", json!({})),
        "write" => ("shop", json!({"recordType": "Order", "fields": {}})),
        "runAction" => ("shop.find", json!({})),
        "uploadFile" => ("?name=a", json!({})),
        "openFile" | "deleteFile" => ("", json!({"ref": stored})),
        "endRun" => ("r", json!({"result": 1})),
        "claim" | "replayDead" => ("orders", json!({})),
        "ack" | "nack" | "renew" => ("orders", json!({"claims": []})),
        "createListen" | "putListen" => ("new", json!({"name": "new", "module": "plain"})),
        "getListen" | "deleteListen" | "getAwait" | "cancelAwait" => ("new", json!({})),
        "createAwait" => ("", json!({"module": "shop", "recordId": "1", "edge": "Notes"})),
        "listReceipts" | "listListens" | "listAwaits" => ("", json!({})),
        "getReceipt" | "replayReceipt" | "discardReceipt" => (receipt, json!({})),
        "discardAll" => ("orders?state=dead", json!({})),
        _ => panic!("`{id}` takes scoped tokens; give it a sample, and tests of its own"),
    };
    (fill.into(), body)
}

#[test]
fn every_route_that_takes_scoped_tokens_refuses_one_that_names_nothing_and_a_read_only_write() {
    let project = two_customers().config("listens: {orders: {module: plain}}");
    let host = project.up();
    let event = json!({"events": [{"payload": 1}]});
    Door::push(&host, "plain", "emit").post(event).expect(202);
    let receipt = get(&host, "/v1/events")["receipts"][0]["id"].take();
    let nothing = scoped(&project, &host, "nothing");
    let reader = scoped(&project, &host, &format!("{EVERYTHING} --read-only"));
    for route in Route::all(&host).iter().filter(|route| route.takes("scopedToken")) {
        let (fill, body) = sample(&route.id, receipt.as_str().unwrap());
        refused(route.send(&nothing, &fill, &body), "token `nothing`");
        if route.method != "GET" && !["openFile", "mcp"].contains(&&*route.id) {
            refused(route.send(&reader, &fill, &body), "is read-only");
        }
    }
    assert_eq!(project.rogues.details("shop", "call"), ["manifest"]);
}
