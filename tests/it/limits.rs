//! A module's declared limits, and throttles, on the call path.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::harness::{Host, Project, Spy, WAIT_TIMEOUT, assert_mentions, eventually};

const SCOPES: [&str; 4] = ["credential", "module", "install", "team"];

fn one_at_a_time(project: Project) -> Project {
    project.declaring("shop", json!({"limits": [{"scope": "module", "concurrent": 1}]}))
}

/// Has a rogue give exactly this answer.
pub fn answer_with(host: &Host, module: &str, answer: Value) -> Value {
    host.call(module, "echo", json!({"reply": {"body": answer.to_string()}})).expect(200).json()
}

#[test]
fn each_scope_caps_calls_in_a_window_and_spares_other_modules() {
    for scope in SCOPES {
        let manifest = json!({"limits": [{"scope": scope, "calls": 2, "per": "1h"}]});
        let project =
            Project::new().declaring("shop", manifest.clone()).declaring("bank", manifest);
        let host = project.up();

        for module in ["shop", "bank"] {
            host.perform(module, &[]).response().result();
            host.perform(module, &[]).response().result();
            let wait = host.rate_limited(module);

            assert!((3500.0..=3601.0).contains(&wait), "{scope}: {wait}");
            assert_eq!(project.rogues.calls(module, "echo"), 2, "{scope}");
        }
    }
}

#[test]
fn two_installs_of_one_module_share_only_its_module_and_team_limits() {
    for scope in SCOPES {
        let limits = json!([{"scope": scope, "calls": 1, "per": "1h"}]);
        let step = format!("manifest={}", json!({"adapterType": "shop", "limits": limits}));
        let project = Project::new().rogue("shop", &[&step]);
        let project = project.rogue_with("twin", &[&step], "kind: plugin");
        let host = project.up();
        host.inspect("shop");

        if matches!(scope, "install" | "credential") {
            host.inspect("twin");
        }

        host.rate_limited("twin");
    }
}

#[test]
fn each_scope_caps_calls_at_once() {
    for scope in SCOPES {
        let project = Project::new()
            .declaring("shop", json!({"limits": [{"scope": scope, "concurrent": 2}]}));
        let host = project.up();
        let first = host.hold(&project, "shop", "first");
        let _second = host.hold(&project, "shop", "second");
        let third = host.perform("shop", &["note=third"]);
        host.assert_call_waits("shop");

        project.rogues.open("first");

        first.response().result();
        third.response().result();
        project.rogues.assert_order(&["shop answer echo", "shop note third"]);
    }
}

#[test]
fn the_limiter_is_asked_for_every_limit_at_once_each_in_a_bucket_of_its_own() {
    let spy = Spy::limiter();
    let mut limits = SCOPES.map(|scope| json!({"scope": scope, "calls": 5, "per": "10s"})).to_vec();
    limits.push(json!({"scope": "module", "concurrent": 3}));
    let project = spy.project(&[]).declaring("shop", json!({"limits": limits}));
    let host = project.up();

    host.inspect("shop");

    let [request] = &Spy::requests(&project, "limiter.acquire")[..] else {
        panic!("not one acquire")
    };
    let asked = request["params"]["limits"].as_array().unwrap();
    let buckets: BTreeSet<_> = asked.iter().map(|limit| limit["key"].as_str().unwrap()).collect();
    assert_eq!((buckets.len(), &request["params"]["cost"]), (5, &json!(1)));
    assert!(asked[..4].iter().all(|limit| limit["calls"] == 5 && limit["perMs"] == 10_000));
    assert_eq!(asked[4]["concurrent"], 3);
    eventually("the permit comes back", || Spy::requests(&project, "limiter.release").len() == 1);
}

#[test]
fn a_call_waits_for_a_window_that_opens_before_its_deadline() {
    let limits = json!([{"scope": "module", "calls": 1, "per": "300ms"}]);
    let project = Project::new().declaring("shop", json!({"limits": limits}));
    let host = project.up();
    let start = Instant::now();

    for _ in 0..3 {
        host.inspect("shop");
    }

    assert!(start.elapsed() >= Duration::from_millis(599), "{:?}", start.elapsed());
}

#[test]
fn a_spent_window_is_told_at_once_also_beside_a_cap_on_calls_at_once() {
    let limits = json!([{"scope": "module", "calls": 1, "per": "5m", "concurrent": 4}]);
    let project = Project::new().declaring("shop", json!({"limits": limits}));
    let host = project.up();
    host.inspect("shop");

    assert!(host.rate_limited("shop?timeout=10s") > 200.0);
}

#[test]
fn a_restart_of_the_module_does_not_reopen_its_window() {
    let limits = json!([{"scope": "module", "calls": 1, "per": "1h"}]);
    let project = Project::new().declaring("shop", json!({"limits": limits}));
    let host = project.up();
    host.inspect("shop");

    project.lf("restart shop").exits(0);

    host.rate_limited("shop");
}

#[test]
fn waiters_are_served_in_order() {
    let project = one_at_a_time(Project::new());
    let host = project.up();
    let _first = host.hold(&project, "shop", "go");
    let names = ["a", "b", "c", "d", "e", "f"];
    let waiters = names.map(|name| {
        let call = host.perform("shop", &[&format!("note={name}")]);
        // Once a later call has timed out in the queue, this call must be queued too.
        host.assert_call_waits("shop");
        call
    });

    project.rogues.open("go");

    for call in waiters {
        call.response().result();
    }
    assert_eq!(project.rogues.details("shop", "note"), names);
}

#[test]
fn a_waiter_is_woken_by_the_release_and_does_not_poll() {
    let spy = Spy::limiter();
    let project = one_at_a_time(spy.project(&[]));
    let host = project.up();
    let _first = host.hold(&project, "shop", "go");
    let waiter = host.perform("shop", &[]);

    host.perform("shop?timeout=1500ms", &[]).response().error("timeout");
    let asked = Spy::requests(&project, "limiter.acquire").len();
    project.rogues.open("go");

    waiter.response().result();
    assert!(asked <= 3, "three calls asked the limiter {asked} times");
}

#[test]
fn a_full_queue_turns_further_calls_away_and_serves_the_rest() {
    const QUEUE: usize = 1024;
    const SURPLUS: usize = 5;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let project = one_at_a_time(Project::new()).rogue("bank", &[]);
    let host = project.up();
    let _first = host.hold(&project, "shop", "go");
    let (sender, responses) = mpsc::channel();
    for _ in 0..QUEUE + SURPLUS {
        let (call, sender) = (host.perform("shop", &[]), sender.clone());
        thread::spawn(move || sender.send(call.response()));
    }
    let next = || responses.recv_timeout(WAIT_TIMEOUT).unwrap();

    for _ in 0..SURPLUS {
        let error = next().error("overloaded");
        assert_eq!([&error["dispatched"], &error["retryable"]], [false, true]);
    }
    host.inspect("bank");
    project.rogues.open("go");

    for _ in 0..QUEUE {
        next().result();
    }
}

#[test]
fn a_waiting_call_whose_caller_hangs_up_or_times_out_is_never_sent() {
    let project = one_at_a_time(Project::new());
    let host = project.up();
    let _first = host.hold(&project, "shop", "go");
    let abandoned = host.perform("shop", &[]);
    host.assert_call_waits("shop");

    drop(abandoned);
    host.assert_call_waits("shop");
    project.rogues.open("go");

    host.inspect("shop");
    assert_eq!(project.rogues.calls("shop", "echo"), 1);
}

#[test]
fn a_sent_call_keeps_its_permit_after_its_caller_hangs_up() {
    let project = one_at_a_time(Project::new());
    let host = project.up();

    drop(host.hold(&project, "shop", "go"));

    host.assert_call_waits("shop");
    host.assert_call_waits("shop");
    project.rogues.open("go");
    host.inspect("shop");
}

#[test]
fn a_sent_call_keeps_its_permit_after_its_callers_deadline() {
    let project = one_at_a_time(Project::new());
    let host = project.up();

    let error = host.hold(&project, "shop?timeout=1s", "go").response().error("timeout");

    assert_eq!(error["dispatched"], true);
    host.assert_call_waits("shop");
    project.rogues.open("go");
    host.inspect("shop");
}

/// `fatal` is the params of an `echo` that holds the only permit until `go`, and then kills the
/// module.
fn assert_the_waiter_reaches_the_next_instance(fatal: Value) {
    let project = one_at_a_time(Project::new());
    let host = project.up();
    let fatal = host.start_call("shop", "echo", fatal);
    project.rogues.wait_until_reached("go");
    let waiter = host.start_call("shop", "inspect", json!({}));
    host.assert_call_waits("shop");

    project.rogues.open("go");

    fatal.response().error("transport");
    assert_eq!(waiter.response().result()["pid"], host.pid_of("shop").as_raw());
}

#[test]
fn a_crash_frees_the_permit_for_a_call_that_waited() {
    assert_the_waiter_reaches_the_next_instance(json!({"steps": ["await=go", "exit=1"]}));
}

#[test]
fn a_call_that_waited_is_not_sent_to_a_process_that_is_still_dying() {
    // The module closes this call's connection, and exits only on its next request.
    let dying = json!({"steps": ["await=go", "on-call=exit=1"], "reply": {"short_by": 1}});
    assert_the_waiter_reaches_the_next_instance(dying);
}

#[test]
fn the_call_timeout_frees_the_permit_of_a_call_that_never_answers() {
    let spy = Spy::limiter();
    let project = one_at_a_time(spy.project(&[]).config("core: {limiter: spy}\ncallTimeout: 2s"));
    let host = project.up();

    host.perform("shop", &["hang"]).response().error("timeout");

    eventually("the permit comes back", || Spy::requests(&project, "limiter.release").len() == 1);
    host.inspect("shop");
}

#[test]
fn an_hours_throttle_is_told_at_once_to_callers_who_cannot_wait_that_long() {
    let refusal = json!({"code": "rate_limited", "message": "429", "retryable": true});
    let project = one_at_a_time(Project::new()).rogue("bank", &[]).rogue("mill", &[]);
    let host = project.up();

    answer_with(&host, "shop", json!({"ok": false, "error": refusal, "retryAfter": 3600}));
    // A success counts too, also from a module that declares no limits.
    let answer = answer_with(&host, "bank", json!({"ok": true, "result": 7, "retryAfter": 3600}));

    assert_eq!(answer["result"], 7);
    for module in ["shop", "bank"] {
        let wait = host.rate_limited(module);
        assert!((3500.0..=3601.0).contains(&wait), "{module}: {wait}");
        assert_mentions(project.lf(&format!("call {module} echo")).exits(1).stderr, &[module]);
        assert_eq!(project.rogues.calls(module, "echo"), 1);
    }
    host.inspect("mill");
}

#[test]
fn calls_that_already_wait_learn_of_an_hours_throttle() {
    let project = one_at_a_time(Project::new());
    let host = project.up();
    let reply = json!({"body": r#"{"ok": true, "retryAfter": 3600}"#});
    let _first = host.start_call("shop", "echo", json!({"steps": ["await=go"], "reply": reply}));
    project.rogues.wait_until_reached("go");
    let waiters = [(); 3].map(|()| host.perform("shop", &[]));
    host.assert_call_waits("shop");

    project.rogues.open("go");

    for call in waiters {
        call.response().error("rate_limited");
    }
}

#[test]
fn a_short_throttle_is_waited_out() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let start = Instant::now();

    answer_with(&host, "shop", json!({"ok": true, "retryAfter": 0.5}));
    host.inspect("shop");

    assert!(start.elapsed() >= Duration::from_millis(499), "{:?}", start.elapsed());
}

#[test]
fn a_retry_after_out_of_all_range_harms_nobody_else() {
    let project = Project::new().rogue("shop", &[]).rogue("bank", &[]);
    let host = project.up();

    answer_with(&host, "bank", json!({"ok": true, "retryAfter": -5}));
    answer_with(&host, "shop", json!({"ok": true, "retryAfter": 1e300}));

    host.perform("shop", &[]).response().expect(200);
    host.inspect("bank");
}

#[test]
fn a_module_without_limits_never_asks_the_limiter_until_it_is_throttled() {
    let spy = Spy::limiter();
    let project = spy.project(&[]).rogue("shop", &[]);
    let host = project.up();

    for _ in 0..5 {
        host.inspect("shop");
    }

    assert_eq!(project.rogues.details("spy", "call"), ["manifest", "limiter.open"]);
    answer_with(&host, "shop", json!({"ok": true, "retryAfter": 3600}));
    eventually("the limiter is told", || Spy::requests(&project, "limiter.throttle").len() == 1);
}
