//! How spans reach a receiver, and what happens when they cannot.

use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::Signal;

use super::receiver::Receiver;
use super::{CALLER, inspect_within};
use crate::harness::{
    Client, Endpoint, Host, Process, Project, assert_mentions, assert_omits, repository,
};
use crate::outbound::peers::{Gate, Server, response};

fn shop() -> Project {
    Project::new().rogue("shop", &[])
}

/// Stops the host, and returns its log.
fn stop(host: &Host) -> String {
    host.process.signal(Signal::SIGTERM);
    host.process.wait().exits(0).stderr
}

#[test]
fn the_variables_may_be_in_dotenv_and_a_shutdown_sends_what_waits() {
    let (receiver, project) = (Receiver::new(), shop());
    let variables = [
        &format!("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={}/in?key=marker-query", receiver.0.url),
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS=authorization=Bearer%20marker-key",
        "OTEL_EXPORTER_OTLP_COMPRESSION=gzip",
        "OTEL_BSP_SCHEDULE_DELAY=3600000",
        "OTEL_SERVICE_NAME=gateway",
        "OTEL_RESOURCE_ATTRIBUTES=service.name=other,team=a%2Cb",
    ];
    project.write(".env", &variables.join("\n"));
    let project = project.env("OTEL_EXPORTER_OTLP_HEADERS", "x-logs-key=marker-other");
    let host = project.up();

    assert_omits(host.inspect("shop"), &["marker", "OTEL_"]);
    assert!(receiver.0.seen().is_empty());
    let log = stop(&host);

    let [request] = &receiver.0.seen()[..] else { panic!("not one request:\n{log}") };
    assert_eq!(request.target, "/in?key=marker-query");
    assert_eq!(request.headers["authorization"], "Bearer marker-key");
    assert_eq!(request.headers["content-encoding"], "gzip");
    assert!(!request.headers.contains_key("x-logs-key"));
    let [call] = receiver.named("shop inspect");
    call.assert_has(&[("service.name", "gateway"), ("team", "a,b")]);
    assert_mentions(&log, &[&format!("exporting traces to {}", receiver.0.url)]);
    assert_omits(log, &["marker"]);
}

#[test]
fn with_tracing_turned_off_the_header_passes_through() {
    for (name, value) in [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")] {
        let receiver = Receiver::new();
        let project = receiver.tracing(shop()).env(name, value);
        let host = project.up();

        assert_eq!(inspect_within(CALLER, &host).result()["headers"]["traceparent"], CALLER);

        stop(&host);
        assert!(receiver.0.seen().is_empty(), "{name}");
    }
}

#[test]
fn a_reload_says_that_changed_variables_need_a_restart() {
    let receiver = Receiver::new();
    let project = receiver.tracing(shop());
    let _host = project.up();

    project.write(".env", "OTEL_SERVICE_NAME=gateway");

    let reloaded = project.lf("reload");
    assert_mentions(reloaded.stdout + &reloaded.stderr, &["OTEL_*", "restart"]);
}

#[test]
fn a_receiver_that_hangs_holds_up_neither_calls_nor_the_shutdown() {
    let never = Gate::default();
    let receiver = Receiver(Server::new(move |_| {
        never.wait();
        String::new()
    }));
    let project = receiver.tracing(shop()).env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
    let project = project.env("OTEL_BSP_MAX_QUEUE_SIZE", "4");
    let host = project.up();

    host.inspect("shop");
    receiver.0.receives(1);
    (0..20).for_each(|_| _ = host.inspect("shop"));

    assert_mentions(stop(&host), &["dropped 21 spans", "when lf stopped"]);
}

#[test]
fn a_receiver_that_refuses_gets_one_line_and_a_total() {
    let receiver = Receiver(Server::new(|request| response(401, "", &request.headers["x-key"])));
    let project = receiver.tracing(shop()).env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=marker-key");
    let host = project.up();

    for count in 1..=5 {
        host.inspect("shop");
        receiver.0.receives(count);
    }

    let log = stop(&host);
    assert_mentions(&log, &["dropped 1 span for", "dropped 4 spans for", "answered 401"]);
    assert_eq!(log.matches("dropped").count(), 2, "{log}");
    assert_omits(log, &["marker"]);
}

#[test]
fn a_busy_receiver_is_tried_again() {
    let was_busy = Gate::default();
    let receiver = Receiver(Server::new(move |_| {
        let status = if was_busy.is_open() { 200 } else { 503 };
        was_busy.open();
        response(status, "", "")
    }));
    let project = receiver.tracing(shop());
    let host = project.up();

    host.inspect("shop");

    let [first, second] = receiver.named("shop inspect");
    assert_eq!(first.traceparent, second.traceparent);
    assert_omits(stop(&host), &["dropped"]);
}

#[test]
#[ignore = "needs Datadog's test agent, which .ci/run installs"]
fn a_real_receiver_reads_the_spans() {
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [own, grpc, http] = listeners.map(|listener| listener.local_addr().unwrap().port());
    let project = shop().env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://127.0.0.1:{http}"));
    let project = project.env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
    let mut agent = project.program(repository("target/ci-tools/python/bin/ddapm-test-agent"));
    let options = format!(
        "--port={own} --otlp-grpc-port={grpc} --otlp-http-port={http} --disable-llmobs-data-forwarding"
    );
    let agent = Process::spawn(agent.args(options.split(' ')).env("PYTHONUNBUFFERED", "1"));
    agent.line_after("======== Running OTLP HTTP");
    let host = project.up();

    let answer = inspect_within(CALLER, &host);
    assert_omits(stop(&host), &["dropped"]);

    let agent = Client { endpoint: Endpoint::Tcp(http), token: None };
    let exports = agent.request("GET", "/test/session/traces", "").expect(200).json();
    let span = &exports[0]["resource_spans"][0]["scope_spans"][0]["spans"][0];
    let id = |key: &str| hex::encode(BASE64_STANDARD.decode(span[key].as_str().unwrap()).unwrap());
    let header = |key| format!("00-{}-{}-01", id("trace_id"), id(key));
    assert_eq!([&span["name"], &span["kind"]], ["shop inspect", "SPAN_KIND_SERVER"]);
    assert_eq!(header("parent_span_id"), CALLER);
    assert_mentions(&span["attributes"], &["lf.call.id", &answer.headers["lf-call-id"]]);
    assert_eq!(answer.result()["headers"]["traceparent"], header("span_id"));
}
