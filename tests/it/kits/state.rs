//! `ctx.kv`

use nix::sys::signal::Signal::SIGTERM;
use serde_json::{Value, json};

use super::mock::{Mock, reply};
use super::specimen::{Direct, Kit};
use crate::harness::{Host, Project, assert_mentions, in_parallel};

/// An operation through the specimen's `ctx.kv`.
#[track_caller]
fn kv(host: &Host, operation: Value) -> Value {
    host.call("specimen", "kv", operation).result()
}

/// An operation on a module's state, through the host's API.
#[track_caller]
fn api(host: &Host, module: &str, operation: Value) -> Value {
    let target = format!("/v1/modules/{module}/kv");
    host.request("POST", &target, &operation.to_string()).expect(200).json()
}

pub fn null_differs_from_unset(kit: Kit) {
    let project = kit.installed("");
    let host = project.up();
    let object = json!({"a": 1, "b": ["é"]});
    for (mut operation, answer) in [
        (json!({"op": "get"}), json!({"found": false})),
        (json!({"op": "compareAndSet", "expected": null, "value": 1}), json!({"wrote": false})),
        (json!({"op": "compareAndSet", "value": null}), json!({"wrote": true})),
        (json!({"op": "get"}), json!({"found": true, "value": null})),
        (json!({"op": "compareAndSet", "value": 1}), json!({"wrote": false})),
        (json!({"op": "compareAndSet", "expected": null, "value": 1}), json!({"wrote": true})),
        (json!({"op": "set", "value": object}), json!({})),
        (json!({"op": "get"}), json!({"found": true, "value": object})),
        (json!({"op": "delete"}), json!({"deleted": true})),
        (json!({"op": "delete"}), json!({"deleted": false})),
    ] {
        operation["key"] = "a key/é".into();
        assert_eq!(kv(&host, operation.clone()), answer, "{operation}");
    }
}

pub fn a_list_has_every_page(kit: Kit) {
    let project = kit.installed("");
    let host = project.up();
    let entry = |n| json!({"key": format!("n%/{n:04}"), "value": n});
    let entries: Vec<_> = (0..1200).map(entry).collect();
    let set = |key: &Value, value: &Value| {
        api(&host, "specimen", json!({"op": "set", "key": key, "value": value}));
    };
    let shares: Vec<_> = entries.chunks(100).collect();
    in_parallel(shares.len(), |n| shares[n].iter().for_each(|e| set(&e["key"], &e["value"])));
    set(&json!("no/match"), &json!(0));

    let list = json!({"op": "list", "prefix": "n%/"});
    assert!(api(&host, "specimen", list.clone())["next"].is_string(), "they fit one page");
    assert_eq!(kv(&host, list), json!({"entries": entries}));
}

pub fn large_integers_keep_their_digits(kit: Kit) {
    let project = kit.installed("");
    let host = project.up();
    let odd = 9_007_199_254_740_993_u64;
    kv(&host, json!({"op": "set", "key": "id", "value": odd}));
    let get = json!({"op": "get", "key": "id"});
    assert_eq!(api(&host, "specimen", get.clone())["value"], odd);
    assert_eq!(kv(&host, get)["value"], odd);
    for (expected, wrote) in [(odd - 1, false), (odd, true)] {
        let swap = json!({"op": "compareAndSet", "key": "id", "expected": expected, "value": 0});
        assert_eq!(kv(&host, swap)["wrote"], wrote, "{expected}");
    }
}

pub fn concurrent_updates_lose_nothing(kit: Kit) {
    let project = kit.installed("");
    let host = project.up();
    let increment =
        |times| host.call("specimen", "increment", json!({"key": "n", "times": times})).result();
    in_parallel(8, |_| increment(10));
    project.lf("restart specimen").exits(0);
    assert_eq!(increment(1), 81);
}

pub fn a_refusal_reaches_the_caller(kit: Kit) {
    let project = kit.installed("");
    let host = project.up();
    let set = json!({"op": "set", "key": "big", "value": "x".repeat(257 << 10)});
    let answer = host.call("specimen", "kv", set).json();
    assert_mentions(&answer["error"], &["256 KiB"]);
    assert_eq!(answer["error"]["retryable"], false, "{answer}");
    assert_eq!(kv(&host, json!({"op": "get", "key": "big"})), json!({"found": false}));

    let door = Mock::new(|_| reply(401, &[], json!({"error": "unauthorized", "message": "who?"})));
    let served = kit.serve(&[("LF_KV_URL", &door.url), ("LF_HOST_TOKEN", "stale")]);
    let answer = served.client.ask("kv", json!({"op": "delete", "key": "k"})).json();
    assert_mentions(&answer["error"], &["unauthorized", "who?"]);
    assert_eq!(door.seen()[0].authorization, "Bearer stale");
}

pub fn a_write_is_never_sent_twice(kit: Kit) {
    let door = Mock::new(|_| String::new());
    let served = kit.serve(&[("LF_KV_URL", &door.url), ("LF_HOST_TOKEN", "t")]);
    let set = json!({"op": "set", "key": "k", "value": 1});
    assert_eq!(served.client.ask("kv", set.clone()).json()["ok"], false);
    assert_eq!(door.bodies(), json!([set]));
}

pub fn without_a_host_or_a_folder_kv_refuses_by_name(kit: Kit) {
    let served = kit.serve(&[]);
    for op in ["get", "set", "delete", "list", "compareAndSet"] {
        let operation = json!({"op": op, "key": "k", "value": 1, "prefix": ""});
        let error = served.client.ask("kv", operation).error("kv_unavailable");
        assert_mentions(error, &["LF_KV_URL", "lf up", "MODULE_STATE_DIR"]);
    }
}

pub fn a_served_script_keeps_kv_in_its_folder(kit: Kit) {
    let home = Project::in_folder("home-of-state");
    let state = home.path("state");
    for total in [3, 6] {
        let served = kit.serve(&[("MODULE_STATE_DIR", state.to_str().unwrap())]);
        assert_eq!(served.client.ask("increment", json!({"key": "n", "times": 3})).result(), total);
        served.process.signal(SIGTERM);
        served.process.wait().exits(0);
    }
}

/// State belongs to an install, so the three kits share one install's door.
#[test]
#[ignore = "needs node and python3"]
fn three_languages_increment_one_key_and_lose_nothing() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let env = host.inspect("shop")["env"].take();
    let door = ["LF_KV_URL", "LF_HOST_TOKEN"].map(|name| (name, env[name].as_str().unwrap()));
    let writers = [Kit::Rust, Kit::Node, Kit::Python, Kit::Rust].map(|kit| kit.serve(&door));

    in_parallel(writers.len(), |n| {
        for _ in 0..50 {
            writers[n].client.ask("increment", json!({"key": "n", "times": 50})).result();
        }
    });
    assert_eq!(api(&host, "shop", json!({"op": "get", "key": "n"}))["value"], 10_000);
}
