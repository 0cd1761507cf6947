//! The limits door. A rogue holds a call open, and the test uses the door with that call's ticket.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Door, Host, Pending, Project, Spy, assert_omits, eventually};

const ACQUIRE: &str = r#"{"op": "acquire"}"#;

fn counted_by_door(limit: &Value) -> Value {
    json!({"hostLimits": true, "limits": [limit]})
}

fn hourly(calls: u32) -> Value {
    counted_by_door(&json!({"scope": "module", "calls": calls, "per": "1h"}))
}

fn one_at_a_time() -> Value {
    counted_by_door(&json!({"scope": "module", "concurrent": 1}))
}

/// A call that stays in `shop` until `gate` opens, and its door.
fn enter(project: &Project, host: &Host, gate: &str) -> (Pending, Door) {
    (host.hold(project, "shop", gate), Door::limits(project, "shop"))
}

#[track_caller]
fn granted(door: &Door) -> Value {
    let mut answer = door.ask(ACQUIRE);
    assert!(answer["outcome"] == "granted" && answer["permit"].is_string(), "{answer}");
    answer["permit"].take()
}

#[track_caller]
fn told_to_wait(door: &Door) -> u64 {
    let answer = door.ask(ACQUIRE);
    assert_eq!(answer["outcome"], "wait", "{answer}");
    answer["retryAfterMs"].as_u64().unwrap()
}

/// Asserts that an ended call's ticket stops working, and that its permit is released.
#[track_caller]
fn assert_ended(project: &Project, host: &Host, door: &Door) {
    eventually("the ticket is dead", || door.post(ACQUIRE).status == 401);
    host.call("shop", "echo", json!({"requests": ["note=permitted"]})).result();
    assert_eq!(project.rogues.details("shop", "note"), ["permitted"]);
}

#[test]
fn every_call_gets_a_fresh_ticket() {
    let project = Project::new().declaring("shop", hourly(1));
    let host = project.up();

    let doors = [(); 20].map(|()| host.inspect("shop")["envelope"]["hostLimits"].take());

    let tickets: BTreeSet<_> = doors.iter().map(|door| door["ticket"].as_str().unwrap()).collect();
    assert_eq!(tickets.len(), 20);
    assert!(tickets.iter().all(|ticket| ticket.len() >= 32), "{tickets:?}");
    let base = host.inspect("shop")["env"]["LF_HOST_URL"].take();
    let url = format!("{}/api/public/adapter/shop/limits", base.as_str().unwrap());
    assert_eq!(doors[0]["url"], url);
}

#[test]
fn limits_alone_bring_no_door() {
    let project = Project::new().declaring("shop", json!({"limits": hourly(1)["limits"]}));

    assert_eq!(project.up().inspect("shop")["envelope"].get("hostLimits"), None);
}

#[test]
fn a_remote_module_gets_no_door_and_is_counted_per_call() {
    let project = Project::new();
    let remote = project.standalone_rogue("shop", &[&format!("manifest={}", hourly(1))], &[]);
    let url = format!("url: http://127.0.0.1:{}", remote.line_after("listening "));
    let project = project.module("shop", &url);
    let host = project.up();

    assert_eq!(host.inspect("shop")["envelope"].get("hostLimits"), None);
    host.rate_limited("shop");
}

#[test]
fn requests_are_counted_and_the_calls_that_make_them_are_not() {
    let project = Project::new().declaring("shop", hourly(3));
    let host = project.up();
    host.inspect("shop");
    host.call("shop", "echo", json!({"requests": ["note=one", "note=two"]})).result();
    let (_call, door) = enter(&project, &host, "go");

    granted(&door.through(&host.tcp));

    let wait = told_to_wait(&door);
    assert!((3_500_000..=3_600_001).contains(&wait), "{wait}");
}

#[test]
fn a_release_makes_room_and_the_door_never_waits_for_one() {
    let project = Project::new().declaring("shop", one_at_a_time());
    let host = project.up();
    let (_first, door) = enter(&project, &host, "first");
    let (_second, other) = enter(&project, &host, "second");
    let release = json!({"op": "release", "permit": granted(&door)});
    assert!((1..=25).contains(&told_to_wait(&other)));

    assert_eq!(other.ask(&release), json!({}));
    told_to_wait(&other);
    assert_eq!(door.ask(&release), json!({}));

    granted(&other);
    for stale in [release, json!({"op": "release", "permit": "unknown"})] {
        assert_eq!(door.ask(stale), json!({}));
        told_to_wait(&door);
    }
}

#[test]
fn a_throttle_holds_requests_and_the_hosts_own_calls() {
    let project = Project::new().declaring("shop", hourly(100)).declaring("bank", hourly(100));
    let host = project.up();
    let (_call, door) = enter(&project, &host, "go");

    assert_eq!(door.ask(json!({"op": "throttle", "retryAfterMs": 3_600_000})), json!({}));

    assert!(told_to_wait(&door) > 3_500_000);
    assert!(host.rate_limited("shop") > 3500.0);
    host.call("bank", "echo", json!({"requests": ["note=permitted"]})).result();
}

#[test]
fn a_door_without_limits_grants_until_it_is_throttled() {
    let project = Project::new().declaring("shop", json!({"hostLimits": true}));
    let host = project.up();
    let (_call, door) = enter(&project, &host, "go");
    granted(&door);

    door.ask(json!({"op": "throttle", "retryAfterMs": 3_600_000}));

    told_to_wait(&door);
}

#[test]
fn an_answer_ends_the_ticket_and_its_permits() {
    let project = Project::new().declaring("shop", one_at_a_time());
    let host = project.up();
    let (call, door) = enter(&project, &host, "go");
    granted(&door);

    project.rogues.open("go");
    call.response().result();

    door.refuses(ACQUIRE, 401, "unauthorized");
    assert_ended(&project, &host, &door);
}

#[test]
fn a_crash_ends_the_ticket_and_its_permits() {
    let project = Project::new().declaring("shop", one_at_a_time());
    let host = project.up();
    let (call, door) = enter(&project, &host, "never");
    granted(&door);

    host.perform("shop", &["exit=1"]).response().error("transport");
    call.response().error("transport");

    assert_ended(&project, &host, &door);
}

#[test]
fn the_call_timeout_ends_the_ticket_and_its_permits() {
    let spy = Spy::limiter();
    let project = spy.project(&[]).config("core: {limiter: spy}\ncallTimeout: 2s");
    let project = project.declaring("shop", one_at_a_time());
    let host = project.up();

    host.call("shop", "echo", json!({"requests": ["hang"]})).error("timeout");

    eventually("the permit comes back", || Spy::requests(&project, "limiter.release").len() == 1);
    assert_ended(&project, &host, &Door::limits(&project, "shop"));
}

#[test]
fn a_ticket_and_its_permit_outlive_a_caller_who_hangs_up() {
    let project = Project::new().declaring("shop", one_at_a_time());
    let host = project.up();
    let (call, door) = enter(&project, &host, "go");
    granted(&door);

    drop(call);

    host.perform("shop?timeout=200ms", &["hang"]).response().error("timeout");
    told_to_wait(&door);
    project.rogues.open("go");
    assert_ended(&project, &host, &door);
}

#[test]
fn only_its_own_ticket_opens_a_modules_door() {
    let project = Project::new().declaring("shop", hourly(1)).declaring("bank", hourly(1));
    let host = project.up();
    let kv = Door::kv(&host, "shop");
    let (_call, door) = enter(&project, &host, "go");

    for module in ["bank", "nobody"] {
        let path = door.path.replace("shop", module);
        Door { path, ..door.clone() }.refuses(ACQUIRE, 401, "unauthorized");
    }
    for token in [None, Some("wrong"), host.token.as_deref(), kv.client.token.as_deref()] {
        door.with_token(token).refuses("not even JSON", 401, "unauthorized");
    }
    let ticket = door.client.token.as_deref();
    kv.with_token(ticket).refuses(json!({"op": "list"}), 401, "unauthorized");
    host.with_token(ticket).request("GET", "/v1/modules", "").expect(401);

    granted(&door);
    assert_omits(host.process.stderr(), &[ticket.unwrap()]);
}

#[test]
fn a_malformed_request_is_refused_and_counts_for_nothing() {
    let project = Project::new().declaring("shop", hourly(1));
    let host = project.up();
    let (_call, door) = enter(&project, &host, "go");

    for body in [
        "",
        "[]",
        "{}",
        r#"{"op": "borrow"}"#,
        r#"{"op": "release"}"#,
        r#"{"op": "throttle"}"#,
        r#"{"op": "throttle", "retryAfterMs": -1}"#,
        r#"{"op": "throttle", "retryAfterMs": "soon"}"#,
    ] {
        door.refuses(body, 400, "bad_request");
    }

    granted(&door);
}

#[test]
fn the_door_grants_nothing_while_the_limiter_is_down() {
    let spy = Spy::limiter();
    let project = spy.project(&[]).declaring("shop", hourly(100));
    let host = project.up();
    let (_call, door) = enter(&project, &host, "go");

    project.lf("stop spy").exits(0);
    door.refuses(ACQUIRE, 502, "limiter_failed");
    project.lf("start spy").exits(0);

    granted(&door);
}
