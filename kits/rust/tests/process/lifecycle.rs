use std::fs;
use std::net::{TcpListener, TcpStream};

use nix::sys::signal::Signal::{SIGINT, SIGKILL, SIGTERM, SIGUSR1};
use serde_json::json;

use crate::harness::{Connection, Process, Served, example};

#[test]
fn without_a_socket_it_picks_a_port_and_without_a_token_asks_for_none() {
    let process = Process::spawn(example("fixture").env_remove("MODULE_TOKEN"));
    let port: u16 = process.line().strip_prefix("listening ").unwrap().parse().unwrap();
    let mut connection = Connection::new(TcpStream::connect(("127.0.0.1", port)).unwrap());
    let body = r#"{"protocolVersion":"2","method":"echo","params":{}}"#;
    connection.write(&format!("POST / HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len()));
    assert_eq!(connection.answer()["ok"], true);
}

#[test]
fn a_bad_environment_is_refused_by_name() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (name, value) in [("PORT", "eighty"), ("PORT", &port), ("MODULE_TOKEN", "")] {
        let said = Process::refusal(example("fixture").env(name, value));
        assert!(said.contains(name) && said.contains(value), "{said}");
    }
}

#[test]
fn a_dead_socket_is_replaced() {
    let mut served = Served::start("fixture");
    served.process.signal(SIGKILL);
    served.process.exit();
    assert!(served.socket.exists());
    let _next = Process::on_socket("fixture", &served.socket);
    assert_eq!(served.connect().call("echo", json!({}))["ok"], true);
}

#[test]
fn a_live_socket_and_a_regular_file_are_left_alone() {
    let served = Served::start("fixture");
    let said = Process::refusal(example("fixture").env("MODULE_SOCKET", &served.socket));
    assert!(said.contains("another process listens there"), "{said}");
    assert_eq!(served.connect().call("echo", json!({}))["ok"], true);

    let file = served.socket.with_file_name("notes");
    fs::write(&file, "keep me").unwrap();
    let said = Process::refusal(example("fixture").env("MODULE_SOCKET", &file));
    assert!(said.contains("not a socket"), "{said}");
    assert_eq!(fs::read_to_string(file).unwrap(), "keep me");
}

#[test]
fn leaving_does_not_remove_a_successors_socket() {
    let mut served = Served::start("fixture");
    fs::remove_file(&served.socket).unwrap();
    let _successor = Process::on_socket("fixture", &served.socket);
    served.process.signal(SIGTERM);
    assert!(served.process.exit().success());
    assert_eq!(served.connect().call("echo", json!({}))["ok"], true);
}

#[test]
fn a_stop_signal_waits_for_calls_but_not_for_idle_connections() {
    for signal in [SIGTERM, SIGINT] {
        let mut served = Served::start("fixture");
        let (_silent, mut idle, mut busy) = (served.connect(), served.connect(), served.connect());
        idle.call("echo", json!({}));
        busy.send("hold", json!({}));
        assert_eq!(served.process.line(), "holding");

        served.process.signal(signal);
        idle.wait_until_closed();
        assert!(!served.socket.exists());

        served.process.signal(SIGUSR1);
        assert_eq!(busy.answer()["result"], "done");
        assert_eq!(served.process.line(), "released");
        assert!(served.process.exit().success());
    }
}

#[test]
fn a_second_stop_signal_does_not_wait() {
    let mut served = Served::start("fixture");
    let (mut idle, mut busy) = (served.connect(), served.connect());
    busy.send("hold", json!({}));
    assert_eq!(served.process.line(), "holding");
    served.process.signal(SIGTERM);
    idle.wait_until_closed();
    served.process.signal(SIGTERM);
    assert!(served.process.exit().success());
}

#[test]
fn a_handler_finishes_after_its_caller_hangs_up_even_in_a_drain() {
    let mut served = Served::start("fixture");
    let (mut other, mut caller) = (served.connect(), served.connect());
    caller.send("hold", json!({}));
    assert_eq!(served.process.line(), "holding");
    drop(caller);
    other.call("echo", json!({}));

    served.process.signal(SIGTERM);
    other.wait_until_closed();
    served.process.signal(SIGUSR1);
    assert_eq!(served.process.line(), "released");
    assert!(served.process.exit().success());
}

#[test]
fn it_exits_with_its_parent_even_while_a_handler_blocks() {
    let mut served = Served::start("fixture");
    served.connect().send("block", json!({}));
    assert_eq!(served.process.line(), "blocking");
    drop(served.process.child.stdin.take());
    assert!(served.process.exit().success());
    assert!(!served.socket.exists());
}
