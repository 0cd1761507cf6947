//! Modules whose servers have quirks, and clients of the host that are idle or slow.

use std::io::{ErrorKind, Read};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Endpoint, Project, eventually, in_parallel};

#[test]
fn connections_to_a_module_are_kept_alive() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    eventually("two calls in a row share a connection", || {
        host.inspect("shop")["connection"] == host.inspect("shop")["connection"]
    });
}

#[test]
fn calls_that_arrive_as_the_server_closes_idle_connections_run_once() {
    let servers: [(&str, &[&str]); 4] = [
        ("closes", &["close-idle=2000"]),
        ("drops", &["drop-stale=2000"]),
        ("closes_tcp", &["tcp", "close-idle=2000"]),
        ("drops_tcp", &["tcp", "drop-stale=2000"]),
    ];
    let project = servers.iter().fold(Project::new(), |all, (name, steps)| all.rogue(name, steps));
    let host = project.up();

    let call_all = || in_parallel(16, |n| host.perform(servers[n % 4].0, &[]).response().result());
    let timer = project.standalone_rogue("timer", &["close-idle=2000"], &[]);
    let timer_address = Endpoint::Tcp(timer.line_after("listening ").parse().unwrap());

    call_all();
    // When a newer connection is closed for being idle, the host's have reached the limit too.
    assert_closes(timer_address.connect());
    call_all();

    assert_eq!(servers.map(|(name, _)| project.rogues.calls(name, "echo")), [8; 4]);
}

#[test]
fn a_serial_server_with_a_tiny_backlog_answers_64_calls_at_once() {
    let project = Project::new().rogue("shop", &["http10", "backlog=5"]);
    let host = project.up();
    let blocker = host.perform("shop", &["await=go"]);
    project.rogues.wait_until_reached("go");

    let calls: Vec<_> = (0..64).map(|n| host.start_call("shop", "echo", json!({"n": n}))).collect();
    // This call queues behind the others, so by its timeout they have met a full backlog.
    host.call("shop?timeout=300ms", "inspect", json!({})).error("timeout");
    project.rogues.open("go");

    blocker.response().result();
    for (n, call) in calls.into_iter().enumerate() {
        assert_eq!(call.response().result(), json!({"n": n}));
    }
    assert_eq!(project.rogues.calls("shop", "echo"), 65);
}

#[test]
fn proxy_variables_are_ignored_for_sockets_and_loopback() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    proxy.set_nonblocking(true).unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let variables = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "all_proxy"];
    let project = variables.iter().fold(Project::new(), |project, name| project.env(name, &url));
    let remote = project.standalone_rogue("remote", &[], &[]);
    let project = project
        .module("remote", &format!("url: http://127.0.0.1:{}", remote.line_after("listening ")))
        .rogue("socket", &[])
        .rogue("port", &["tcp"]);
    let _host = project.up();

    for name in ["socket", "port", "remote"] {
        project.lf(&format!("call {name} echo")).exits(0);
    }

    assert_eq!(proxy.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

/// Reads until the server hangs up.
fn assert_closes(mut stream: impl Read) {
    if let Err(error) = stream.read_to_end(&mut Vec::new()) {
        assert_ne!(error.kind(), ErrorKind::WouldBlock, "the connection was left open");
    }
}

#[test]
fn silent_and_trickling_clients_time_out_while_others_are_served() {
    let project = Project::new().https().rogue("shop", &[]);
    let host = project.up();
    let without_handshake = Endpoint::Tcp(host.tcp.endpoint.port());
    let silent: Vec<_> =
        (0..32).flat_map(|_| [host.endpoint.connect(), without_handshake.connect()]).collect();
    let mut slow_head = host.endpoint.connect();
    slow_head.write_all(b"POST /v1/modules/shop HTTP/1.1\r\nx-slow: ").unwrap();
    let mut slow_body = host.begin("POST", "/v1/modules/shop", "content-length: 1000");

    eventually("the trickling clients are cut off", || {
        host.inspect("shop");
        host.tcp.inspect("shop");
        // The trickle is two bytes a second, so the body cannot be complete before the timeout.
        thread::sleep(Duration::from_millis(500));
        let open = [slow_head.write_all(b"x").is_ok(), slow_body.0.write_all(b" ").is_ok()];
        open == [false; 2]
    });

    slow_body.response().expect(408);
    silent.into_iter().for_each(assert_closes);
}
