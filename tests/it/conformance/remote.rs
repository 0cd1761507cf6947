//! A module that someone else runs, reached with `--url`.

use std::net::TcpListener;
use std::sync::{Arc, Barrier};

use nix::sys::signal::Signal;
use serde_json::json;

use super::proxy::Upstream;
use super::{ALL_FLAGS, SECRET, assert_all_ran, named, project, push};
use crate::harness::{Process, assert_mentions, assert_omits};

#[test]
fn a_server_pushes_to_the_mock_host_on_the_port_given() {
    let project = project();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let host = format!("http://127.0.0.1:{port}");
    let crm = Upstream::serve(
        &project,
        "@lf/acme-crm",
        &[("LF_HOST_URL", &host), ("LF_HOST_TOKEN", SECRET)],
    );
    let (url, doors) =
        (crm.with(|_| ()), format!("--wait-for-push 40 --host-port {port} --host-bind 127.0.0.1"));
    let output =
        project.lf(&format!("conformance --json --url {url} --auth bearer {ALL_FLAGS} {doors}"));
    let output = output.exits(0);
    assert_all_ran(&output.json());
    assert_mentions(output.stderr, &[&host]);
}

#[test]
fn a_door_that_receives_nothing_fails() {
    let project = project();
    let crm = Upstream::serve(&project, "@lf/acme-crm", &[]);
    let run = project.spawn(&format!(
        "conformance --json --url {} --auth bearer --wait-for-push 0.1",
        crm.with(|_| ())
    ));
    // The CRM pushes arrivals, but its events might all come by webhook.
    let report = run.wait().exits(1).json();
    assert_eq!(named(&report, "FAIL"), ["wake-door"]);
    assert!(named(&report, "SKIP").contains(&"emit-door"));

    let url = crm.with(|call| {
        if call.is("manifest") && call.answer().1["ok"] == true {
            let methods = call.answer().1["result"]["methods"].as_array_mut().unwrap();
            methods.retain(|method| method != "preprocessInbound");
        }
    });
    let run =
        project.lf(&format!("conformance --json --url {url} --auth bearer --wait-for-push 0.1"));
    assert!(named(&run.exits(1).json(), "FAIL").contains(&"emit-door"));
}

#[test]
fn a_socket_is_reached_and_without_a_secret_its_checks_are_skipped() {
    let project = project();
    let socket = project.path("text.sock");
    let served =
        Process::spawn(project.command("serve-module @lf/text").env("MODULE_SOCKET", &socket));
    let url = served.line_after("listening ");
    let report = project.lf(&format!("conformance --json --url {url}")).exits(0).json();
    assert_eq!(named(&report, "SKIP"), ["wrong-token", "missing-token"]);
}

#[test]
fn a_secret_goes_in_the_header_named_from_the_variable_named() {
    let project = project().env("OTHER", "other-secret");
    let text = Upstream::serve(&project, "@lf/text", &[]);
    for (flag, header) in [("", "x-listen-fire-adapter-secret"), ("--auth-header X-Key", "x-key")] {
        let url = text.with(move |call| {
            let is_signed = call.head.contains(&format!("{header}: other-secret"));
            call.module.token = is_signed.then(|| SECRET.into());
        });
        let args =
            format!("conformance --json --url {url} --auth secret --secret-env OTHER {flag}");
        assert_eq!(named(&project.lf(&args).exits(0).json(), "SKIP"), [""; 0]);
    }
}

#[test]
fn what_cannot_be_meant_is_refused() {
    for (args, words) in [
        ("--url http://lf.invalid --auth bearer", "plain HTTP"),
        ("--url http://127.0.0.1:1 --auth bearer --secret-env UNSET", "UNSET"),
        ("--url http://127.0.0.1:1 --auth bearer --auth-header x-key", "--auth secret"),
        ("@lf/text --scratch-type Company", "--scratch-fields"),
        ("@lf/text --scratch-type Company --scratch-fields [1]", "single quotes"),
        ("@lf/text --timeout 0", "above zero"),
        ("@lf/txt", "@lf/text"),
        ("absent", "no module `absent`"),
    ] {
        assert_mentions(project().lf(&format!("conformance {args}")).exits(2).stderr, &[words]);
    }
}

#[test]
fn a_failure_shows_the_modules_text_as_text_and_no_secret() {
    let project = project();
    let text = Upstream::serve(&project, "@lf/text", &[]);
    let message = format!("\x1b]0;title\x07{SECRET}\nPASS forged");
    let url = text.with(move |call| {
        call.recode("protocol_version", json!({"code": "no", "message": message}))
    });
    let shown = project.lf(&format!("conformance --url {url} --auth bearer")).exits(1).stdout;
    let lines = "FAIL old-version\n     expected: the error protocol_version\n     came:     the error no: ";
    assert_mentions(&shown, &[lines, " PASS forged", "\nPASS unknown-method "]);
    assert_omits(shown, &["\x1b", "\nPASS forged", SECRET]);
}

#[test]
fn an_interrupt_removes_the_scratch_records_even_one_being_written() {
    let project = project();
    let (crm, gate) = (Upstream::serve(&project, "@lf/acme-crm", &[]), Arc::new(Barrier::new(2)));
    let held = Arc::clone(&gate);
    let url = crm.with(move |call| {
        if call.is("createRecord") && call.answer().1["result"]["externalId"] == "company-2" {
            held.wait();
            held.wait();
        }
    });
    let run = project
        .spawn(&format!("conformance --url {url} --auth bearer {ALL_FLAGS} --wait-for-push 40"));
    assert_eq!(push(&run, "emit", "mistaken", "{}"), 401);
    run.line_after("PASS edge-targets");
    gate.wait();
    run.signal(Signal::SIGINT);
    run.logged("removing what was written");
    gate.wait();
    let output = run.wait().exits(1);
    assert_mentions(&output.stdout, &["PASS delete-record"]);
    assert_omits(&output.stdout, &["resolve-entity", "emit-door"]);
    assert_eq!(crm.companies(), json!([]));
}
