//! A kit's side of the protocol, from its `listening` line to its exit.

use std::fs;
use std::os::unix::net::{UnixListener, UnixStream};

use nix::sys::signal::Signal::{SIGINT, SIGTERM};
use serde_json::json;

use super::specimen::{Direct, Kit, Served, envelope, on_port};
use crate::harness::{Pending, Project, assert_mentions, assert_omits, eventually};

pub fn without_a_socket_it_picks_a_port(kit: Kit) {
    let project = Project::in_folder("bare");
    let process = kit.spawn(&project, &[("PORT", "0")]);
    let params = json!({"text": "café 🦀", "list": [1, null, {"deep": true}]});
    assert_eq!(on_port(&process).ask("echo", params.clone()).result(), params);
}

pub fn only_a_dead_socket_is_replaced(kit: Kit) {
    let project = Project::in_folder("bare");
    let [dead, live, file] = ["dead.sock", "live.sock", "notes"].map(|name| project.path(name));
    drop(UnixListener::bind(&dead).unwrap());
    eventually("the socket is dead", || UnixStream::connect(&dead).is_err());
    let _listener = UnixListener::bind(&live).unwrap();
    fs::write(&file, "keep me").unwrap();

    for taken in [&live, &file].map(|path| path.to_str().unwrap()) {
        let refused = kit.spawn(&project, &[("MODULE_SOCKET", taken)]).wait().exits(1);
        assert_mentions(refused.stderr, &[taken]);
    }
    assert_eq!(project.read("notes"), "keep me");
    UnixStream::connect(&live).unwrap();

    let process = kit.spawn(&project, &[("MODULE_SOCKET", dead.to_str().unwrap())]);
    process.line_after("listening unix:");
    UnixStream::connect(&dead).unwrap();
}

pub fn the_token_is_checked_before_the_body(kit: Kit) {
    let served = kit.serve(&[]);
    for token in [None, Some("s3cre"), Some("s3cret2"), Some("S3CRET")] {
        let bodiless = served.client.with_token(token).begin("POST", "/", "content-length: 9");
        assert_eq!(bodiless.response().expect(401).json()["error"], "unauthorized");
    }
    served.client.with_token(None).request("GET", "/", "").expect(401);
    served.client.ask("echo", json!({})).result();
}

pub fn what_is_no_envelope_is_refused_outside_one(kit: Kit) {
    let served = kit.serve(&[]);
    for body in ["", "{", "[]", "{}", r#"{"protocolVersion":"2","method":7}"#] {
        let refusal = served.client.request("POST", "/", body).expect(400);
        assert_eq!(refusal.json()["error"], "bad_request", "{body}");
    }
    served.client.request("GET", "/", "").expect(405);
    let huge = format!("content-length: {}", (172 << 20) + 1);
    served.client.begin("POST", "/", &huge).response().expect(413);
}

pub fn failures_are_envelopes(kit: Kit) {
    let served = kit.serve(&[]);
    let quota = json!({"code": "over_quota", "message": "try tomorrow"});
    for (method, params, code, message, retryable) in [
        ("nope", json!({}), "method_not_implemented", "nope", false),
        ("constructor", json!({}), "method_not_implemented", "constructor", false),
        ("describe", json!({}), "bad_request", "describe: typeId: ", false),
        ("describe", json!({"typeId": 7}), "bad_request", "describe: typeId: ", false),
        ("fail", quota, "over_quota", "try tomorrow", false),
        ("crash", json!({}), "adapter_error", "boom", true),
    ] {
        let error = served.client.ask(method, params).error(code);
        assert_mentions(&error["message"], &[message]);
        assert_eq!(error["retryable"], retryable, "{error}");
    }
    served.process.logged("boom");
    let old = json!({"protocolVersion": "1"});
    served.client.ask_with("echo", json!({}), old).error("protocol_version");
    assert_eq!(served.client.ask("describe", json!({"typeId": "T"})).result(), json!(null));
}

pub fn the_manifest_is_derived(kit: Kit) {
    let served = kit.serve(&[]);
    let manifest = served.client.ask("manifest", json!({})).result();
    assert_eq!(manifest["protocolVersion"], 2);
    assert_eq!(manifest["adapterType"], "specimen");
    assert_eq!(manifest["settings"][0]["name"], "base");
    assert_eq!(manifest["plugins"]["package"], "@lf/specimen");
    assert_eq!(manifest["plugins"]["plugins"][0]["spec"]["requiredArgs"], json!(["name"]));
    assert_eq!(manifest["plugins"]["plugins"][0]["spec"]["output"]["type"], "text");
    assert_ne!(manifest["hostLimits"], true);
    assert_mentions(&manifest["methods"], &["manifest", "describe", "invokePlugin", "increment"]);
    assert_omits(&manifest["methods"], &["poll"]);
}

pub fn a_broken_manifest_is_refused_at_start(kit: Kit) {
    let project = Project::in_folder("bare");
    let refused = kit.spawn(&project, &[("SPECIMEN_BROKEN", "1")]).wait().exits(1);
    assert_mentions(refused.stderr, &["poll"]);
    assert_eq!(refused.stdout, "");
}

pub fn an_action_sees_its_attempt_and_gives_its_code(kit: Kit) {
    let served = kit.serve(&[]);
    let context =
        json!({"step": "s", "attempt": 2, "timeoutMs": 900, "dryRun": true, "idempotencyKey": "k"});
    let invoke = |action, input| {
        let params = json!({"action": action, "input": input, "connection": {"site": "eu"}, "context": context});
        served.client.ask("invokeAction", params)
    };
    assert_eq!(
        invoke("report", json!({"n": 1})).result(),
        json!({"input": {"n": 1}, "connection": {"site": "eu"}, "context": context})
    );
    let error = invoke("report", json!({"fail": "quota.daily"})).error("quota.daily");
    assert_eq!(error["data"], json!({"asked": true}));
    assert_mentions(invoke("toString", json!({})).error("bad_request"), &["no action", "report"]);
}

pub fn a_plugin_has_two_names_and_required_arguments(kit: Kit) {
    let served = kit.serve(&[]);
    let invoke = |name, config| {
        let params = json!({"name": name, "config": config, "extractedContext": {}});
        served.client.ask("invokePlugin", params)
    };
    for name in ["say-hello", "sayHello"] {
        assert_eq!(invoke(name, json!({"name": "Ada"})).result()["text"], "Hello, Ada!");
    }
    for (name, config, parts) in [
        ("wave", json!({}), &["invokePlugin: name: ", "wave", "say-hello"][..]),
        ("say-hello", json!({}), &["invokePlugin: config.name: missing"]),
        ("say-hello", json!({"name": null}), &["invokePlugin: config.name: missing"]),
        ("say-hello", json!([]), &["invokePlugin: config: expected an object"]),
    ] {
        assert_mentions(invoke(name, config).error("bad_request"), parts);
    }
}

pub fn a_handler_sees_its_call(kit: Kit) {
    let served = kit.serve(&[]);
    assert_eq!(
        served.client.request("POST", "/", r#"{"method": "context"}"#).result(),
        json!({"settings": {}, "credential": null, "team": null, "cacheScopeId": null})
    );

    let (settings, credential) =
        (json!({"base": "app123"}), json!({"name": "acme", "fields": {"key": "k"}}));
    let body =
        envelope("context", json!({}), json!({"settings": settings, "credential": credential}));
    let headers = format!("x-listen-fire-team: blue\r\ncontent-length: {}", body.len());
    assert_eq!(
        served.client.begin("POST", "/", &headers).write(body).response().result(),
        json!({"settings": settings, "credential": credential, "team": "blue", "cacheScopeId": "run-1"})
    );
}

/// Starts a call that lasts until the file `until` exists.
fn hold(served: &Served) -> Pending {
    let [started, until] = ["started", "until"].map(|name| served.project.path(name));
    let request = envelope("hold", json!({"started": started, "until": until}), json!({}));
    let call = served.client.send("POST", "/", &request);
    eventually("the call has begun", || started.exists());
    call
}

pub fn a_stop_signal_lets_calls_finish(kit: Kit) {
    for signal in [SIGTERM, SIGINT] {
        let served = kit.serve(&[]);
        let _idle = served.client.endpoint.connect();
        let call = hold(&served);
        served.process.signal(signal);
        eventually("it stops accepting", || UnixStream::connect(&served.socket).is_err());
        assert!(served.process.is_running());

        served.project.write("until", "");
        assert_eq!(call.response().result(), "released");
        served.process.wait().exits(0);
        assert!(!served.socket.exists());
    }
}

pub fn it_exits_with_its_parent(kit: Kit) {
    let served = kit.serve(&[]);
    let _call = hold(&served);
    served.process.feed("").wait().exits(0);
    assert!(!served.socket.exists());
}

pub fn under_a_host_it_has_settings_and_a_log(kit: Kit) {
    let team = "0b9e6f0c-5d1a-4c57-9a53-3f2d7c1e8a64";
    let project = kit.installed("").config(&format!("team: {team}"));
    let project = project.secrets("install: {module: specimen, base: app123}");
    let host = project.up();
    let context = host.call("specimen", "context", json!({})).result();
    assert_eq!(context["settings"], json!({"base": "app123"}));
    assert_eq!(context["team"], team);

    host.call("specimen", "log", json!({"text": "first\nsecond"})).result();
    let log = host.process.logged("second");
    let line = log.lines().find(|line| line.contains("second")).unwrap();
    assert_mentions(line, &["specimen", "log", "first"]);
}
