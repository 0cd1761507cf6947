//! No token of the host's crosses a network in the clear, unless the project says that it is safe.

use std::net::TcpListener;
use std::os::fd::OwnedFd;

use crate::harness::{Process, Project, assert_mentions};
use crate::yaml::refusal;

const WAYS_OUT: [&str; 3] = ["in the clear", "`tls`", "`trustedNetwork: true`"];

#[test]
fn listening_beyond_loopback_needs_tls_or_a_trusted_network() {
    let project = Project::new().https();
    for address in ["0.0.0.0:0", "'[::]:0'", "192.0.2.1:4100"] {
        project.write("lf.yaml", &format!("listen: {address}"));
        let problems = refusal(&project);
        assert_mentions(&problems, &["lf.yaml:1: listen: "]);
        assert_mentions(problems, &WAYS_OUT);
        assert_mentions(project.lf("up").exits(2).stderr, &WAYS_OUT);
        for way_out in ["tls: {cert: cert.pem, key: key.pem}", "trustedNetwork: true"] {
            project.write("lf.yaml", &format!("listen: {address}\n{way_out}"));
            project.lf("check").exits(0);
        }
    }
}

#[test]
fn a_passed_socket_beyond_loopback_is_refused_too() {
    let project = Project::new();
    let listener = OwnedFd::from(TcpListener::bind("0.0.0.0:0").unwrap());
    let script = "LISTEN_PID=$$ LISTEN_FDS=1 exec \"$LF\" up 3<&0 </dev/null";
    let host = Process::spawn_with(&mut project.shell(script), |shell| shell.stdin(listener));
    assert_mentions(host.wait().exits(1).stderr, &WAYS_OUT);
}

#[test]
fn the_public_address_needs_protection_once_a_remote_modules_secret_would_cross_it() {
    let public = "publicListen: 0.0.0.0:0";
    let project = Project::new().config(public).bundled();
    project.lf("check").exits(0);

    let project = project
        .module("far", "url: https://far.example\nauth: {kind: bearer, field: token}")
        .secrets("far: {module: far, token: t}");
    assert_mentions(refusal(&project), &["lf.yaml:2: publicListen: ", "`far`", "in the clear"]);
    project.config(&format!("{public}\npublicUrl: https://lf.example")).lf("check").exits(0);
}

#[test]
fn a_dashboard_link_over_plain_http_stays_on_loopback() {
    let project = Project::new();
    let _host = project.up();
    let link = |url| format!("dashboard --json --url {url}");
    assert_mentions(project.lf(&link("http://box.example")).exits(1).stderr, &["in the clear"]);
    project.lf(&link("https://box.example")).exits(0);
    project.lf(&link("http://localhost:8080")).exits(0);
    project.write("lf.yaml", "trustedNetwork: true");
    project.lf(&link("http://box.example")).exits(0);
}

#[test]
fn the_rust_client_keeps_its_token_off_plain_http() {
    assert!(lf::Client::new("http://box.example:4100", "token").is_err());
}
