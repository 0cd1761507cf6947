//! Each failure that `prometheus/alerts.yaml` watches for shows in the metrics that its rule names.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::issuer::EXPIRED;
use crate::harness::{
    Door, Endpoint, Host, Pending, Process, Project, Spy, assert_mentions, eventually, repository,
    wait_for,
};
use crate::inbound::{Hook, hex_hmac};
use crate::observing::{fail_with, sample, scrape};
use crate::outbound::peers::Server;
use crate::refresh::signed_in;

const RULES: &str = "prometheus/alerts.yaml";

/// Waits until the scrape has each of these lines, which are written with `'` for `"`.
#[track_caller]
fn shows(host: &Host, lines: &[&str]) {
    for line in lines.iter().map(|line| line.replace('\'', "\"")) {
        eventually(&line, || scrape(host).lines().any(|found| found == line));
    }
}

fn failure(code: &str) -> Value {
    json!({"ok": false, "error": {"code": code, "message": "on purpose", "retryable": false}})
}

/// Runs a host on which most things fail. `shop`'s subscription and poll work once their scripts do.
fn troubled() -> (Project, Host) {
    let methods = ["ensureEventSubscription", "preprocessInbound", "poll"];
    let shop = json!({"methods": methods, "poll": {"intervalSeconds": 3600}});
    let inbound = json!({"providerKey": "bank", "scheme": "remote"});
    let bank = json!({"methods": ["inspect", "preprocessInbound"], "inbound": inbound});
    let application = Server::answering(500).url;
    let config = format!(
        "publicUrl: https://lf.example
deliveries: {{maxWaiting: 2, retryAfter: []}}
processes: {{job: {{command: 'false', restart: never}}}}
listens:
  orders: {{module: shop, every: 100ms}}
  payments: {{module: bank, fire: {{url: '{application}'}}}}
  unfit: {{module: bank, every: 1h}}"
    );
    let project = Project::new().config(&config).declaring("shop", shop).declaring("bank", bank);
    let project = project.rogue("broken", &["exit=3"]).secrets(
        "shop_app: {module: shop, webhook_secret: key}\nbank_app: {module: bank, webhook_secret: key}",
    );
    for method in ["ensureEventSubscription", "poll"] {
        project.rogues.script("shop", method, failure("internal"));
    }
    project.rogues.script("bank", "preprocessInbound", failure("internal"));
    let host = project.up();
    let events = json!({"events": [{"payload": 1}, {"payload": 2}]});
    Door::push(&host, "bank", "emit").post(events).expect(202);
    let signature = ("x-listen-fire-signature", &*hex_hmac("key", "1"));
    Hook::at(&host.tcp, "bank/bank_app").post(&[signature], "1").expect(200);
    (project, host)
}

#[test]
fn a_module_is_down_only_while_it_should_be_ready() {
    let project = Project::new().rogue("shop", &["if=broken:exit=3"]);
    let project = project.rogue_with("lazy", &[], "start: lazy");
    let host = project.up();
    shows(&host, &["lf_module_down{module='shop'} 0", "lf_module_down{module='lazy'} 0"]);

    project.lf("stop shop").exits(0);
    shows(&host, &["lf_module_down{module='shop'} 0", "lf_module_ready{module='shop'} 0"]);
    project.rogues.open("broken");
    project.lf("start shop").exits(1);
    shows(&host, &["lf_module_down{module='shop'} 1"]);
    project.rogues.close("broken");
    shows(&host, &["lf_module_down{module='shop'} 0"]);
}

#[test]
fn failing_events_show_until_they_are_mended() {
    let (project, host) = troubled();
    shows(
        &host,
        &[
            "lf_process_down{process='job'} 1",
            "lf_receipts_dead{listen='payments'} 2",
            "lf_receipts_dead{listen='orders'} 0",
            "lf_deliveries_dead{module='bank'} 1",
            "lf_deliveries_pending{module='bank'} 0",
            "lf_subscriptions_failing{module='shop'} 1",
            "lf_subscriptions_failing{module='bank'} 0",
            "lf_schedules_failing{module='shop',kind='poll'} 1",
            "lf_listen_failing{listen='unfit'} 1",
            "lf_listen_failing{listen='payments'} 0",
            "lf_queue_waiting{queue='listen/payments'} 2",
            "lf_queue_waiting{queue='webhook/bank/bank_app'} 1",
            "lf_queue_max_waiting 2",
        ],
    );

    project.lf("events list --state dead").exits(0);
    project.lf("events discard --listen payments").exits(0);
    project.lf("webhooks discard --module bank").exits(0);
    let ok = |result| json!({"ok": true, "result": result});
    let subscribed = json!({"externalId": "1", "secret": "key"});
    project.rogues.script("shop", "ensureEventSubscription", ok(subscribed));
    project.rogues.script("shop", "poll", ok(json!({"events": []})));

    shows(
        &host,
        &[
            "lf_receipts_dead{listen='payments'} 0",
            "lf_deliveries_dead{module='bank'} 0",
            "lf_subscriptions_failing{module='shop'} 0",
            "lf_schedules_failing{module='shop',kind='poll'} 0",
        ],
    );
    assert_eq!(sample(&host, "lf_queue_waiting{queue='listen/payments'}"), None);
}

#[test]
fn a_refused_connection_shows_at_once_and_until_it_is_changed() {
    let (issuer, project) = signed_in(EXPIRED);
    let host = project.up();
    let refused = || sample(&host, "lf_connections_failing{module='shop',health='refused'}");
    assert_eq!(refused(), Some(0.0));

    issuer.fail(400, json!({"error": "invalid_grant"}));
    host.call("shop", "inspect", json!({})).error("credential_refused");
    assert_eq!(refused(), Some(1.0));

    project.lf("credential update alice --set refresh_token=another").exits(0);
    assert_eq!(refused(), Some(0.0));
}

#[test]
fn a_refused_key_is_counted_from_zero() {
    let credential = json!({"name": "key", "kind": "static", "fields": [{"name": "api_key"}]});
    let project = Project::new().declaring("shop", json!({"credentials": [credential]}));
    let project = project.secrets("alice: {module: shop, credential: key, api_key: the-old-key}");
    let host = project.up();
    let refusals = || sample(&host, "lf_credential_refusals_total{module='shop'}");
    assert_eq!(refusals(), Some(0.0));

    for code in ["credential_refused", "not_found", "unauthorized"] {
        fail_with(&host, code, "no");
    }

    assert_eq!(refusals(), Some(2.0));
}

#[test]
fn a_store_that_fails_shows_and_its_backlogs_are_not_called_empty() {
    let spy = Spy::store();
    let project = spy.project(&[]).rogue("shop", &[]);
    let project = project.config("core: {store: spy}\nlistens: {all: {module: shop}}");
    let host = project.up();
    shows(&host, &["lf_store_up 1", "lf_receipts_dead{listen='all'} 0"]);

    project.rogues.script("spy", "kv.set", failure("module_error"));
    Door::kv_route(&host, "shop").post(json!({"op": "set", "key": "k", "value": 1})).expect(503);
    shows(&host, &["lf_store_up 0", "lf_receipts_dead{listen='all'} 0"]);
    project.rogues.close("spy.kv.set");
    shows(&host, &["lf_store_up 1"]);

    project.rogues.script("spy", "queue.count", failure("module_error"));
    shows(&host, &["lf_store_up 0"]);
    assert_eq!(sample(&host, "lf_receipts_dead{listen='all'}"), None);
}

#[test]
fn connections_are_listed_once_for_many_scrapes_and_a_failure_shows() {
    let spy = Spy::store();
    let project = spy.project(&[]).rogue("shop", &[]);
    let host = project.up();
    let listings = || {
        let requests = Spy::requests(&project, "kv.list");
        requests.iter().filter(|request| request["params"]["prefix"] == "connection/").count()
    };

    project.rogues.script("spy", "kv.list", failure("module_error"));
    shows(&host, &["lf_connections_readable 0"]);
    project.rogues.close("spy.kv.list");
    let before = listings();
    for _ in 0..3 {
        assert_eq!(sample(&host, "lf_connections_readable"), Some(1.0));
    }

    assert_eq!(listings(), before + 1);
}

#[test]
fn the_manual_has_a_row_and_promtool_a_test_for_each_alert() {
    let read = |path| fs::read_to_string(repository(path)).unwrap();
    let rules: Value = serde_yaml::from_str(&read(RULES)).unwrap();
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        let name = rule["alert"].as_str().unwrap();
        let is_critical = rule["labels"]["severity"] == "critical";
        let cell = if is_critical { format!("**{name}**") } else { format!(" {name}") };
        assert_mentions(read("docs/alerts.md"), &[&cell]);
        assert_mentions(read("prometheus/alerts.test.yaml"), &[&format!("- alertname: {name}\n")]);
    }
}

fn prometheus_program(project: &Project, name: &str) -> Command {
    project.program(repository("target/ci-tools/prometheus/usr/bin").join(name))
}

/// Runs Prometheus with the manual's configuration, pointed at `host`.
fn start_prometheus(project: &Project, host: &Host) -> (Process, Endpoint) {
    let manual = fs::read_to_string(repository("docs/alerts.md")).unwrap();
    let config = manual.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap();
    let config = config
        .replace("/usr/share/lf-host/", &repository("").to_string_lossy())
        .replace("/etc/prometheus/lf-token", ".lf/api-token")
        .replace(":4100", &format!(":{}", host.tcp.endpoint.port()));
    let pace = "global: {scrape_interval: 1s, evaluation_interval: 1s}";
    project.write("prometheus.yml", &format!("{config}{pace}"));
    let process = Process::spawn(prometheus_program(project, "prometheus").args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=samples",
        "--web.listen-address=127.0.0.1:0",
    ]));
    let log = process.logged("Server is ready to receive web requests");
    let mut ports = log.split("address=127.0.0.1:").filter_map(|rest| {
        rest.split_whitespace().next()?.parse::<u16>().ok().filter(|&port| port != 0)
    });
    (process, Endpoint::Tcp(ports.next().unwrap()))
}

#[test]
#[ignore = "needs Prometheus, which .ci/run unpacks"]
fn prometheus_raises_the_alerts_of_a_troubled_host_and_then_of_its_end() {
    let (project, host) = troubled();
    let (_process, prometheus) = start_prometheus(&project, &host);
    // The answer includes the alerts that are still waiting out their `for`.
    let raised = || {
        // With HTTP/1.1, a long answer would come in chunks.
        let asked = Pending(prometheus.connect()).write("GET /api/v1/alerts HTTP/1.0\r\n\r\n");
        let answer = std::io::read_to_string(asked.0).unwrap();
        let mut answer: Value = answer.split_once("\r\n\r\n").unwrap().1.parse().unwrap();
        let alerts: Vec<Value> = serde_json::from_value(answer["data"]["alerts"].take()).unwrap();
        let summary = |alert: &Value| alert["annotations"]["summary"].as_str().map(str::to_owned);
        BTreeSet::from_iter(alerts.iter().filter_map(summary))
    };

    for summary in [
        "Module broken is down",
        "Module broken keeps restarting",
        "Most calls to module broken get no answer",
        "Process job is down",
        "Listen payments has dead receipts: 2",
        "Module bank has dead webhook deliveries: 1",
        "Module shop has failing subscriptions: 1",
        "Module shop has failing poll runs",
        "Listen unfit does not work",
        "Queue listen/payments is 100% full",
    ] {
        wait_for(summary, || {
            project.lf("start broken").exits(1);
            host.call("broken", "inspect", json!({})).error("module_unavailable");
            raised().take(summary)
        });
    }

    let down = format!("The lf host at 127.0.0.1:{} cannot be scraped", host.tcp.endpoint.port());
    assert!(!raised().contains(&down));
    project.lf("down").exits(0);
    eventually(&down, || raised().contains(&down));
}

#[test]
#[ignore = "needs promtool, which .ci/run unpacks"]
fn promtool_accepts_a_scrape_that_has_every_metric_of_the_rules() {
    let (project, host) = troubled();
    shows(&host, &["lf_schedules_failing{module='shop',kind='poll'} 1"]);

    let text = host.begin("GET", "/metrics", "accept: text/plain").response().expect(200);

    assert_mentions(&text.headers["content-type"], &["text/plain; version=0.0.4"]);
    let check = Process::spawn(prometheus_program(&project, "promtool").args(["check", "metrics"]));
    check.feed(&text.body).wait().exits(0);
    let rules = fs::read_to_string(repository(RULES)).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("lf_")) {
        assert_mentions(&text.body, &[&format!("# TYPE {name} ")]);
    }
}
