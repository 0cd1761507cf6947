//! A server over Streamable HTTP, which refuses, fails or forgets its sessions on request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::call;
use crate::harness::{Project, assert_mentions, assert_omits, eventually};

#[derive(Default)]
struct State {
    /// The head of each request, in lower case.
    heads: Vec<String>,
    session: u32,
    /// How many calls have reached a tool.
    calls: usize,
}

/// A project whose module `m` is a mock of revision 2025-11-25. Its tool does as `arguments.do` says.
fn with_remote(query: &str, mcp: &str) -> (Project, Arc<Mutex<State>>) {
    let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
    let url = format!("http://{}/mcp{query}", listener.local_addr().unwrap());
    let shared = Arc::clone(&state);
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| _ = serve(stream, &shared))
    });
    (Project::new().module("m", &format!("mcp: {{url: '{url}', {mcp}}}\nhealth: false")), state)
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> Option<()> {
    let (mut reader, mut head) = (BufReader::new(&stream), String::new());
    while reader.read_line(&mut head).ok()? > 2 {}
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let message: Value = serde_json::from_slice(&body).unwrap_or_default();
    let state = &mut *state.lock();
    let has_session = head.contains(&format!("mcp-session-id: {}\r", state.session));
    state.heads.push(head);
    let result = |result: Value| json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
    let (status, body) = match message["method"].as_str() {
        None => ("405 No", json!("")),
        Some("server/discover") => ("400 No", json!("no session")),
        Some("initialize") => {
            let info = json!({"name": "mock", "version": "1"});
            (
                "200 OK",
                result(
                    json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info}),
                ),
            )
        }
        _ if !has_session => ("404 No", json!("")),
        Some("tools/list") => {
            ("200 OK", result(json!({"tools": [{"name": "act", "inputSchema": {}}]})))
        }
        Some("tools/call") => {
            state.calls += 1;
            match message["params"]["arguments"]["do"].as_str() {
                Some("hang up") => return None,
                Some("echo") => {
                    let head = json!({"type": "text", "text": state.heads.last()});
                    ("200 OK", result(json!({"content": [head]})))
                }
                Some(status) => (status, json!("as asked")),
                None => ("200 OK", result(json!({"content": [{"type": "text", "text": "done"}]}))),
            }
        }
        Some("ping") => ("200 OK", result(json!({}))),
        Some(_) => ("202 Accepted", json!("")),
    };
    let (session, json) = (state.session, "content-type: application/json");
    write!(stream, "HTTP/1.1 {status}\r\n{json}\r\nmcp-session-id: {session}\r\n\r\n{body}").ok()
}

#[test]
fn keys_go_in_headers_and_the_query_and_lfs_own_tokens_nowhere() {
    let (project, state) =
        with_remote("?key={install.key}", "headers: {X-Key: 'Key {install.token}'}");
    let project = project.secrets("m: {module: m, token: t0ken-value, key: 'a&b key-value'}");
    let host = project.up();
    assert_eq!(call(&host, "act", json!({})).result()["text"], "done");
    assert_omits(host.status(), &["t0ken-value", "key-value"]);
    project.lf("stop m").exits(0);

    let heads = state.lock().heads.clone();
    for head in &heads {
        assert_mentions(head, &[" /mcp?key=a%26b%20key-value ", "x-key: key t0ken-value\r"]);
        assert_omits(head, &["authorization", "listen-fire"]);
    }
    assert!(heads.last().unwrap().starts_with("delete "), "{heads:?}");
    assert_omits(host.process.stdout() + &host.process.stderr(), &["t0ken-value", "key-value"]);
}

#[test]
fn an_agent_sees_no_key_that_was_pasted_into_the_file() {
    let (project, _) =
        with_remote("?api_key=in-the-query", "headers: {Authorization: Bearer in-the-header}");
    let _host = project.up();
    let params = json!({"name": "m__act", "arguments": {"do": "echo"}});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let answer = project.spawn("mcp --write").feed(&request.to_string()).wait().exits(0).stdout;
    assert_mentions(answer, &["api_key=[secret] ", "authorization: bearer [secret]"]);
}

#[test]
fn each_failure_says_whether_the_tool_may_have_run_and_no_call_is_sent_twice() {
    let (project, state) = with_remote("", "");
    let host = project.up();
    let cases = [
        ("hang up", "transport", false),
        ("502 Bad Gateway", "transport", false),
        ("200 OK", "transport", false),
        ("401 No", "unauthorized", false),
        ("413 No", "bad_request", false),
        ("429 Wait\r\nretry-after: 3600", "rate_limited", true),
    ];
    for (asked, code, retryable) in cases {
        assert_eq!(call(&host, "act", json!({"do": asked})).error(code)["retryable"], retryable);
    }
    // The host now holds calls back.
    assert_eq!(call(&host, "act", json!({})).error("rate_limited")["dispatched"], false);
    assert_eq!(state.lock().calls, cases.len());
}

#[test]
fn a_forgotten_session_is_opened_again() {
    let (project, state) = with_remote("", "");
    let host = project.up();
    eventually("it asks for a stream", || {
        state.lock().heads.iter().any(|head| head.starts_with("get "))
    });
    state.lock().session += 1;
    assert_eq!(call(&host, "act", json!({})).result()["text"], "done");
    assert_eq!(state.lock().calls, 1);
}

#[test]
fn a_server_that_cannot_be_reached_fails_the_start() {
    let project = Project::new();
    let url = format!("unix:{}", project.path("absent.sock").display());
    let project = project.module("m", &format!("mcp: {{url: '{url}'}}"));
    assert_mentions(project.up().failure_of("m"), &["the MCP server cannot be reached"]);
}
