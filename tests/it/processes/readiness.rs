//! When a process counts as ready.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::{Project, assert_mentions, eventually, free_port};

#[test]
fn what_comes_after_waits_for_each_kind_of_check() {
    let url = format!("http://localhost:{}/health", free_port());
    for (ready, steps) in [
        (json!({ "port": free_port() }), &["await=go", "note=ready", "web=sick"][..]),
        (
            json!({ "http": url }),
            &["open=sick", "web=sick", "await=go", "note=ready", "sh=rm ../../rogues/sick"],
        ),
        (
            json!({ "log": "is up (1)" }),
            &["await=go", "note=ready", "warn=it \x1b[1mis\x1b[0m up (1)."],
        ),
        (json!({ "command": "test -f up" }), &["await=go", "note=ready", "sh=touch up"]),
        (json!("exit"), &["await=go", "note=ready", "exit=0"]),
    ] {
        let project = Project::new();
        project.run_processes(json!({
            "first": project.rogue_process("first", steps, json!({ "ready": ready })),
            "second": project.rogue_process("second", &[], json!({ "after": "first", "ready": { "log": "listening" } })),
        }));
        let host = project.launch();
        project.rogues.wait_until_reached("go");
        project.process_start_barrier();
        assert_eq!(host.plain("first")["state"], "starting", "{ready}");
        project.rogues.open("go");
        host.wait_for_process("second", "ready");
        project.rogues.assert_order(&["first note ready", "second start"]);
    }
}

#[test]
fn a_port_that_another_program_holds_is_not_ready() {
    let (project, port) = (Project::new(), free_port());
    let stranger = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let app = project.rogue_process("app", &["web=sick"], json!({ "ready": { "port": port } }));
    let failed = project.run_processes(json!({ "app": app })).lf("up -d").exits(1);
    assert_mentions(&failed.stderr, &[&format!("app cannot have port {port}: another program")]);
    assert_eq!(project.rogues.started("app"), []);
    drop(stranger);
    eventually("the port is free", || project.lf("start app").status.success());
}

#[test]
fn a_restart_never_has_two_copies() {
    let (project, port) = (Project::new(), free_port());
    let steps = ["singleton", "on-term=pause=200", "web=sick"];
    let app = project.rogue_process("app", &steps, json!({ "ready": { "port": port } }));
    let host = project.run_processes(json!({ "app": app })).up();
    for _ in 0..2 {
        project.lf("restart app").exits(0);
    }
    assert_eq!(project.rogues.started("app").len(), 3);
    assert_eq!(host.plain("app").get("lastExit"), None);
}

#[test]
fn a_start_that_fails_says_why() {
    let (project, port) = (Project::new(), free_port());
    let slow = json!({ "ready": { "port": port }, "startTimeout": "300ms", "restart": "never" });
    let failed = project
        .run_processes(json!({
            "slow": project.rogue_process("slow", &[], slow),
            "typo": { "command": "nmp-lf start", "ready": { "log": "up" }, "restart": "never" },
        }))
        .lf("up -d")
        .exits(1);
    let late = format!("within 300ms (startTimeout): it does not listen on port {port}");
    assert_mentions(&failed.stderr, &[&late, "typo exited with code 127", "nmp-lf: "]);
}

#[test]
fn a_failed_one_off_holds_back_what_follows_until_it_is_run_again() {
    let project = Project::new();
    project.run_processes(json!({
        "migrate": { "command": "echo x >> runs; test -f fixed", "ready": "exit" },
        "app": project.rogue_process("app", &[], json!({ "after": ["migrate"] })),
    }));
    let failed = project.lf("up -d").exits(1).stderr;
    assert_mentions(&failed, &["migrate exited with code 1", "app is waiting for `migrate`"]);
    assert_eq!(project.rogues.started("app"), []);

    project.write("fixed", "");
    assert_eq!(project.lf("restart migrate").exits(0).stderr, "migrate is completed\n");
    project.lf("start app").exits(0);
    project.lf("restart app").exits(0);
    project.lf("reload").exits(0);
    assert_eq!(project.read("runs"), "x\nx\n");

    std::fs::remove_file(project.path("fixed")).unwrap();
    project.lf("restart migrate").exits(1);
    let status = project.lf("status --json").json();
    assert_eq!(
        [&status["processes"][0]["state"], &status["processes"][1]["state"]],
        ["ready", "failed"]
    );
    assert_eq!(project.read("runs"), "x\nx\nx\n");
}

#[test]
fn a_long_one_off_uses_up_no_one_s_start_timeout() {
    let project = Project::new();
    let quick = |after| json!({ "command": "sleep 1000", "after": after, "startTimeout": "10ms" });
    project.run_processes(json!({
        "migrate": { "command": "sleep 0.3", "ready": "exit" },
        "app": quick("migrate"),
        "worker": quick("app"),
    }));
    let host = project.up();
    assert!(!host.process.logged("Running 2 processes").contains("is waiting"));
}

#[test]
fn health_replaces_a_process_that_fails_its_check() {
    let project = Project::new();
    let keys = json!({
        "ready": { "http": format!("http://127.0.0.1:{}", free_port()) },
        "health": { "every": "20ms", "failures": 2 },
    });
    let host = project
        .run_processes(json!({ "app": project.rogue_process("app", &["web=sick"], keys) }))
        .up();
    project.rogues.open("sick");
    host.process.logged("failed 2 health probes in a row: it answers 503");
    project.rogues.close("sick");
    assert_eq!(host.wait_for_process("app", "ready")["restarts"], 1);
}
