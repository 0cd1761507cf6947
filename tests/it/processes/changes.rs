//! `lf reload` and `lf up --watch`.

use serde_json::json;

use crate::harness::{Host, Project, assert_mentions, eventually, free_port};

#[test]
fn a_reload_touches_only_the_processes_that_have_changed() {
    let (project, port) = (Project::new(), free_port());
    let logs = json!({ "log": "listening" });
    let kept = project.rogue_process("kept", &[], json!({ "ready": logs }));
    let web =
        |name| project.rogue_process(name, &["web=sick"], json!({ "ready": { "port": port } }));
    let edited = |value| {
        project.rogue_process("edited", &[], json!({ "ready": logs, "env": { "A": value } }))
    };
    let host =
        project.run_processes(json!({ "kept": kept, "edited": edited(1), "old": web("old") })).up();

    project.rewrite("shop", &[], "after: [new]");
    let app = json!({ "command": "true", "ready": "exit", "api": true, "after": "shop" });
    project
        .run_processes(json!({ "new": web("new"), "edited": edited(2), "kept": kept, "app": app }));
    let reloaded = project.lf("reload --json").exits(0).json();
    assert_eq!(reloaded["added"], json!(["shop", "new", "app"]));
    assert_eq!([&reloaded["changed"], &reloaded["removed"]], [&json!(["edited"]), &json!(["old"])]);
    assert_eq!(["kept", "edited"].map(|name| project.rogues.started(name).len()), [1, 2]);
    project.rogues.assert_order(&["old signal", "new web", "shop start"]);
    assert_eq!(host.plain("app")["state"], "completed");
    host.request("GET", "/v1/processes/old", "").expect(404);
}

#[test]
fn a_change_that_cannot_start_brings_back_the_old_command() {
    let project = Project::new();
    let ready = json!({ "log": "listening" });
    let app =
        |steps| json!({ "app": project.rogue_process("app", steps, json!({ "ready": ready })) });
    let host = project.run_processes(app(&[])).up();
    let failed = project.run_processes(app(&["exit=4"])).lf("reload").exits(1);
    assert_mentions(&failed.stderr, &["process `app` exited with code 4"]);
    host.wait_for_process("app", "ready");
}

#[test]
fn watch_restarts_for_a_named_script_or_a_listed_file_and_no_other() {
    let project = Project::new();
    let script = "echo x >> starts; exec sleep 1000\n";
    project.write("app.sh", script);
    project.run_processes(json!({
        "app": "sh app.sh",
        "db": "sleep 1000",
        "migrate": { "command": "echo x >> runs", "ready": "exit", "watch": "sql/*.sql" },
    }));
    let host = Host::adopt(&project, project.spawn("up --watch")).started();
    project.write("sql/1.sql", "");
    eventually("the one-off has run again", || project.read("runs") == "x\nx\n");
    project.write("app.sh", &format!("{script}\n"));
    eventually("the script has started again", || project.read("starts") == "x\nx\n");
    assert_eq!(host.plain("db")["restarts"], 0);
    assert_eq!(project.read("runs"), "x\nx\n");
}
