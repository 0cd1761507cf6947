//! A caller cannot tell whether the lean server or hyper has answered it.

use std::io::Read;

use serde_json::json;

use crate::harness::{Host, Pending, Project};

const CALL_ID: &str = "lf-call-id: call_";
const ECHO: &str = r#"{"method":"echo","params":{"n":1.0}}"#;
const LAST: &str = "GET /healthz HTTP/1.1\r\nconnection: close\r\n\r\n";

/// A POST with the token. `{n}` in `headers` is the body's length.
fn post(host: &Host, target: &str, headers: &str, body: &str) -> String {
    let (token, headers) =
        (host.token.as_ref().unwrap(), headers.replace("{n}", &body.len().to_string()));
    format!("POST {target} HTTP/1.1\r\nauthorization: Bearer {token}\r\n{headers}\r\n\r\n{body}")
}

/// Sends all the `requests` at once, and returns each response without its date and its call's number.
fn pipeline(host: &Host, requests: &[&str]) -> Vec<String> {
    let Pending(mut stream) = Pending(host.tcp.endpoint.connect()).write(requests.concat());
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    let undated = |response: &str| {
        let lines = response.lines().filter(|line| !line.starts_with("date: "));
        let unnumbered = |line| if str::starts_with(line, CALL_ID) { CALL_ID } else { line };
        lines.map(unnumbered).collect::<Vec<_>>().join("\n")
    };
    text.split("HTTP/1.").skip(1).map(undated).collect()
}

#[test]
fn a_pipeline_gets_the_same_bytes_from_both_servers() {
    let project = Project::new().config("maxBodySize: 4096").rogue("shop", &[]);
    let host = project.up();
    let (shop, length) = ("/v1/modules/shop", "content-length: {n}");
    let plain = post(&host, shop, length, ECHO);
    let chunked = format!("{:x}\r\n{ECHO}\r\n0\r\n\r\n", ECHO.len());
    let cases = [
        (plain.clone(), "200 OK"),
        (post(&host, shop, length, "{"), "400 Bad Request"),
        (post(&host, shop, length, &" ".repeat(5000)), "413 Payload Too Large"),
        (post(&host, "/v1/modules/shop?timeout=soon", length, ECHO), "400 Bad Request"),
        (post(&host, "/v1/modules/shop/kv", length, r#"{"op":"get","key":"k"}"#), "200 OK"),
        (post(&host, "/v1/modules/nobody", length, ECHO), "404 Not Found"),
        (plain.replace("Bearer ", "Bearer 0"), "401 Unauthorized"),
        (plain.replace("HTTP/1.1", "HTTP/1.0"), "200 OK"),
        (post(&host, shop, "transfer-encoding: chunked", &chunked), "200 OK"),
        (post(&host, shop, "content-length: 1\r\ntransfer-encoding: chunked", &chunked), "200 OK"),
        (post(&host, shop, "content-length: {n}\r\ncontent-length: 1", ECHO), "400 Bad Request"),
    ];

    for (request, status) in &cases {
        let by_lean = pipeline(&host, &[&plain, request, &plain, LAST]);
        // A request to another route leaves the connection with hyper.
        let by_hyper =
            pipeline(&host, &["GET /healthz HTTP/1.1\r\n\r\n", &plain, request, &plain, LAST]);

        assert!(by_lean[0].ends_with(r#"{"ok":true,"result":{"n":1.0}}"#), "{by_lean:?}");
        assert!(by_lean[1][2..].starts_with(status), "{request}: {by_lean:?}");
        assert_eq!(by_lean[..2], by_hyper[1..3], "{request}");
        // hyper closes a connection whose body it has refused unread, if that has not all arrived.
        if !status.starts_with("413") {
            assert_eq!(by_lean, by_hyper[1..], "{request}");
        }
    }
}

#[test]
fn bodies_of_every_size_pass_whole_on_one_connection() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let sizes = [0, 1800, 2100, 4100, 65_400, 10, 65_600, 300_000, 10];
    let params = sizes.map(|size| json!({"text": "é".repeat(size / 2)}));
    let call = |params| {
        let envelope = json!({"method": "echo", "params": params}).to_string();
        post(&host, "/v1/modules/shop", "content-length: {n}", &envelope)
    };
    let requests = params.iter().map(call).collect::<String>();

    let stream = std::net::TcpStream::connect(("127.0.0.1", host.tcp.endpoint.port())).unwrap();
    let mut text = String::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::io::Write::write_all(&mut &stream, (requests + LAST).as_bytes()).unwrap()
        });
        (&stream).read_to_string(&mut text).unwrap();
    });

    let responses = Vec::from_iter(text.split("HTTP/1.1 ").skip(1));
    assert_eq!(responses.len(), params.len() + 1);
    for (response, params) in responses.iter().zip(params) {
        assert!(response.ends_with(&format!(r#"{{"ok":true,"result":{params}}}"#)));
    }
}
