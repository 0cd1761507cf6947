//! `processes:` in `lf.yaml`.

mod changes;
mod environment;
mod order;
mod readiness;

use std::fs;

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::harness::{Host, Project, assert_mentions, eventually, procfs, wait_for};

impl Project {
    /// Replaces `lf.yaml` with one that has these processes.
    fn run_processes(&self, processes: Value) -> &Self {
        self.write("lf.yaml", &format!("listen: 127.0.0.1:0\nprocesses: {processes}\n"));
        self
    }

    /// A process that runs a rogue through the shell, with these further keys.
    fn rogue_process(&self, name: &str, steps: &[&str], mut keys: Value) -> Value {
        fs::create_dir_all(self.path(name)).unwrap();
        keys["command"] = shell_words::join(self.rogues.rogue(steps)).into();
        keys["dir"] = name.into();
        keys
    }
}

impl Host {
    #[track_caller]
    fn plain(&self, name: &str) -> Value {
        self.request("GET", &format!("/v1/processes/{name}"), "").expect(200).json()
    }

    #[track_caller]
    fn wait_for_process(&self, name: &str, state: &str) -> Value {
        wait_for(&format!("`{name}` is {state}"), || {
            Some(self.plain(name)).filter(|process| process["state"] == state)
        })
    }
}

#[test]
fn a_project_of_processes_alone_has_status_logs_metrics_and_commands() {
    let project = Project::new();
    project.run_processes(json!({
        "web-1": "echo one && echo two >&2; exec sleep 1000",
        "seed": { "command": "echo x >> seeded", "ready": "exit", "start": "manual" },
    }));
    assert_mentions(&project.lf("check").exits(0).stderr, &["2 processes: no problems"]);
    let host = project.up();
    host.process.logged("Running 1 process at");
    let status = host.status();
    assert_eq!(status["modules"], json!([]));
    assert_eq!(
        status["processes"][0],
        json!({"name": "seed", "state": "stopped", "pids": [], "restarts": 0})
    );
    assert!(status["processes"][1]["memoryBytes"].as_u64() > Some(0));
    assert_mentions(&project.lf("status").exits(0).stdout, &["PROCESS", "web-1    ready"]);
    eventually("both lines are logged", || {
        let logs = project.lf("logs web-1").exits(0).stdout;
        logs.contains("one") && logs.contains("two")
    });

    assert_eq!(project.lf("start seed --json").exits(0).json()["state"], "completed");
    project.lf("start seed").exits(0);
    assert_eq!(project.read("seeded"), "x\n");
    assert_eq!(project.lf("restart web-1 --json").exits(0).json()["restarts"], 1);
    assert_eq!(project.lf("stop web-1").exits(0).stderr, "web-1 is stopped\n");
    let metrics = host.request("GET", "/metrics", "").expect(200).body;
    assert_mentions(
        &metrics,
        &[
            r#"lf_process_ready{process="seed"} 1"#,
            r#"lf_process_restarts_total{process="web-1"} 1"#,
        ],
    );
    assert_mentions(&project.lf("start web-2").stderr, &["did you mean `web-1`?"]);
    host.request("POST", "/v1/modules/web-1/start", "").expect(404);
    host.request("GET", "/readyz", "").expect(200);
}

#[test]
fn a_crashed_process_is_restarted_and_none_outlives_a_killed_host() {
    let project = Project::new();
    project.run_processes(
        json!({ "app": project.rogue_process("app", &["child=setsid"], json!({})) }),
    );
    let host = project.up();
    let first = wait_for("the child has started", || {
        Some(project.rogues.alive("app")).filter(|pids| pids.len() == 2)
    });
    kill(first[0], Signal::SIGKILL).unwrap();
    eventually("both have started again", || project.rogues.started("app").len() == 4);
    assert!(!procfs::is_alive(first[1]));
    drop(host);
    eventually("the guardian has ended them", || project.rogues.alive("app").is_empty());
}

#[test]
fn a_stop_runs_the_command_then_sends_the_signal_then_kills() {
    let project = Project::new();
    let keys = json!({
        "ready": { "log": "listening" },
        "stopCommand": shell_words::join(project.rogues.rogue(&["note=asked", "exit=0"])),
        "stopSignal": "USR1",
        "stopTimeout": "2s",
    });
    project.run_processes(json!({ "db": project.rogue_process("db", &[], keys) }));
    let host = project.up();
    project.lf("stop db").exits(0);
    project.rogues.assert_order(&["db note asked", "db signal SIGUSR1"]);
    assert!(project.rogues.signals("db").iter().all(|(_, signal)| signal != "SIGTERM"));
    assert_eq!(project.rogues.alive("db"), []);
    host.process.logged("still running 2s after SIGUSR1");
}

#[test]
fn check_finds_a_missing_program_or_folder_without_running_anything() {
    let project = Project::new().config(
        "processes:
  typo: nmp-lf run dev
  lost: {command: touch ran, dir: nowhere}
  builtin: cd .
  build: {command: touch ran, ready: exit}
  built: {command: ./out/server, after: build}",
    );
    let report = project.lf("check --json").exits(2).json();
    let problems = report["problems"].as_array().unwrap();
    assert_eq!(Vec::from_iter(problems.iter().map(|problem| &problem["line"])), [3, 4]);
    assert_mentions(&report["problems"], &["`nmp-lf` was not found", "has no folder"]);
    assert_mentions(&report["notices"], &["`./out/server` was not found"]);
    assert!(!project.path("ran").exists());
}
