//! Inbound events: the push doors, the webhook door, and webhook subscriptions.

mod accounts;
mod awaited;
mod checked;
mod crash;
mod forms;
mod inbox;
mod kept;
mod listens;
mod push;
mod replies;
mod schemes;
mod simulated;
mod subscriptions;
mod traced;
mod webhooks;

use ring::hmac;
use serde_json::{Value, json};

use crate::harness::{Client, Door, Host, Pending, Project, Response, eventually, wait_for};

/// One listen, which takes all that `shop` offers.
const ALL: &str = "listens: {all: {module: shop}}";
/// The install's `webhook_secret`. It is Base64, as Airtable's must be.
const KEY: &str = "c2lnbmluZy1rZXk=";
const SIGNATURE: &str = "x-listen-fire-signature";
const JSON: (&str, &str) = ("content-type", "application/json");

/// A project whose rogue `shop` has these keys in its manifest, and makes one event of a webhook.
fn shop(manifest: Value, config: &str) -> Project {
    let project = Project::new().config(config).declaring("shop", manifest);
    answers(&project, "preprocessInbound", r#"{"events":[{"payload":{raw}}]}"#);
    project
}

/// As [`shop`], with [`KEY`] in its install, `app`.
fn keyed_shop(manifest: Value, config: &str) -> Project {
    shop(manifest, config).secrets(&format!("app: {{module: shop, webhook_secret: '{KEY}'}}"))
}

fn hooked(methods: &[&str], config: &str) -> Project {
    let inbound =
        json!({"providerKey": "store", "scheme": "remote", "deliveryId": {"header": "X-Id"}});
    keyed_shop(json!({"methods": methods, "inbound": inbound}), config)
}

fn plain(config: &str) -> Project {
    hooked(&["inspect", "preprocessInbound"], config)
}

fn with_id(hook: &Hook, id: &str, body: &str) -> Response {
    hook.post(&[(SIGNATURE, &hex_hmac(KEY, body)), ("x-id", id)], body)
}

fn reconfigure(project: &Project, config: &str) {
    project.write("lf.yaml", &format!("listen: 127.0.0.1:0\n{config}\n"));
}

fn answers(project: &Project, method: &str, result: impl ToString) {
    let answer = format!(r#"{{"ok":true,"result":{}}}"#, result.to_string());
    project.rogues.script("shop", method, answer);
}

fn fails(project: &Project, method: &str, message: &str) {
    let error = json!({"code": "internal", "message": message});
    project.rogues.script("shop", method, json!({"ok": false, "error": error}));
}

/// The params of each call of `method`, oldest first.
fn asked(project: &Project, method: &str) -> Vec<Value> {
    let calls = project.rogues.asked("shop", method);
    calls.iter().map(|params| serde_json::from_str(params).unwrap()).collect()
}

fn emit_door(host: &Host) -> Door {
    Door::push(host, "shop", "emit")
}

/// Emits `events`, and gives the number of receipts that they made.
#[track_caller]
fn emit(door: &Door, events: Value) -> Value {
    door.post(json!({"events": events})).expect(202).json()["accepted"].take()
}

#[track_caller]
fn listed(host: &Host, listen: &str) -> Response {
    host.request("GET", &format!("/v1/events?listen={listen}&limit=1000"), "").expect(200)
}

#[track_caller]
fn receipts(host: &Host, listen: &str) -> Vec<Value> {
    serde_json::from_value(listed(host, listen).json()["receipts"].take()).unwrap()
}

/// The payload of each of a listen's receipts, oldest first.
#[track_caller]
fn payloads(host: &Host, listen: &str) -> Value {
    receipts(host, listen).iter().map(|receipt| receipt["event"]["payload"].clone()).collect()
}

/// The deliveries that `query` selects, oldest first.
#[track_caller]
fn deliveries(host: &Host, query: &str) -> Vec<Value> {
    let mut page = host.request("GET", &format!("/v1/webhooks?{query}"), "").expect(200).json();
    serde_json::from_value(page["deliveries"].take()).unwrap()
}

/// Waits until the deliveries, oldest first, are in these states.
#[track_caller]
fn wait_for_deliveries(host: &Host, states: &[&str]) {
    eventually(&format!("the deliveries are {states:?}"), || {
        Vec::from_iter(deliveries(host, "").iter_mut().map(|row| row["state"].take())) == states
    });
}

/// Waits until the only webhook is in `state`, and gives its status.
#[track_caller]
fn webhook_in(host: &Host, state: &str) -> Value {
    wait_for(&format!("the webhook is {state}"), || {
        host.status()["webhooks"].get(0).cloned().filter(|webhook| webhook["state"] == state)
    })
}

/// Uses a different HMAC library from the host's verifier.
pub fn hex_hmac(key: &str, text: impl AsRef<[u8]>) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), text.as_ref()))
}

/// A provider's view of a webhook.
pub struct Hook {
    listener: Client,
    path: String,
}

impl Hook {
    /// `place` is `provider/entry`.
    pub fn at(listener: &Client, place: &str) -> Self {
        Self { listener: listener.clone(), path: format!("/api/public/webhook-sync/{place}") }
    }

    /// Sends these headers and no others.
    fn send(&self, method: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Response {
        let length = body.as_ref().len();
        let mut head = format!("{method} {} HTTP/1.1\r\nhost: 127.0.0.1\r\n", self.path);
        head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        head.push_str(&format!("content-length: {length}\r\n\r\n"));
        Pending(self.listener.endpoint.connect()).write(head).write(body).response()
    }

    pub fn post(&self, headers: &[(&str, &str)], body: &str) -> Response {
        self.send("POST", &[&[JSON], headers].concat(), body)
    }

    /// Delivers `body` under the protocol's own scheme.
    fn signed(&self, key: &str, body: &str) -> Response {
        self.post(&[("x-listen-fire-signature", &hex_hmac(key, body))], body)
    }
}

#[track_caller]
fn assert_processed(response: Response, events: usize) {
    assert_eq!(response.expect(200).json(), json!({"ok": true, "eventsProcessed": events}));
}

#[track_caller]
fn assert_queued(response: Response) {
    let expected = json!({"ok": true, "queued": true, "eventsProcessed": 0});
    assert_eq!(response.expect(200).json(), expected);
}

#[track_caller]
fn assert_duplicate(response: Response) {
    let expected = json!({"ok": true, "duplicate": true, "eventsProcessed": 0});
    assert_eq!(response.expect(200).json(), expected);
}

#[track_caller]
fn assert_refused(response: Response, status: u16, word: &str) {
    assert_eq!(response.expect(status).json()["error"], word);
}
