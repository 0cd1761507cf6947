//! More connections and calls than the host has file descriptors for.

use std::io::{Read, Write};
use std::time::Instant;

use serde_json::json;

use crate::harness::{
    Client, Door, Host, Pending, Process, Project, assert_omits, eventually, in_parallel,
};

const AT_CAP: &str = "the longest-idle connection is closed";

fn up_with_limit(project: &Project, open_files: usize) -> Host {
    let mut command = project.shell(&format!(r#"ulimit -n {open_files} && exec "$LF" up"#));
    Host::adopt(project, Process::spawn(&mut command)).started()
}

fn idle(client: &Client, count: usize) -> Vec<Pending> {
    (0..count).map(|_| Pending(client.endpoint.connect())).collect()
}

#[test]
fn the_longest_idle_connection_gives_way_on_every_listener() {
    let project = Project::new().rogue("shop", &[]);
    let host = up_with_limit(&project, 256);
    let door = Door::kv(&host, "shop");
    let busy = host.hold(&project, "shop", "finish");

    for client in [&host.tcp, &*host, &door.client] {
        let mut crowd = idle(client, 120);
        let newest = Pending(client.endpoint.connect());

        // The door's listener has no such route, but it answers.
        client.request("GET", "/healthz", "");

        host.process.logged(AT_CAP);
        assert_eq!(crowd[0].0.read(&mut [0]).unwrap(), 0);
        newest.write("GET /healthz HTTP/1.1\r\nhost: lf\r\n\r\n").response();
    }

    project.rogues.open("finish");
    busy.response().result();
    assert!(host.process.stderr().matches(AT_CAP).count() < 20);
}

#[test]
fn an_answer_that_is_still_being_written_does_not_give_way() {
    let project = Project::new().rogue("shop", &[]);
    let answer = r#"{"ok":true,"result":1}"#.to_owned() + &" ".repeat(8 << 20);
    project.rogues.script("shop", "echo", &answer);
    let host = up_with_limit(&project, 256);
    let unread = host.perform("shop", &[]);
    eventually("the call is answered", || host.module("shop")["calls"] == 1);

    let _crowd = idle(&host.tcp, 200);
    host.tcp.inspect("shop");

    assert_eq!(unread.response().body.len(), answer.len());
}

#[test]
fn calls_wait_for_the_descriptors_that_modules_leave() {
    let project = (0..51).fold(Project::new(), |project, n| project.rogue(&format!("m{n}"), &[]));
    let host = up_with_limit(&project, 256);

    in_parallel(120, |n| {
        let steps = ["pause=200", r#"kv={"op":"get","key":"k"}"#];
        host.tcp.perform(&format!("m{}", n % 51), &steps).response().result();
    });

    assert_omits(host.process.stderr(), &["Too many open files"]);
}

#[test]
fn the_hosts_own_calls_wait_for_descriptors_too() {
    let listens: String = (0..200).map(|n| format!("\n  l{n}: {{module: shop}}")).collect();
    let manifest = json!({"methods": ["poll"], "poll": {"intervalSeconds": 3600}});
    let steps = [&format!("manifest={manifest}"), "on-call=if=slow:pause=300"];
    let project = Project::new().config(&format!("listens:{listens}")).rogue("shop", &steps);
    project.rogues.script("shop", "poll", json!({"ok": true, "result": {"events": []}}));
    project.rogues.open("slow");
    let host = up_with_limit(&project, 100);

    eventually("every listen is polled", || project.rogues.asked("shop", "poll").len() >= 200);

    assert_omits(host.process.stderr(), &["Too many open files"]);
}

#[test]
fn a_request_on_an_idle_connection_is_never_read_and_left_unanswered() {
    let project = Project::new();
    let host = project.up();
    let mut connection = host.begin("GET", "/healthz", "content-length: 0");
    let mut answer = Vec::new();
    while !answer.ends_with(b"}") {
        let mut byte = [0];
        connection.0.read_exact(&mut byte).unwrap();
        answer.extend(byte);
    }

    // The request comes just after the keep-alive time. It is either answered or cannot be written.
    let answered = Instant::now();
    eventually("the connection has been idle", || answered.elapsed().as_millis() > 11_000);
    if connection.0.write_all(b"GET /healthz HTTP/1.1\r\nhost: lf\r\n\r\n").is_ok() {
        connection.response().expect(200);
    }
}
