//! `/mcp` and `lf mcp`: the modules as an agent's tools.

mod bridged;
mod guards;
mod outcomes;
mod sdks;
mod stdio;
mod tools;

use serde_json::{Value, json};

use crate::harness::{Client, Pending, Project};

const READ: &str = "/mcp";
const WRITE: &str = "/mcp?write=true";

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

/// `headers` are lines that each end in CRLF.
fn send(client: &Client, target: &str, headers: &str, message: &Value) -> Pending {
    let (body, accept) = (message.to_string(), "accept: application/json, text/event-stream");
    let framing = format!("{headers}{accept}\r\ncontent-length: {}", body.len());
    client.begin("POST", target, &framing).write(body)
}

/// One endpoint, used as a client of revision 2025-11-25 does.
struct Agent<'a>(&'a Client, &'a str);

impl Agent<'_> {
    fn begin(&self, method: &str, params: Value) -> Pending {
        send(self.0, self.1, "mcp-protocol-version: 2025-11-25\r\n", &request(method, params))
    }

    #[track_caller]
    fn ask(&self, method: &str, params: Value) -> Value {
        self.begin(method, params).response().expect(200).json()
    }

    #[track_caller]
    fn tools(&self) -> Vec<Value> {
        self.ask("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    #[track_caller]
    fn names(&self) -> Vec<String> {
        self.tools().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    fn call(&self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    fn result(&self, tool: &str, arguments: Value) -> Value {
        content(&self.call(tool, arguments), false)
    }

    #[track_caller]
    fn failure(&self, tool: &str, arguments: Value) -> Value {
        content(&self.call(tool, arguments), true)
    }
}

#[track_caller]
fn text(answer: &Value, block: usize) -> &str {
    answer["result"]["content"][block]["text"].as_str().unwrap_or_else(|| panic!("{answer}"))
}

#[track_caller]
fn content(answer: &Value, is_error: bool) -> Value {
    assert_eq!(answer["result"]["isError"], is_error, "{answer}");
    serde_json::from_str(text(answer, 0)).unwrap()
}

fn script(project: &Project, method: &str, result: Value) {
    project.rogues.script("shop", method, json!({"ok": true, "result": result}));
}

fn plugins(specs: impl IntoIterator<Item = (String, Value)>) -> Value {
    let plugins = specs.into_iter().map(|(name, spec)| json!({"name": name, "spec": spec}));
    json!({"package": "shop", "plugins": Vec::from_iter(plugins)})
}

/// The rogue `shop`, with the type `Order` and the plugin `refund`. `manifest` replaces keys of its
/// manifest. While the gate `dying` is open it exits at a call, and while `slow` is, it waits at `go`.
fn shop(manifest: Value, yaml: &str) -> Project {
    let mut whole = json!({
        "methods": ["listEntryPoints", "readRecord", "iterateRelatedPage", "invokePlugin"],
        "plugins": plugins([("refund".into(), json!({}))]),
    });
    whole.as_object_mut().unwrap().extend(manifest.as_object().unwrap().clone());
    let manifest = format!("manifest={whole}");
    let steps = [&manifest, "on-call=if=dying:exit=1", "on-call=if=slow:await=go"];
    let project = Project::new().rogue_with("shop", &steps, yaml);
    let order =
        json!({"typeId": "Order", "displayName": "Order", "readable": true, "writable": true});
    script(&project, "listEntryPoints", json!([order]));
    let field = json!({"fieldId": "note", "displayName": "Note", "kind": "string",
        "writable": true, "required": false});
    let described = json!({"typeId": "Order", "displayName": "Order", "deletable": true,
        "fields": [field], "references": []});
    script(&project, "describe", described);
    script(&project, "invokePlugin", json!({"text": "done"}));
    project
}

/// The arguments that name the order `1`.
fn order() -> Value {
    json!({"module": "shop", "type": "Order", "id": "1"})
}

fn with(mut arguments: Value, key: &str, value: impl Into<Value>) -> Value {
    arguments[key] = value.into();
    arguments
}
