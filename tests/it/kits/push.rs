//! `ctx.emit` and `ctx.wake`: what they say to mock doors, and their effect on real ones.

use serde_json::{Value, json};

use super::mock::{Mock, Seen, reply};
use super::specimen::{Direct, Kit, Served, TOKEN};
use crate::harness::{Host, Project, assert_mentions, eventually};

fn items(request: &Seen) -> Vec<Value> {
    request.body.get("events").unwrap_or(&request.body["keys"]).as_array().unwrap().clone()
}

/// A door's answer to the newest request, when it accepts every item.
fn accept(seen: &[Seen]) -> String {
    reply(202, &[], json!({"accepted": items(seen.last().unwrap()).len()}))
}

pub fn behind(door: &Mock, kit: Kit) -> Served {
    kit.serve(&[("LF_HOST_URL", &door.url), ("LF_HOST_TOKEN", "t0ken")])
}

fn events(count: u64) -> Vec<Value> {
    (0..count).map(|n| json!({"payload": {"id": 9_007_199_254_740_993 + n}})).collect()
}

/// The receipts that wait at `listen`.
#[track_caller]
pub fn claim(host: &Host, listen: &str) -> Vec<Value> {
    let target = format!("/v1/listens/{listen}/claim");
    let answer = host.request("POST", &target, r#"{"max": 1000}"#).expect(200).json();
    answer["receipts"].as_array().unwrap().clone()
}

pub fn a_host_that_takes_only_the_modules_secret_gets_that(kit: Kit) {
    let secret = format!("Bearer {TOKEN}");
    let wanted = secret.clone();
    let door = Mock::new(move |seen| match seen.last().unwrap().authorization == wanted {
        true => accept(seen),
        false => reply(401, &[], json!({"error": "unauthorized"})),
    });
    let served = behind(&door, kit);
    let pushed = served.client.ask("push", json!({"events": events(2), "keys": ["a"]}));
    assert_eq!(pushed.result(), json!({"emitted": 2, "woken": 1}));
    let bearers = Vec::from_iter(door.seen().into_iter().map(|request| request.authorization));
    assert_eq!(bearers, ["Bearer t0ken", &secret, &secret]);
}

pub fn a_served_script_keeps_the_token_of_its_host(kit: Kit) {
    let (door, home) = (Mock::new(accept), Project::in_folder("home"));
    let state = home.path("state");
    let state = ("MODULE_STATE_DIR", state.to_str().unwrap());
    let served = kit.serve(&[("LF_HOST_URL", &door.url), ("LF_HOST_TOKEN", "t0ken"), state]);
    assert_eq!(served.client.ask("increment", json!({"key": "n", "times": 3})).result(), 3);
    served.client.ask("push", json!({"events": events(1), "keys": ["a"]})).result();
    assert_eq!(door.seen()[0].authorization, "Bearer t0ken");
}

pub fn a_real_host_takes_events_and_keys(kit: Kit) {
    let project = kit.installed("").config("listens: {all: {module: specimen}}");
    let host = project.up();
    let pushed = host.call("specimen", "push", json!({"events": events(1001), "keys": ["a", "b"]}));
    assert_eq!(pushed.result(), json!({"emitted": 1001, "woken": 2}));

    let bad = json!({"events": [{"payload": 1}, {"payload": 2, "tag": 7}]});
    assert_mentions(
        host.call("specimen", "push", bad).error("adapter_error"),
        &["bad_request", "tag"],
    );
    let receipts = [claim(&host, "all"), claim(&host, "all")].concat();
    assert_eq!(
        receipts.iter().map(|receipt| receipt["event"].clone()).collect::<Vec<_>>(),
        events(1001)
    );
}

pub fn batches_keep_to_the_limits_of_the_doors(kit: Kit) {
    let door = Mock::new(accept);
    let served = behind(&door, kit);
    let keys: Vec<_> = (0..1001).map(|n| format!("thread:{n}")).collect();
    let pushed = served.client.ask("push", json!({"events": events(2000), "keys": keys})).result();
    assert_eq!(pushed, json!({"emitted": 2000, "woken": 1001}));
    let seen = door.seen();
    assert_eq!(seen[..2].iter().flat_map(items).collect::<Vec<_>>(), events(2000));
    assert_eq!(seen[2..].iter().flat_map(items).collect::<Vec<_>>(), keys);
    for (request, name) in seen.iter().zip(["emit", "emit", "wake", "wake"]) {
        assert_eq!(request.path, format!("/api/public/adapter/specimen/{name}"));
        assert_eq!(request.authorization, "Bearer t0ken");
    }

    // Counted in characters instead of bytes, all three would fit in one body.
    let large = json!({"payload": "é".repeat(200_000)});
    served.client.ask("push", json!({"events": [large, large, large]})).result();
    let too_large = json!({"events": [large, {"payload": "x".repeat(1_000_000)}]});
    let error = served.client.ask("push", too_large).error("adapter_error");
    assert_mentions(error, &["events[1] is over 1 MB", r#""retryable":false"#]);
    let sizes: Vec<_> = door.seen().iter().map(|request| items(request).len()).collect();
    assert_eq!(sizes, [1000, 1000, 1000, 1, 2, 1]);
}

pub fn a_5xx_or_a_hang_up_is_sent_again(kit: Kit) {
    let door = Mock::new(|seen| match seen.len() {
        1 => reply(503, &[], json!({"error": "store_full"})),
        2 => String::new(),
        _ => accept(seen),
    });
    let body = json!({"events": events(2)});
    assert_eq!(behind(&door, kit).client.ask("push", body.clone()).result()["emitted"], 2);
    assert_eq!(door.bodies(), json!([body, body, body]));
}

pub fn a_4xx_is_final_and_says_how_far_it_got(kit: Kit) {
    let issues = json!([{"path": "events[0].tag", "message": "expected a string"}]);
    let door = Mock::new(move |seen| match seen.len() {
        1 => accept(seen),
        _ => reply(400, &[], json!({"error": "bad_request", "issues": issues})),
    });
    let served = behind(&door, kit);
    let error = served.client.ask("push", json!({"events": events(2001)})).error("adapter_error");
    assert_eq!(
        error["message"],
        "after 1000 events were sent: the emit door refused: bad_request; \
         events[0].tag: expected a string"
    );
    assert_eq!([&error["retryable"], &error["data"]], [&json!(false), &json!({"sent": 1000})]);
    assert_eq!(door.seen().len(), 2);
}

pub fn it_works_after_the_answer(kit: Kit) {
    let door = Mock::new(accept);
    let served = behind(&door, kit);
    let params = json!({"events": events(1), "keys": ["k"], "until": served.project.path("go")});
    assert_eq!(served.client.ask("pushLater", params).result(), true);
    served.project.write("go", "");
    eventually("both doors are called", || door.seen().len() == 2);
    assert_eq!(door.bodies(), json!([{"events": events(1)}, {"keys": ["k"]}]));
}

pub fn without_a_host_it_refuses_by_name(kit: Kit) {
    let served = kit.serve(&[]);
    let error = served.client.ask("push", json!({"events": events(1)})).error("host_unavailable");
    assert_mentions(error, &["LF_HOST_URL", "lf up"]);
    assert_eq!(served.client.ask("pushLater", json!({})).result(), false);
}

pub fn one_item_is_no_list(kit: Kit) {
    let door = Mock::new(accept);
    let served = behind(&door, kit);
    for params in [json!({"events": {"payload": 1}}), json!({"keys": "thread:1"})] {
        assert_mentions(served.client.ask("push", params).error("adapter_error"), &[": give a"]);
    }
    assert_eq!(door.bodies(), json!([]));
}
