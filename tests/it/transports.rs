//! A call is the same over a socket, loopback and HTTPS, on either side of the host.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::harness::{Client, Host, Process, Project, assert_mentions, assert_omits};

const AUTH: &str = "auth: {kind: bearer, field: token}";

/// Creates a company, reads it back, and meets an error.
pub fn exercise_crm(client: &Client) {
    let context =
        json!({"source": {"type": "structured_input"}, "occurredAt": "2026-10-07T09:54:31Z"});
    let fields = json!({"Name": "Vireo Robotics"});
    let params = json!({"recordType": "Company", "fields": fields, "mutationContext": context});
    let created = client.call("acme_crm", "createRecord", params).result();

    let identity = json!({"kind": "stable", "recordId": created["externalId"]});
    let position =
        json!({"adapterType": "acme_crm", "recordType": "Company", "identity": identity});
    let params = json!({"position": position, "fieldId": "Name"});
    assert_eq!(client.call("acme_crm", "getFieldValue", params).result(), "Vireo Robotics");

    client.call("acme_crm", "describe", json!({})).error("bad_request");
}

/// A project that reaches the `acme_crm` of another host at `base`.
fn in_front_of(far: &Host, base: &str, more: &str) -> Project {
    Project::new()
        .secrets(&format!("far: {{module: acme_crm, token: '{}'}}", far.token.as_ref().unwrap()))
        .module("acme_crm", &format!("url: {base}/v1/modules/acme_crm\n{AUTH}\n{more}"))
}

#[test]
fn the_same_calls_work_over_a_socket_loopback_and_https_and_through_a_second_host() {
    let (plain_project, secure_project) =
        (Project::new().bundled(), Project::new().https().bundled());
    let (plain, secure) = (plain_project.up(), secure_project.up());
    for client in [&*plain, &plain.tcp, &secure.tcp] {
        exercise_crm(client);
    }

    let socket = plain.status()["socket"].take();
    let socket = utf8_percent_encode(socket.as_str().unwrap(), NON_ALPHANUMERIC);
    let ca = format!("ca: {}", secure_project.path("cert.pem").display());
    for near in [
        in_front_of(&plain, &format!("http+unix://{socket}"), ""),
        in_front_of(&plain, plain.status()["url"].as_str().unwrap(), ""),
        in_front_of(&secure, secure.status()["url"].as_str().unwrap(), &ca),
    ] {
        exercise_crm(&near.up());
    }
}

#[test]
fn an_untrusted_certificate_is_refused() {
    let far_project = Project::new().https().bundled();
    let far = far_project.up();
    let near = in_front_of(&far, far.status()["url"].as_str().unwrap(), "");

    let error =
        near.up().call("acme_crm", "listEntryPoints", json!({})).error("module_unavailable");

    assert_mentions(&error["message"], &["certificate"]);
    assert_eq!(error["dispatched"], false);
}

#[test]
fn a_url_keeps_its_path_and_query() {
    let project = Project::new();
    let remote = project.standalone_rogue("shop", &[], &[]);
    let url = format!("url: http://127.0.0.1:{}/a%20b/c?d=e%2Ff", remote.line_after("listening "));
    let project = project.module("shop", &url);

    assert_eq!(project.up().inspect("shop")["target"], "/a%20b/c?d=e%2Ff");
}

#[test]
fn a_remote_module_is_used_once_it_appears_and_is_never_signalled() {
    let project = Project::new();
    let socket = project.runtime_folder().join("shop.sock");
    let project = project.module("shop", &format!("url: unix:{}", socket.display()));
    let host = project.up();
    let error = host.perform("shop", &[]).response().error("module_unavailable");
    assert_eq!(error["dispatched"], false);

    let remote =
        project.standalone_rogue("shop", &[], &[("MODULE_SOCKET", socket.to_str().unwrap())]);
    host.wait_for_state("shop", "ready");

    assert_eq!(host.inspect("shop")["pid"], remote.pid().as_raw());
    project.lf("down").exits(0);
    assert!(remote.is_running() && socket.exists());
    assert_eq!(project.rogues.signals("shop"), []);
}

#[test]
fn a_remote_module_that_has_gone_cannot_have_seen_the_call() {
    let project = Project::new();
    let socket = project.runtime_folder().join("shop.sock");
    let env = [("MODULE_SOCKET", socket.to_str().unwrap())];
    let remote = project.standalone_rogue("shop", &["http10"], &env);
    let project = project.module("shop", &format!("url: {}", remote.line_after("listening ")));
    let host = project.up();
    host.inspect("shop");

    drop(remote);

    let error = host.perform("shop", &[]).response().error("module_unavailable");
    assert_eq!([&error["dispatched"], &error["retryable"]], [false, true]);
}

#[test]
fn a_wrong_secret_for_a_remote_module_is_reported_without_showing_it() {
    let project = Project::new().secrets("crm: {module: acme_crm, token: the-wrong-secret}");
    let mut serve = project.command("serve-module @lf/acme-crm");
    let remote = Process::spawn(serve.env("PORT", "0").env("MODULE_TOKEN", "the-right-secret"));
    let url = format!("url: http://127.0.0.1:{}\n{AUTH}", remote.line_after("listening "));
    let project = project.module("acme_crm", &url);
    let host = project.up();

    let failure = host.failure_of("acme_crm");

    assert_mentions(&failure, &["401"]);
    assert_omits(failure + &host.process.stderr(), &["the-wrong-secret"]);
}
