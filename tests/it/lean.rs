//! A caller cannot tell whether the lean server or hyper has answered it.

use std::io::Read;

use lf_protocol::TEAM_HEADER;
use serde_json::json;

use crate::harness::{Client, Door, Pending, Project};

const CALL_ID: &str = "lf-call-id: call_";
const ECHO: &str = r#"{"method":"echo","params":{"n":1.0}}"#;
/// A request to another route leaves its connection with hyper.
const OTHER: &str = "GET /healthz HTTP/1.1\r\n\r\n";
const LAST: &str = "GET /healthz HTTP/1.1\r\nconnection: close\r\n\r\n";

/// A POST with the client's token. `{n}` in `headers` is the body's length.
fn post(client: &Client, target: &str, headers: &str, body: &str) -> String {
    let (token, headers) =
        (client.token.as_ref().unwrap(), headers.replace("{n}", &body.len().to_string()));
    format!("POST {target} HTTP/1.1\r\nauthorization: Bearer {token}\r\n{headers}\r\n\r\n{body}")
}

/// Sends all the `requests` at once, and returns each response without its date and its call's number.
fn pipeline(client: &Client, requests: &[&str]) -> Vec<String> {
    let Pending(mut stream) = Pending(client.endpoint.connect()).write(requests.concat());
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
    let plain = post(&host.tcp, shop, length, ECHO);
    let chunked = format!("{:x}\r\n{ECHO}\r\n0\r\n\r\n", ECHO.len());
    let cases = [
        (plain.clone(), "200 OK"),
        (post(&host.tcp, shop, length, "{"), "400 Bad Request"),
        (post(&host.tcp, shop, length, &" ".repeat(5000)), "413 Payload Too Large"),
        (post(&host.tcp, "/v1/modules/shop?timeout=soon", length, ECHO), "400 Bad Request"),
        (post(&host.tcp, "/v1/modules/shop/kv", length, r#"{"op":"get","key":"k"}"#), "200 OK"),
        (post(&host.tcp, "/v1/modules/nobody", length, ECHO), "404 Not Found"),
        (plain.replace("Bearer ", "Bearer 0"), "401 Unauthorized"),
        (plain.replace("HTTP/1.1", "HTTP/1.0"), "200 OK"),
        (post(&host.tcp, shop, "transfer-encoding: chunked", &chunked), "200 OK"),
        (
            post(&host.tcp, shop, "content-length: 1\r\ntransfer-encoding: chunked", &chunked),
            "200 OK",
        ),
        (
            post(&host.tcp, shop, "content-length: {n}\r\ncontent-length: 1", ECHO),
            "400 Bad Request",
        ),
    ];

    for (request, status) in &cases {
        let by_lean = pipeline(&host.tcp, &[&plain, request, &plain, LAST]);
        let by_hyper = pipeline(&host.tcp, &[OTHER, &plain, request, &plain, LAST]);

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
fn a_door_gets_the_same_bytes_from_both_servers() {
    let config = "listens: {all: {module: shop}}";
    let project = Project::new().config(config).rogue("shop", &[]).rogue("desk", &[]);
    let host = project.up();
    let own = Door::kv(&host, "shop");
    let (get, event) = (r#"{"op":"get","key":"k"}"#, r#"{"events":[{"payload":1}]}"#);
    let cases = [
        ("shop/kv", "", get, "200 OK"),
        ("shop/emit", "", event, "202 Accepted"),
        ("shop/wake", "", r#"{"keys":["k"]}"#, "202 Accepted"),
        ("shop/emit", "", r#"{"events":[]}"#, "400 Bad Request"),
        ("shop/emit?using=larch", "", event, "400 Bad Request"),
        ("shop/emits", "", event, "404 Not Found"),
        ("desk/kv", "", get, "401 Unauthorized"),
        ("shop/kv", &format!("{TEAM_HEADER}: another\r\n"), get, "401 Unauthorized"),
    ];

    for Door { client, .. } in [own.through(&host.tcp), own.clone()] {
        for (door, header, body, status) in cases {
            let headers = format!("{header}content-length: {{n}}");
            let request = post(&client, &format!("/api/public/adapter/{door}"), &headers, body);
            let by_lean = pipeline(&client, &[&request, &request, LAST]);
            let by_hyper = pipeline(&client, &[OTHER, &request, &request, LAST]);

            assert!(by_lean[0][2..].starts_with(status), "{request}: {by_lean:?}");
            assert_eq!(by_lean, by_hyper[1..], "{request}");
        }
    }
}

#[test]
fn a_token_opens_only_its_own_routes_on_a_connection_that_carries_both_kinds() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let own = Door::kv(&host, "shop");
    let (length, get) = ("content-length: {n}", r#"{"op":"get","key":"k"}"#);
    let call = |client| post(client, "/v1/modules/shop", length, ECHO);
    let state = |client| post(client, &own.path, length, get);
    let statuses = |client, requests: [String; 3]| {
        let responses = pipeline(client, &[&requests.concat(), LAST]);
        Vec::from_iter(responses[..3].iter().map(|response| response[2..5].to_owned()))
    };
    let (api, door) = (&host.tcp, &own.client);

    assert_eq!(statuses(api, [call(api), state(door), call(api)]), ["200", "200", "200"]);
    assert_eq!(statuses(api, [call(api), state(door), state(api)]), ["200", "200", "401"]);
    assert_eq!(statuses(api, [state(door), call(api), call(door)]), ["200", "200", "401"]);
    // The modules' listener has no gateway, whatever the token is.
    assert_eq!(statuses(door, [state(door), state(door), call(api)]), ["200", "200", "404"]);
}

#[test]
fn bodies_of_every_size_pass_whole_on_one_connection() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let sizes = [0, 1800, 2100, 4100, 65_400, 10, 65_600, 300_000, 10];
    let params = sizes.map(|size| json!({"text": "é".repeat(size / 2)}));
    let call = |params| {
        let envelope = json!({"method": "echo", "params": params}).to_string();
        post(&host.tcp, "/v1/modules/shop", "content-length: {n}", &envelope)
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
