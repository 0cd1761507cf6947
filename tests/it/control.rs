//! Commands that find and control a running host.

use std::net::TcpListener;

use nix::sys::signal::Signal;
use nix::unistd::{Pid, getsid};
use serde_json::json;

use crate::harness::{
    Process, Project, assert_mentions, assert_omits, eventually, in_parallel, procfs,
};

fn shop() -> Project {
    Project::new().rogue("shop", &["say=open for business"])
}

#[test]
fn up_detaches_once_ready_and_down_returns_once_all_is_gone() {
    let project = shop();

    // `cat` ends only when the detached host has closed the pipe.
    let up = Process::spawn(&mut project.shell(r#"{ "$LF" up -d; echo "status $?"; } 2>&1 | cat"#));
    assert_mentions(up.wait().stdout, &["listening unix:", "status 0"]);

    let status = project.lf("status --json").exits(0).json();
    assert_eq!(status["modules"][0]["state"], "ready");
    let host = Pid::from_raw(status["pid"].as_i64().unwrap().try_into().unwrap());
    assert_ne!(getsid(Some(host)), getsid(None), "it would die with the terminal");
    assert_mentions(project.lf("logs").exits(0).stdout, &["open for business"]);

    project.lf("down").exits(0);
    assert_eq!(project.rogues.alive("shop"), []);
    project.lf("status").exits(1);
    project.lf("up -d").exits(0);
}

#[test]
fn a_detached_start_fails_if_a_module_does_and_runs_the_rest() {
    let project = shop().rogue("broken", &["warn=no database", "exit=1"]);

    assert_mentions(project.lf("up -d").exits(1).stderr, &["broken", "no database"]);

    project.lf("call shop echo").exits(0);
}

#[test]
fn a_taken_port_is_an_error_and_starts_nothing() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let project = shop();
    project.write("lf.yaml", &format!("listen: {address}"));

    for up in ["up", "up -d"] {
        assert_mentions(project.lf(up).exits(1).stderr, &[&address, "in use"]);
    }
    assert_eq!(project.rogues.started("shop"), []);
}

#[test]
fn a_second_host_refuses_and_harms_nothing() {
    let project = shop();
    let host = project.up();
    let (record, pid) = (project.host_file(), host.pid_of("shop"));

    for up in ["up", "up -d"] {
        let refusal = project.lf(up).exits(1).stderr;
        assert_mentions(refusal, &["already", &host.process.pid().to_string()]);
    }

    assert_eq!(project.host_file(), record);
    assert_eq!(project.rogues.started("shop"), [pid]);
    assert_eq!(project.lf("call shop inspect").exits(0).json()["pid"], pid.as_raw());
}

#[test]
fn a_dead_hosts_socket_and_reused_pid_mislead_no_command() {
    let project = shop();
    let host = project.up();
    let mut record = project.host_file().unwrap();
    host.process.signal(Signal::SIGKILL);
    host.process.wait();
    eventually("its module is gone", || project.rogues.alive("shop").is_empty());
    let stranger = project.standalone_rogue("stranger", &[], &[]);
    stranger.line_after("listening ");
    record["pid"] = json!(stranger.pid().as_raw());
    project.write(".lf/host.json", &record.to_string());
    let socket = std::path::Path::new(record["socket"].as_str().unwrap());
    if !socket.exists() {
        std::fs::create_dir_all(socket.parent().unwrap()).unwrap();
        std::os::unix::net::UnixListener::bind(socket).unwrap();
    }

    project.lf("status").exits(1);
    project.lf("down");
    project.up().inspect("shop");

    assert!(procfs::is_alive(stranger.pid()));
    assert_eq!(project.rogues.signals("stranger"), []);
}

#[test]
fn status_reports_the_host_and_each_module() {
    let project = shop().rogue("broken", &["warn=no database", "exit=1"]).rogue("unused", &[]);
    let host = project.up();
    project.lf("stop unused").exits(0);

    let status = project.lf("status --json").exits(0).json();

    assert_eq!(status["pid"], host.process.pid().as_raw());
    assert_eq!(status["url"], format!("http://127.0.0.1:{}", host.tcp.endpoint.port()));
    assert_eq!(status["socket"], host.process.line_after("listening unix:"));
    let [broken, shop, unused] = [0, 1, 2].map(|index| &status["modules"][index]);
    assert_eq!([&shop["name"], &shop["kind"], &shop["state"]], ["shop", "adapter", "ready"]);
    assert_eq!(shop["pids"], json!([project.rogues.alive("shop")[0].as_raw()]));
    assert_eq!((&shop["restarts"], shop.get("error")), (&json!(0), None));
    assert_eq!([&unused["state"], &unused["pids"]], [&json!("stopped"), &json!([])]);
    assert_mentions(&broken["error"], &["no database"]);
    assert_mentions(
        project.lf("status").stdout,
        &["shop", "ready", "unused", "stopped", "no database"],
    );
}

#[test]
fn commands_that_need_a_host_say_how_to_get_one() {
    let project = shop();
    for command in ["status", "status --json", "start shop", "stop shop", "restart shop"] {
        let output = project.lf(command).exits(1);
        assert_mentions(output.stderr, &["lf up"]);
        assert_eq!(output.stdout, "");
    }
    assert_eq!(project.rogues.started("shop"), []);
}

#[test]
fn commands_find_the_host_from_below_from_afar_and_with_a_broken_config() {
    let project = shop();
    let host = project.up();
    let config = project.path("lf.yaml");
    let elsewhere = Project::in_folder("elsewhere");
    let pid = |command: &mut _| Process::spawn(command).wait().exits(0).json()["pid"].take();

    let mut below = project.command("status --json");
    let found = [
        pid(below.current_dir(project.path("externals/shop"))),
        pid(elsewhere.command("status --json --config").arg(&config)),
        pid(elsewhere.command("status --json").env("LF_CONFIG", &config)),
    ];

    assert_eq!(found, [host.process.pid().as_raw(); 3]);
    project.write("externals/shop/lf-external.yaml", "name: [");
    project.lf("down").exits(0);
}

#[test]
fn stop_and_start_return_when_done_and_may_be_repeated() {
    let project = shop();
    let host = project.up();

    for _ in 0..2 {
        project.lf("stop shop").exits(0);
        assert_eq!(host.module("shop")["state"], "stopped");
        assert_eq!(project.rogues.alive("shop"), []);
    }
    let error = host.perform("shop", &[]).response().error("module_unavailable");
    assert_eq!(error["dispatched"], false);
    assert_mentions(&error["message"], &["lf start shop"]);

    for _ in 0..2 {
        project.lf("start shop").exits(0);
        assert_eq!(host.module("shop")["state"], "ready");
        assert_eq!(project.rogues.started("shop").len(), 2);
    }
}

#[test]
fn a_start_that_fails_says_why() {
    let project = Project::new().rogue("shop", &["warn=no database", "exit=1"]);
    let _host = project.up();
    assert_mentions(project.lf("start shop").exits(1).stderr, &["no database"]);
}

#[test]
fn a_misspelt_module_is_refused_with_a_suggestion() {
    let project = shop();
    let _host = project.up();
    for command in ["start shpo", "stop shpo", "restart shpo", "logs shpo", "call shpo echo"] {
        assert_mentions(project.lf(command).exits(1).stderr, &["shpo", "shop"]);
    }
}

#[test]
fn logs_are_chosen_by_module_and_number() {
    let project = shop().rogue("other", &[]);
    let host = project.up();
    host.perform("other", &["say=first", "say=second", "say=third"]).response().result();
    host.process.logged("third");

    assert_mentions(project.lf("logs").exits(0).stdout, &["open for business", "first"]);
    assert_omits(project.lf("logs shop").exits(0).stdout, &["first"]);
    let tail = project.lf("logs other -n 2").exits(0).stdout;
    assert_mentions(&tail, &["second", "third"]);
    assert_eq!(tail.lines().count(), 2);
}

#[test]
fn following_logs_shows_each_line_once_and_ends_with_the_host() {
    let project = shop();
    let host = project.up();
    let follower = project.spawn("logs -f shop");
    eventually("the past is shown", || follower.stdout().contains("open for business"));

    in_parallel(20, |n| host.perform("shop", &[&format!("say=order {n}.")]).response().result());
    eventually("the new lines are shown", || follower.stdout().matches("order ").count() >= 20);
    project.lf("down").exits(0);

    let shown = follower.wait().exits(0).stdout;
    assert!((0..20).all(|n| shown.matches(&format!("order {n}.")).count() == 1), "{shown}");
}
