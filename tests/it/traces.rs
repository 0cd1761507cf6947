//! The spans of calls. `inbound/traced.rs` has those of webhooks and deliveries.

mod export;
pub mod receiver;

use serde_json::{Value, json};

use self::receiver::Receiver;
use crate::harness::issuer::EXPIRED;
use crate::harness::{Client, Project, Response, assert_omits};
use crate::limits::answer_with;
use crate::refresh::signed_in;

/// The span of an application.
pub const CALLER: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

pub fn post_within(parent: &str, host: &Client, path: &str, body: Value) -> Response {
    let body = body.to_string();
    let head =
        format!("traceparent: {parent}\r\ntracestate: a=b, c=d\r\ncontent-length: {}", body.len());
    host.begin("POST", path, &head).write(body).response()
}

fn inspect_within(parent: &str, host: &Client) -> Response {
    let call = json!({"method": "inspect", "params": {"note": "marker-param"}});
    post_within(parent, host, "/v1/modules/shop?run=job-1", call)
}

#[test]
fn a_call_is_its_callers_child_and_its_modules_parent() {
    let receiver = Receiver::new();
    let project = receiver.tracing(Project::new().rogue("shop", &[]));
    let host = project.up();

    let answer = inspect_within(CALLER, &host);
    let (id, seen) = (answer.headers["lf-call-id"].clone(), answer.result());
    let unasked = host.inspect("shop");

    let [call, root] = receiver.named("shop inspect");
    call.assert_child_of(CALLER).assert_has(&[
        ("lf.call.id", &id),
        ("lf.module", "shop"),
        ("lf.method", "inspect"),
        ("lf.run", "job-1"),
        ("lf.outcome", "ok"),
        ("service.name", "lf"),
    ]);
    assert!(!call.has_failed);
    assert_eq!(seen["headers"]["traceparent"], call.traceparent);
    assert_eq!(seen["headers"]["tracestate"], "a=b,c=d");
    assert_eq!(root.parent, None);
    assert_eq!(unasked["headers"]["traceparent"], root.traceparent);
    assert_omits(&unasked["headers"], &["tracestate"]);
    assert_omits(receiver.text(), &["marker"]);
}

#[test]
fn a_failed_call_has_its_code_and_not_its_message() {
    let receiver = Receiver::new();
    let project = receiver.tracing(Project::new().rogue("shop", &[]));
    let host = project.up();

    let error = json!({"code": "not_found", "message": "no marker-customer"});
    answer_with(&host, "shop", json!({"ok": false, "error": error}));

    let [call] = receiver.named("shop echo");
    assert!(
        call.assert_has(&[("lf.outcome", "module_error"), ("error.type", "not_found")]).has_failed
    );
    assert_omits(receiver.text(), &["marker"]);
}

#[test]
fn a_write_and_its_catalog_lookups_are_children_of_the_request() {
    let receiver = Receiver::new();
    let project = receiver.tracing(Project::new().bundled());
    let host = project.up();

    let write = json!({"recordType": "Company", "fields": {"Name": "Larch Bio"}});
    post_within(CALLER, &host, "/v1/modules/acme_crm/write", write).expect(200);

    let [_] = receiver.named("acme_crm createRecord");
    let spans = receiver.spans();
    assert!(spans.iter().any(|span| span.name == "acme_crm describe"), "{spans:?}");
    spans.iter().for_each(|span| _ = span.assert_child_of(CALLER));
}

#[test]
fn a_wait_for_the_limiter_is_a_child_of_its_call() {
    let (receiver, limit) = (Receiver::new(), json!({"scope": "module", "calls": 1, "per": "1h"}));
    let project = receiver.tracing(Project::new().declaring("shop", json!({"limits": [limit]})));
    let host = project.up();

    inspect_within(CALLER, &host).result();
    inspect_within(CALLER, &host).error("rate_limited");

    let [admitted, refused] = receiver.named("shop inspect");
    let [first, second] = receiver.named("shop limiter");
    assert!(!first.assert_child_of(&admitted.traceparent).has_failed);
    second.assert_child_of(&refused.traceparent).assert_has(&[("error.type", "rate_limited")]);
    refused.assert_has(&[("lf.call.dispatched", "false")]);
}

#[test]
fn a_refresh_is_a_child_of_the_call_that_needed_it() {
    let (receiver, (_issuer, project)) = (Receiver::new(), signed_in(EXPIRED));
    let project = receiver.tracing(project);
    let host = project.up();

    assert_eq!(host.credential_of("shop")["access_token"], "access-1");

    let ([call], [refresh]) = (receiver.named("shop inspect"), receiver.named("shop refresh"));
    refresh.assert_child_of(&call.traceparent).assert_has(&[("lf.connection", "alice")]);
    assert_omits(receiver.text(), &["access-", "refresh-", "marker"]);
}

#[test]
fn a_call_that_is_not_sampled_tells_its_module_so() {
    let receiver = Receiver::new();
    let project = receiver.tracing(Project::new().rogue("shop", &[]));
    let project = project.env("OTEL_TRACES_SAMPLER", "parentbased_traceidratio");
    let project = project.env("OTEL_TRACES_SAMPLER_ARG", "0");
    let host = project.up();

    let unsampled = inspect_within(&CALLER.replace("-01", "-00"), &host).result();
    for seen in [unsampled, host.inspect("shop")] {
        assert!(seen["headers"]["traceparent"].as_str().unwrap().ends_with("-00"), "{seen}");
    }
    inspect_within(CALLER, &host).result();

    project.lf("down").exits(0);
    host.process.wait();
    let [call] = receiver.named("shop inspect");
    call.assert_child_of(CALLER);
}
