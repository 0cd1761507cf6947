//! Who may use `/mcp`, and what a token leaves of it.

use serde_json::json;

use super::{Agent, READ, WRITE, order, request, script, send, shop, with};
use crate::connections_using::{ALICE, BOB, keyed};
use crate::harness::{assert_mentions, assert_omits};

#[test]
fn a_request_needs_a_token_and_no_foreign_origin() {
    let project = shop(json!({}), "").config("maxBodySize: 64KiB");
    let host = project.up();
    let (ping, anonymous) = (request("ping", json!({})), host.tcp.with_token(None));
    send(&anonymous, READ, "", &ping).response().expect(401);
    for (origin, status) in [
        ("http://localhost:6274", 200),
        ("http://[::1]", 200),
        ("https://app.example", 403),
        ("http://localhost.example", 403),
        ("http://localhost@app.example", 403),
        ("http://localhost\r\norigin: https://app.example", 403),
        ("null", 403),
        ("", 403),
    ] {
        let answer = send(&host.tcp, READ, &format!("origin: {origin}\r\n"), &ping).response();
        assert_eq!(answer.status, status, "{origin}");
    }
    send(&anonymous, READ, "origin: https://app.example\r\n", &ping).response().expect(403);
    assert_eq!(host.request("GET", READ, "").expect(405).headers["allow"], "POST");
    send(&host, "/mcp?writes=true", "", &ping).response().expect(400);
    let typo = send(&host, "/mcp?module=shpo", "", &ping).response().expect(404);
    assert_mentions(typo.body, &["did you mean `shop`"]);
    host.begin("POST", READ, "content-length: 70000").response().expect(413);
}

#[test]
fn a_scoped_token_decides_which_tools_modules_and_connections_exist() {
    let project = shop(keyed(), "").bundled().secrets(&[ALICE, BOB].concat());
    script(&project, "readRecord", json!({"Note": "hers"}));
    let host = project.up();
    let client = |args: &str| {
        host.tcp
            .with_token(Some(project.lf(&format!("token create {args}")).exits(0).stdout.trim()))
    };
    let alice = client("alice --module shop --using alice");
    let agent = Agent(&alice, WRITE);
    assert!(agent.names().contains(&"shop__refund".into()));
    let read = agent.result("read_record", with(order(), "using", "alice"));
    assert_eq!(read["fields"]["Note"], "hers");
    let as_bob = with(order(), "using", "bob");
    for (tool, arguments) in [
        ("read_record", as_bob.clone()),
        ("delete_record", as_bob),
        ("run", json!({"module": "shop", "name": "refund", "using": "bob"})),
    ] {
        let refusal = agent.failure(tool, arguments);
        assert_eq!([&refusal["error"], &refusal["outcome"]], ["insufficient_scope", "unchanged"]);
    }
    assert_omits(json!(project.rogues.details("shop", "credential")), &["key-of-bob"]);
    let seen = json!([
        agent.tools(),
        agent.result("search", json!({"query": "shop company slugify"})),
        agent.failure("describe", json!({"module": "acme_crn", "name": "Company"})),
        agent.failure("read_record", order()),
    ]);
    assert_mentions(&seen, &["alice"]);
    assert_omits(&seen, &["acme_crm", "text__", "bob"]);
    assert_eq!(agent.call("text__slugify", json!({"text": "a"}))["error"]["code"], -32602);
    send(&alice, "/mcp?module=text", "", &request("ping", json!({}))).response().expect(403);

    let reader = client("reader --module '*' --using '*' --read-only");
    let reads = ["search", "describe", "list_records", "find_records", "read_record"];
    assert_eq!(Agent(&reader, WRITE).names(), reads);
    for tool in ["write_record", "run_read", "text__slugify"] {
        assert_eq!(Agent(&reader, WRITE).call(tool, json!({}))["error"]["code"], -32602);
    }
    project.lf("token revoke alice").exits(0);
    agent.begin("tools/list", json!({})).response().expect(401);
}
