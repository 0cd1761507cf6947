//! The order in which processes, modules, the slots and the API start and stop.

use serde_json::json;

use crate::harness::{LF, Project, assert_mentions};

/// `db`, then the module `shop`, then `app`, and `other` beside them.
fn stack() -> Project {
    let project =
        Project::new().rogue_with("shop", &["on-term=note=down"], "after: [db]").rogue("till", &[]);
    let process = |name, after| {
        let keys = json!({ "after": after, "ready": { "log": "listening" } });
        project.rogue_process(name, &["on-term=pause=100", "on-term=note=down"], keys)
    };
    project.run_processes(json!({
        "app": process("app", json!(["shop"])),
        "db": process("db", json!([])),
        "other": process("other", json!([])),
    }));
    project
}

#[test]
fn starts_follow_after_and_stops_reverse_it() {
    let project = stack();
    let host = project.up();
    project.lf("down").exits(0);
    host.process.wait().exits(0);
    project.rogues.assert_order(&[
        "db announce",
        "shop start",
        "app start",
        "app note down",
        "shop signal",
        "shop note down",
        "db signal",
    ]);
}

#[test]
fn a_command_without_a_host_starts_only_the_processes_that_its_module_needs() {
    let project = stack();
    let starts = || ["db", "app", "other"].map(|name| project.rogues.started(name).len());
    project.lf("call till manifest").exits(0);
    project.lf("conformance till");
    assert_eq!(starts(), [0, 0, 0]);
    project.lf("call shop manifest").exits(0);
    assert_eq!(starts(), [1, 0, 0]);
    project.lf("conformance shop");
    assert_eq!(starts(), [2, 0, 0]);
    assert_eq!(project.rogues.details("db", "note").len(), 2);

    let _host = project.up();
    project.lf("conformance shop");
    assert_eq!(starts(), [3, 1, 1]);
}

#[test]
fn the_api_serves_an_application_from_its_start_to_its_end() {
    let project = Project::new().rogue("shop", &["await=go"]).env("LF", LF);
    let script = r#"call() { "$LF" call shop manifest > "$1"; }
        call first; trap 'call last; exit' TERM; echo up; while :; do sleep 0.05; done"#;
    let app = json!({ "command": script, "api": true, "ready": { "log": "up" } });
    let host = project.run_processes(json!({ "app": app })).launch();
    project.rogues.wait_until_reached("go");
    project.process_start_barrier();
    assert_eq!(host.plain("app")["pids"], json!([]));
    project.rogues.open("go");
    let host = host.started();
    project.lf("down").exits(0);
    host.process.wait().exits(0);
    for file in ["first", "last"] {
        assert_mentions(project.read(file), &["shop"]);
    }
}

#[test]
fn the_store_opens_after_core_after_which_stops_last() {
    let project = Project::new().rogue("shop", &["on-term=note=down"]);
    let db = project.rogue_process(
        "db",
        &[],
        json!({ "ready": { "log": "listening" }, "after": "init" }),
    );
    let config = |init| {
        let processes = json!({ "init": { "command": init, "ready": "exit" }, "db": db });
        project
            .write("lf.yaml", &format!("listen: 0\ncore: {{after: db}}\nprocesses: {processes}"));
    };
    config("exit 3");
    assert_mentions(
        &project.lf("up").exits(1).stderr,
        &["core.after", "`init` exited with code 3"],
    );
    config("test ! -e .lf/state.db");
    let host = project.up();
    project.lf("down").exits(0);
    host.process.wait().exits(0);
    project.rogues.assert_order(&[
        "db announce",
        "shop start",
        "shop note down",
        "db signal SIGTERM",
    ]);

    config("true");
    project.lf("store export backup").exits(0);
    assert_eq!(project.rogues.started("db").len(), 2);
    assert_eq!(project.rogues.alive("db"), []);
}
