//! `lf mcp`, which outlives the hosts that it talks to.

use std::io::{Write, pipe};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{content, request, shop};
use crate::harness::{Process, Project, assert_mentions, eventually, wait_for};

struct Session {
    stdin: std::io::PipeWriter,
    process: Process,
    answers: usize,
}

impl Session {
    fn start(project: &Project, args: &str) -> Self {
        let (reader, stdin) = pipe().unwrap();
        let process = Process::spawn_with(&mut project.command(args), |lf| lf.stdin(reader));
        Self { stdin, process, answers: 0 }
    }

    fn send(&mut self, line: impl ToString) -> &mut Self {
        writeln!(self.stdin, "{}", line.to_string()).unwrap();
        self
    }

    fn answer(&mut self) -> Value {
        self.answers += 1;
        wait_for("an answer", || {
            let stdout = self.process.stdout();
            let line = stdout.split_inclusive('\n').nth(self.answers - 1)?.strip_suffix('\n')?;
            Some(serde_json::from_str(line).unwrap())
        })
    }
}

fn refund() -> Value {
    request("tools/call", json!({"name": "shop__refund"}))
}

#[test]
fn it_needs_a_host_is_read_only_and_survives_bad_lines() {
    let project = shop(json!({}), "");
    assert_mentions(project.lf("mcp").exits(1).stderr, &["lf up"]);
    let _host = project.up();
    let mut session = Session::start(&project, "mcp");
    assert_mentions(session.send(refund()).answer(), &["no tool `shop__refund`", "--write"]);
    assert_eq!(session.send("\r\nnot json").answer()["error"]["code"], -32700);
    assert_eq!(session.send("[]").answer()["error"]["code"], -32600);
    let odd = session.send(json!({"id": "odd", "method": 7})).answer();
    assert!(odd["id"] == "odd" && odd["error"].is_object(), "{odd}");
    let ping = format!("\u{feff}{}\r", request("ping", json!({})));
    assert_eq!(session.send(ping).answer()["result"], json!({}));

    // A request that comes just before the end of stdin is still answered.
    let piped = project.spawn("mcp --write").feed(&refund().to_string()).wait().exits(0);
    assert_eq!(content(&piped.json(), false)["text"], "done");
}

#[test]
fn a_host_that_dies_leaves_a_write_unknown_and_the_next_host_is_found() {
    let project = shop(json!({}), "");
    let host = project.up();
    let mut session = Session::start(&project, "mcp --write");
    project.rogues.open("slow");
    session.send(refund());
    project.rogues.wait_until_reached("go");
    host.process.signal(Signal::SIGKILL);
    host.process.wait();
    assert_eq!(content(&session.answer(), true)["outcome"], "unknown");
    let unsent = content(&session.send(refund()).answer(), true);
    assert_eq!([&unsent["outcome"], &unsent["error"]], ["unchanged", "host_unavailable"]);

    eventually("the module has ended", || project.rogues.alive("shop").is_empty());
    project.rogues.close("slow");
    let _host = project.up();
    assert_eq!(content(&session.send(refund()).answer(), false)["text"], "done");
    assert_eq!(project.rogues.calls("shop", "invokePlugin"), 2);
}

#[test]
fn a_slow_call_holds_up_no_other_and_gets_no_answer_once_cancelled() {
    let project = shop(json!({}), "");
    let _host = project.up();
    let mut session = Session::start(&project, "mcp --write");
    project.rogues.open("slow");
    session.send(refund());
    project.rogues.wait_until_reached("go");
    assert_eq!(
        session.send(json!({"jsonrpc": "2.0", "id": 2, "method": "ping"})).answer()["id"],
        2
    );
    let method = "notifications/cancelled";
    session.send(json!({"jsonrpc": "2.0", "method": method, "params": {"requestId": 1}}));
    let Session { stdin, process, .. } = session;
    drop(stdin);
    assert_eq!(process.wait().exits(0).stdout.lines().count(), 1);
}

#[test]
fn a_scoped_token_in_the_environment_holds() {
    let project = shop(json!({}), "");
    let _host = project.up();
    let token = project.lf("token create reader --module shop --read-only").exits(0).stdout;
    let mut lf = project.command("mcp --write");
    let lf = Process::spawn(lf.env("LF_API_TOKEN", token.trim()));
    assert_eq!(lf.feed(&refund().to_string()).wait().exits(0).json()["error"]["code"], -32602);
}
