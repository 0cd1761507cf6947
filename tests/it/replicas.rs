//! Several instances of one module.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use crate::harness::{Project, eventually};

#[test]
fn a_call_goes_to_the_least_busy_instance() {
    let project = Project::new().rogue_with("shop", &[], "replicas: 3");
    let host = project.up();
    let held = ["first", "second"].map(|gate| {
        let call = host.start_call("shop", "inspect", json!({"steps": [format!("await={gate}")]}));
        project.rogues.wait_until_reached(gate);
        (gate, call)
    });

    let mut pids: BTreeSet<_> = (0..10).map(|_| host.inspect("shop")["pid"].as_i64()).collect();

    assert_eq!(pids.len(), 1, "a busy copy was called");
    for (gate, call) in held {
        project.rogues.open(gate);
        assert!(pids.insert(call.response().result()["pid"].as_i64()));
    }
}

#[test]
fn one_instance_crashes_and_restarts_alone() {
    let project = Project::new().rogue_with("shop", &["if=slow:await=go"], "replicas: 3");
    let host = project.up();
    let before = host.pids_of("shop");
    project.rogues.open("slow");

    kill(before[0], Signal::SIGKILL).unwrap();
    project.rogues.wait_until_reached("go");

    assert_eq!(host.module("shop")["state"], "ready");
    host.inspect("shop");
    project.rogues.open("go");
    eventually("it is mended", || host.module("shop").get("error").is_none());
    let after = host.pids_of("shop");
    assert_eq!((after.len(), &after[..2]), (3, &before[1..]));
    assert_eq!(host.module("shop")["restarts"], 1);
}

#[test]
fn a_reload_changes_their_number_under_load() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();

    host.under_load(&project, "shop", 8, || {
        for replicas in [4, 2, 1] {
            project.rewrite("shop", &[], &format!("replicas: {replicas}"));
            project.lf("reload").exits(0);
            assert_eq!(project.rogues.alive("shop").len(), replicas);
        }
    });
}

#[test]
fn if_one_new_instance_fails_all_the_old_ones_serve_on() {
    let project = Project::new().rogue_with("shop", &["if=exclusive:singleton"], "replicas: 2");
    let host = project.up();
    let old = host.pids_of("shop");
    project.rogues.open("exclusive");

    project.lf("restart shop").exits(1);

    eventually("only the old copies are left", || host.pids_of("shop") == old);
    host.inspect("shop");
}
