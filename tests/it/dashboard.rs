//! The dashboard: its files, its sign-in, and the page in a real browser.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{
    Client, Endpoint, Project, assert_mentions, assert_omits, repository, wait_for,
};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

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
#[ignore = "needs chromium, and playwright-core as .ci/run installs it"]
fn it_works_in_a_browser() {
    let limits = json!({"limits": [{"scope": "module", "concurrent": 1}]});
    let listens = "deliveries: {retryAfter: []}\nlistens: {welcome: {module: acme_crm}}";
    let project = Project::new()
        .config(&format!("{listens}\nprocesses: {{worker: sleep 1000}}"))
        .bundled()
        .rogue("shop", &[&format!("manifest={limits}"), &format!("say=\x1b[31m{MARKUP}")]);
    let host = project.up();
    project.lf(&format!("kv set shop '{MARKUP}' 12345678901234567890123")).exits(0);
    let link = project.lf("dashboard --json").exits(0).json()["url"].take();

    let mut node = project.program("node");
    node.arg(repository("tests/dashboard.mjs")).args([
        link.as_str().unwrap(),
        host.token.as_ref().unwrap(),
        MARKUP,
    ]);
    // The script has its own deadline for each step.
    let output =
        node.env("NODE_PATH", repository("target/ci-tools/node_modules")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
