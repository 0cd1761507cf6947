//! Seeing a host from outside: its probes, metrics, trace context and status.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::harness::{Host, Project, assert_mentions, assert_omits, eventually, procfs};
use crate::limits::answer_with;

const TRACE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

fn probe(host: &Host, path: &str) -> u16 {
    host.tcp.with_token(None).request("GET", path, "").status
}

pub fn scrape(host: &Host) -> String {
    host.tcp.request("GET", "/metrics", "").expect(200).body
}

/// The value of a series, written with `'` for `"`.
pub fn sample(host: &Host, series: &str) -> Option<f64> {
    let series = series.replace('\'', "\"") + " ";
    scrape(host).lines().find_map(|line| line.strip_prefix(&series)?.parse().ok())
}

fn calls(host: &Host, method: &str, outcome: &str) -> Option<f64> {
    sample(host, &format!("lf_calls_total{{module='shop',method='{method}',outcome='{outcome}'}}"))
}

pub fn fail_with(host: &Host, code: &str, message: &str) {
    let error = json!({"code": code, "message": message, "retryable": false});
    assert_eq!(answer_with(host, "shop", json!({"ok": false, "error": error}))["ok"], false);
}

/// The headers that reach a module when its caller sends these.
fn passed_on(host: &Host, parent: &str) -> [Value; 2] {
    let body = r#"{"method": "inspect"}"#;
    let head =
        format!("traceparent: {parent}\r\ntracestate: a=b\r\ncontent-length: {}", body.len());
    let seen = host.begin("POST", "/v1/modules/shop", &head).write(body).response().result();
    ["traceparent", "tracestate"].map(|name| seen["headers"][name].clone())
}

#[test]
fn readiness_follows_the_eager_modules_and_health_does_not() {
    let project = Project::new().rogue("shop", &["await=go", "if=broken:exit=3"]);
    let project = project.rogue_with("lazy", &[], "start: lazy");
    let host = project.launch();
    let probes = || ["/healthz", "/readyz"].map(|path| probe(&host, path));

    project.rogues.wait_until_reached("go");
    assert_eq!(probes(), [200, 503], "starting");
    project.rogues.open("go");
    host.wait_for_state("shop", "ready");
    assert_eq!(probes(), [200, 200]);

    project.lf("stop shop").exits(0);
    assert_eq!(probes(), [200, 503], "stopped");
    project.rogues.open("broken");
    project.lf("start shop").exits(1);
    host.wait_for_state("shop", "backoff");
    assert_eq!(probes(), [200, 503], "in back-off");
    assert_omits(host.with_token(None).request("GET", "/readyz", "").body, &["shop"]);

    project.rogues.close("broken");
    host.wait_for_state("shop", "ready");
    assert_eq!(probes(), [200, 200]);
}

#[test]
fn a_host_that_drains_is_healthy_but_not_ready() {
    let project = Project::new().rogue_with("shop", &[], "start: lazy");
    let host = project.up();
    let call = host.hold(&project, "shop", "done");

    host.request("POST", "/v1/shutdown", "").expect(202);

    assert_eq!([probe(&host, "/healthz"), probe(&host, "/readyz")], [200, 503]);
    project.rogues.open("done");
    call.response().result();
}

#[test]
fn metrics_need_the_token_before_anything_else() {
    let project = Project::new();
    let host = project.up();

    for (token, method) in [(None, "GET"), (Some("wrong"), "GET"), (None, "POST")] {
        host.tcp.with_token(token).request(method, "/metrics", "").expect(401);
    }

    let response = host.request("GET", "/metrics", "").expect(200);
    assert_mentions(&response.headers["content-type"], &["application/openmetrics-text"]);
    assert!(response.body.ends_with("# EOF\n"), "{}", response.body);
}

#[test]
fn each_call_is_counted_once_as_its_caller_saw_it_end() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();

    host.inspect("shop");
    host.perform("shop", &[]).response().result();
    host.perform("shop", &[]).response().result();
    fail_with(&host, "timeout", "the provider's, not lf's");
    host.call("shop", "echo", json!({"reply": {"status": 500}})).error("transport");
    host.perform("shop?timeout=100ms", &["await=late"]).response().error("timeout");
    drop(host.hold(&project, "shop", "left"));
    eventually("the hang-up is counted", || calls(&host, "echo", "abandoned").is_some());
    ["late", "left"].into_iter().for_each(|gate| project.rogues.open(gate));
    // A stop waits for the calls that kept running, whose answers must not be counted again.
    project.lf("stop shop").exits(0);
    host.perform("shop", &[]).response().error("module_unavailable");

    assert_eq!([calls(&host, "inspect", "ok"), calls(&host, "echo", "ok")], [Some(1.0), Some(2.0)]);
    for outcome in ["module_error", "transport", "timeout", "abandoned", "module_unavailable"] {
        assert_eq!(calls(&host, "echo", outcome), Some(1.0), "{outcome}");
    }
    let latency = |part| {
        sample(&host, &format!("lf_call_duration_seconds_{part}{{module='shop',method='echo'}}"))
    };
    assert_eq!(latency("count"), Some(7.0));
    assert!(latency("sum") >= Some(0.1), "{}", scrape(&host));
    let status = host.module("shop");
    assert_eq!([&status["calls"], &status["errors"]], [8, 4]);
}

#[test]
fn the_call_that_wakes_a_lazy_module_is_counted_under_its_method() {
    let project = Project::new().rogue_with("shop", &[], "start: lazy");
    let host = project.up();

    host.inspect("shop");

    assert_eq!(calls(&host, "inspect", "ok"), Some(1.0), "{}", scrape(&host));
}

#[test]
fn waits_for_the_limiter_are_measured_only_where_there_are_limits() {
    let limits = json!({"limits": [{"scope": "module", "concurrent": 1}]});
    let project = Project::new().declaring("shop", limits).rogue("free", &[]);
    let host = project.up();
    let first = host.hold(&project, "shop", "done");
    let second = host.perform("shop", &[]);
    host.assert_call_waits("shop");
    project.rogues.open("done");
    [first, second].into_iter().for_each(|call| drop(call.response().result()));
    host.inspect("free");

    assert_eq!(sample(&host, "lf_limiter_wait_seconds_count{module='shop'}"), Some(2.0));
    assert!(sample(&host, "lf_limiter_wait_seconds_sum{module='shop'}") > Some(0.0));
    assert_eq!(sample(&host, "lf_limiter_wait_seconds_count{module='free'}"), None);
}

#[test]
fn restarts_and_readiness_are_reported_until_the_module_is_removed() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let state = || {
        ["lf_module_ready", "lf_module_restarts_total"]
            .map(|name| sample(&host, &format!("{name}{{module='shop'}}")))
    };
    host.inspect("shop");
    assert_eq!(state(), [Some(1.0), Some(0.0)]);

    project.lf("restart shop").exits(0);
    kill(host.pid_of("shop"), Signal::SIGKILL).unwrap();
    eventually("both restarts are counted", || state() == [Some(1.0), Some(2.0)]);
    project.lf("stop shop").exits(0);
    assert_eq!(state(), [Some(0.0), Some(2.0)]);
    assert_eq!(sample(&host, "lf_module_memory_bytes{module='shop'}"), None);

    std::fs::remove_dir_all(project.path("externals/shop")).unwrap();
    project.lf("reload").exits(0);
    assert_omits(scrape(&host), &["shop"]);
}

#[test]
fn memory_includes_the_child_of_a_wrapper() {
    let project = Project::new().wrapped_rogue("shop", &[]);
    let host = project.up();
    let shell = host.pid_of("shop");
    assert_ne!(project.rogues.started("shop"), [shell]);
    let ballast = 8 << 20;

    let call =
        host.start_call("shop", "echo", json!({"steps": ["await=done"], "x": "x".repeat(ballast)}));
    project.rogues.wait_until_reached("done");

    assert!(procfs::peak_memory(shell) < ballast);
    assert!(sample(&host, "lf_module_memory_bytes{module='shop'}") > Some(ballast as f64));
    assert!(host.module("shop")["memoryBytes"].as_u64() > Some(ballast as u64));
    drop(call);
}

#[test]
fn labels_stay_bounded_and_hold_no_secret() {
    let listed: Vec<_> = (0..100).map(|n| format!("listed{n}")).chain(["echo".into()]).collect();
    let project = Project::new().declaring("shop", json!({"methods": listed}));
    let project = project.secrets("s: {module: shop, key: hunter2hunter2}");
    let host = project.up();

    for n in 0..50 {
        fail_with(&host, &format!("junk{n}"), "hunter2hunter2");
        for method in [format!("junk{n}"), format!("junk\"}} {n}\n"), "hunter2hunter2".into()] {
            host.call("shop", &method, json!({})).error("method_not_implemented");
        }
        host.call(&format!("junk{n}"), "echo", json!({})).expect(404);
    }
    listed.iter().for_each(|method| drop(host.call("shop", method, json!({})).result()));

    let text = scrape(&host);
    assert_omits(&text, &["junk", "hunter2", host.token.as_deref().unwrap()]);
    assert_eq!(calls(&host, "other", "method_not_implemented"), Some(150.0));
    assert_eq!(calls(&host, "echo", "module_error"), Some(50.0));
    let methods: BTreeSet<_> =
        text.split("method=\"").skip(1).map(|rest| rest.split('"').next()).collect();
    assert!((64..=65).contains(&methods.len()), "{methods:?}");
    assert_eq!(host.module("shop")["calls"], 301);
}

#[test]
fn trace_context_is_passed_on_with_its_own_call_only() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let later_version = TRACE.replacen("00", "01", 1) + "-more";

    for parent in [TRACE, &later_version] {
        assert_eq!(passed_on(&host, parent), [parent, "a=b"]);
    }
    assert_omits(&host.inspect("shop")["headers"], &["trace"]);
}

#[test]
fn a_malformed_traceparent_is_dropped_with_its_state() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let malformed = [
        "junk".to_owned(),
        TRACE[..54].to_owned(),
        TRACE.replace('4', "g"),
        TRACE.to_uppercase(),
        TRACE.replacen("00", "ff", 1),
        TRACE.replace(&TRACE[3..35], &"0".repeat(32)),
        TRACE.replace(&TRACE[36..52], &"0".repeat(16)),
        format!("{TRACE}-more"),
        format!("01{}-{}", &TRACE[2..], "x".repeat(600)),
    ];

    let passed: Vec<_> = malformed
        .iter()
        .filter(|parent| passed_on(&host, parent) != [Value::Null, Value::Null])
        .collect();

    assert!(passed.is_empty(), "{passed:#?}");
}

#[test]
fn status_shows_uptime_memory_calls_errors_and_the_last_exit() {
    let project = Project::new().rogue("shop", &[]).rogue_with("lazy", &[], "start: lazy");
    let host = project.up();
    host.inspect("shop");
    host.perform("shop", &["exit=7"]).response().error("transport");
    eventually("the next copy has run for a second", || {
        let status = host.module("shop");
        status["restarts"] == 1 && status["uptimeSeconds"].as_u64() >= Some(1)
    });

    let status = project.lf("status --json").exits(0).json();
    let (lazy, shop) = (&status["modules"][0], &status["modules"][1]);
    assert_eq!([&shop["calls"], &shop["errors"], &shop["restarts"]], [2, 1, 1]);
    assert!(status["uptimeSeconds"].as_u64() >= shop["uptimeSeconds"].as_u64());
    assert!(shop["memoryBytes"].as_u64() > Some(100_000), "{shop}");
    assert_mentions(&shop["lastExit"]["reason"], &["code 7"]);
    shop["lastExit"]["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_omits(lazy, &["uptimeSeconds", "memoryBytes", "lastExit"]);

    let text = project.lf("status").exits(0).stdout;
    let row = |name| -> Vec<_> {
        let line = text.lines().find(|line| line.starts_with(name)).unwrap();
        line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()
    };
    assert_eq!(
        row("MODULE")[4..],
        ["UPTIME", "MEMORY", "CALLS", "ERRORS", "COST", "RESTARTS", "LAST EXIT"]
    );
    assert_eq!(row("lazy")[2..], ["idle", "-", "-", "-", "0", "0", "-", "0", "-"]);
    let shop = row("shop");
    assert_eq!(shop[2..4], ["ready", &host.pid_of("shop").to_string()]);
    assert!(shop[4].ends_with('s') && shop[5].ends_with("iB"), "{text}");
    assert_eq!(shop[6..10], ["2", "1", "-", "1"]);
    assert_mentions(shop[10], &["s ago: exited with code 7"]);
}
