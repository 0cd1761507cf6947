//! The dashboard: its files, its sign-in, what the host does for it, and the page in a real browser.

mod browser;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::{
    Client, Endpoint, Project, assert_mentions, assert_omits, in_parallel, wait_for,
};
use crate::outbound::{get, post};

#[test]
fn the_page_is_open_under_a_strict_policy_and_is_never_published() {
    let project = Project::new().config("publicListen: 127.0.0.1:0");
    let host = project.up();
    let stranger = host.tcp.with_token(None);
    let page = stranger.request("GET", "/", "").expect(200);
    let policy = &page.headers["content-security-policy"];
    assert_mentions(
        policy,
        &["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"],
    );
    assert_omits(policy, &["unsafe", "*"]);
    assert_mentions(
        &stranger.request("GET", "/assets/main.js", "").headers["content-type"],
        &["javascript"],
    );
    stranger.request("GET", "/assets/..%2FCargo.toml", "").expect(404);

    let port =
        host.status()["publicUrl"].as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap();
    let public = Client { endpoint: Endpoint::Tcp(port), token: None };
    public.request("GET", "/", "").expect(404);
}

#[test]
fn a_link_holds_a_ticket_that_works_once() {
    let project = Project::new();
    project.write("browser", "#!/bin/sh\necho \"$1\" > opened");
    fs::set_permissions(project.path("browser"), Permissions::from_mode(0o755)).unwrap();
    let project = project.env("BROWSER", "./browser");
    assert_mentions(project.lf("dashboard").exits(1).stderr, &["lf up"]);
    let host = project.up();
    let printed = project.lf("dashboard").exits(0).stdout;
    let opened = wait_for("the browser opens", || {
        fs::read_to_string(project.path("opened")).ok().filter(|text| text.ends_with('\n'))
    });

    for link in [printed, opened] {
        assert_omits(&link, &[host.token.as_ref().unwrap()]);
        let ticket = link
            .trim()
            .strip_prefix(&format!("http://127.0.0.1:{}/#ticket=", host.tcp.endpoint.port()));
        let holder = host.tcp.with_token(Some(ticket.unwrap()));
        holder.request("GET", "/v1/modules", "").expect(401);
        let redeem = || holder.request("POST", "/v1/tickets/redeem", "");
        assert_eq!(redeem().expect(200).json()["token"], json!(host.token));
        redeem().expect(401);
    }
}

#[test]
fn a_request_with_a_nonce_runs_once_on_any_route_and_never_on_another_host() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let nonce = |host: &Client| post(host, "/v1/nonces", json!({}))["nonce"].take();
    let send = |host: &Client, nonce: &Value, route: &str, body: &str| {
        let nonce = nonce.as_str().unwrap();
        let framing = format!("content-length: {}\r\nlf-nonce: {nonce}", body.len());
        host.begin("POST", route, &framing).write(body).response()
    };
    let call = ("/v1/modules/shop", r#"{"method": "echo"}"#);
    let set = ("/v1/modules/shop/kv", r#"{"op": "set", "key": "k", "value": 1}"#);

    for (route, body) in [call, set, ("/v1/modules/shop/restart", "")] {
        let nonce = nonce(&host);
        send(&host.with_token(None), &nonce, route, body).expect(401);
        let mut statuses = in_parallel(3, |_| send(&host, &nonce, route, body).status);
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 409, 409], "{route}");
    }
    let unused = nonce(&host);
    let refused = send(&host.crash(&project), &unused, call.0, call.1).expect(409);

    assert_eq!(refused.json()["error"], "nonce_spent");
    assert_eq!(project.rogues.calls("shop", "echo"), 1);
}

#[test]
fn a_cursor_into_the_log_skips_no_line_of_the_next_host() {
    let project = Project::new().rogue("shop", &["say=open for business"]);
    let host = project.up();
    host.perform("shop", &["say=busy"; 50]).response().result();
    host.process.logged("busy");
    let cursor = get(&host, "/v1/logs")["next"].as_u64().unwrap();

    let host = host.crash(&project);
    host.perform("shop", &["say=busy"; 100]).response().result();

    // The second is from a host whose clock was ahead.
    for after in [cursor, cursor * 2] {
        let page = get(&host, &format!("/v1/logs?after={after}&lines=1000&wait=30s"));
        assert_mentions(page, &["open for business"]);
    }
}

#[test]
fn the_histograms_keep_the_bounds_that_queries_name() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    host.perform("shop", &[]).response().result();

    let metrics = host.request("GET", "/metrics", "").body;

    for bound in "0.0005 0.001 0.005 0.01 0.05 0.1 0.25 0.5 1.0 5.0 30.0 300.0".split(' ') {
        assert_mentions(&metrics, &[&format!("le=\"{bound}\"")]);
    }
}
