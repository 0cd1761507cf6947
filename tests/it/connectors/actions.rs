//! Running actions: what is sent, how often, and what the caller is told.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use super::{act, connect, desk, publishing, shop, summary};
use crate::dispatched::{CLAIMS, claiming};
use crate::harness::{Project, assert_mentions, assert_omits};
use crate::outbound::claim_next;
use crate::outbound::peers::{Gate, Shop, ok};

const INVOKE: &str = "invokeAction";

fn error(code: &str) -> String {
    json!({"ok": false, "error": {"code": code, "message": "no", "data": {"n": 1}}}).to_string()
}

/// A project whose module is a process that passes each call on to `provider`.
fn relaying(provider: &Shop, steps: &[&str]) -> Project {
    let (project, relay) =
        (publishing(provider, &desk(""), ""), format!("relay={}", provider.url()));
    project.rewrite("shop", &[&[&*relay], steps].concat(), "connector: connector.json");
    project
}

#[test]
fn an_input_is_completed_and_closed_before_anything_is_sent() {
    let shop = shop();
    shop.on(INVOKE, |_, _| ok(r#"{"id":"t1"}"#));
    let project = publishing(&shop, &desk(""), "");
    let host = project.up();
    for (action, input, said) in [
        ("find", json!({"limt": 1}), "input.limt: is not declared; did you mean `limit`"),
        ("find", json!({"site": "x"}), "input.site: is not declared"),
        ("find", json!({"limit": 0}), "input.limit: expected at least 1"),
        ("find", json!({"filter": {"any": [{"text": 5}]}}), "input.filter.any[0].text"),
        ("open", json!({"key": "mine"}), "input.key: is reserved"),
        ("open", json!([]), "input: expected object"),
    ] {
        let outcome = act(&host, action, json!({"input": input}));
        assert_eq!(summary(&outcome), "failure lf.invalid_input fatal 0");
        assert_mentions(outcome["message"].as_str().unwrap(), &[said]);
    }
    assert_eq!(shop.calls(INVOKE).len(), 0);

    let outcome = act(&host, "find", json!({"timeout": "20s"}));
    assert_eq!(outcome, json!({"status": "success", "output": {"id": "t1"}, "attempts": 1}));
    let sent = json!({
        "action": "find",
        "input": {"limit": 10},
        "connection": {"site": "acme.desk.example", "page_size": 50},
        "context": {"step": "desk.find", "attempt": 1, "timeoutMs": 20_000, "dryRun": false},
    });
    assert_eq!(shop.calls(INVOKE), [sent]);
    assert_eq!(
        shop.requests().pop().unwrap().json()["credential"]["fields"]["api_key"],
        "key-of-alice"
    );
    assert_mentions(
        host.request("POST", "/v1/actions/desk.fnd", "{}").expect(404).body,
        &["desk.find"],
    );
}

#[test]
fn a_code_is_classified_by_its_best_match_and_retried_only_if_that_is_safe() {
    let shop = shop();
    let project = publishing(&shop, &desk(""), "");
    let host = project.up();
    for (action, code, expected) in [
        ("open", "quota.daily", "failure quota.daily fatal 1"),
        ("open", "quota.hourly", "failure quota.hourly retryable 3"),
        ("open", "quota.burst.a", "failure quota.burst.a fatal 1"),
        ("open", "503", "failure 503 retryable 3"),
        ("open", "500", "failure 500 fatal 1"),
        ("open", "quota", "ambiguous quota unknown 3"),
        ("reply", "busy", "failure busy retryable 3"),
        ("reply", "unsure", "ambiguous unsure unknown 1"),
        ("reply", "other", "ambiguous other unknown 1"),
        ("find", "other", "failure other retryable 2"),
    ] {
        shop.on(INVOKE, move |_, _| error(code));
        let before = shop.calls(INVOKE).len();
        let outcome = act(&host, action, json!({}));
        assert_eq!((&*summary(&outcome), &outcome["details"]), (expected, &json!({"n": 1})));
        assert_eq!(outcome["attempts"], shop.calls(INVOKE).len() - before);
    }

    shop.on(INVOKE, |p, _| error(if p["context"]["attempt"] == 1 { "lost" } else { "500" }));
    assert_eq!(summary(&act(&host, "open", json!({}))), "ambiguous lost unknown 2");
    assert_mentions(
        project.lf("action desk.open").exits(3).stderr,
        &["may or may not", "--idempotency-key"],
    );
    shop.on(INVOKE, |_, _| error("quota.daily"));
    assert_mentions(project.lf("action desk.open").exits(1).stderr, &["The day's quota is spent"]);
}

#[test]
fn an_output_is_always_decoded_and_validated_when_that_is_promised() {
    let shop = shop();
    let project = publishing(&shop, &desk(""), "");
    let host = project.up();
    for (action, result, is_valid) in [
        (
            "find",
            json!({"id": "t", "opened_at": "2026-01-31T09:00:00+01:00", "custom": {"a b": 1}}),
            true,
        ),
        ("find", json!({}), false),
        ("find", json!({"id": "t", "extra": 1}), false),
        ("find", json!({"id": "t", "replies": [{"id": "u", "state": "lost"}]}), false),
        ("open", json!({"id": 7, "extra": 1}), true),
        ("open", json!({"id": "t", "due": "tomorrow"}), false),
    ] {
        let answer = ok(&result);
        shop.on(INVOKE, move |_, _| answer.clone());
        let outcome = act(&host, action, json!({}));
        match is_valid {
            true => assert_eq!(outcome["output"], result, "{outcome}"),
            false => assert_eq!(summary(&outcome), "failure invalid_output fatal 1", "{result}"),
        }
    }
    assert_eq!(act(&host, "reply", json!({})), json!({"status": "success", "attempts": 1}));
}

#[test]
fn a_dry_run_sends_only_reads_and_delegating_writes() {
    let shop = shop();
    shop.on(INVOKE, |_, _| ok(r#"{"id":"t"}"#));
    let project = publishing(&shop, &desk(""), "");
    let host = project.up();
    let outcomes = ["find", "open", "reply"]
        .map(|action| summary(&act(&host, action, json!({"dryRun": true}))));
    assert_eq!(outcomes, ["success 1", "success 1", "suppressed 0"]);
    assert_eq!(
        Vec::from_iter(shop.calls(INVOKE).iter().map(|call| &call["context"]["dryRun"])),
        [true; 2]
    );
}

#[test]
fn a_write_is_not_sent_again_because_its_module_says_that_it_was_never_sent() {
    let shop = shop();
    let project = publishing(&shop, &desk(""), "");
    let host = project.up();
    let codes = ["timeout", "module_unavailable", "transport", "rate_limited"];

    for (code, claim) in codes.into_iter().zip(CLAIMS) {
        shop.on(INVOKE, move |_, _| claiming(code, claim));
        assert_eq!(summary(&act(&host, "reply", json!({}))), format!("ambiguous {code} unknown 1"));
    }
    assert_eq!(shop.calls(INVOKE).len(), codes.len());
}

#[test]
fn a_timeout_leaves_doubt_only_about_a_write_that_was_sent() {
    let provider = shop();
    provider.on(INVOKE, |_, _| {
        loop {
            std::thread::park();
        }
    });
    let project = relaying(&provider, &["await=start"]);
    let host = project.launch();
    let timed = |action, timeout| summary(&act(&host, action, json!({"timeout": timeout})));
    assert_eq!(timed("reply", "20ms"), "failure timeout retryable 3");
    host.process.logged("attempt 3: retryable failure `timeout` (timeout 20ms, dispatched: false)");

    project.rogues.open("start");
    host.wait_for_state("shop", "ready");
    assert_eq!(timed("find", "20ms"), "failure timeout retryable 2");
    assert_eq!(timed("reply", "2s"), "ambiguous timeout unknown 1");
    host.process.logged("desk.reply attempt 1: ambiguous `timeout` (timeout 2s, dispatched: true)");
}

#[test]
fn after_a_kill_only_a_keyed_write_is_sent_again() {
    for (action, expected, sent) in
        [("reply", "ambiguous lf.transport unknown 1", 1), ("open", "success 2", 2)]
    {
        // The module relays to its provider, which writes once for each key and answers slowly.
        let (provider, writes, gate) =
            (shop(), Arc::<Mutex<BTreeSet<String>>>::default(), Gate::default());
        let (written, slow) = (Arc::clone(&writes), gate.clone());
        provider.on(INVOKE, move |params, earlier| {
            let key = params["input"]["key"].as_str().map_or(earlier.to_string(), Into::into);
            written.lock().unwrap().insert(key);
            (earlier == 0).then(|| slow.wait());
            ok(r#"{"id":"t"}"#)
        });
        let project = relaying(&provider, &[]);
        let host = project.up();
        let asked =
            host.send("POST", &format!("/v1/actions/desk.{action}"), r#"{"idempotencyKey": "k"}"#);
        provider.is_asked(INVOKE, 1);
        kill(host.pid_of("shop"), Signal::SIGKILL).unwrap();

        assert_eq!(summary(&asked.response().json()), expected);
        gate.open();
        host.wait_for_state("shop", "ready");
        assert_eq!((provider.calls(INVOKE).len(), writes.lock().unwrap().len()), (sent, 1));
    }
}

#[test]
fn sensitive_values_reach_the_caller_but_no_log_recording_or_history() {
    let shop = shop();
    shop.on(INVOKE, |params, earlier| match earlier {
        0 => json!({"ok": false, "error": {"code": "503", "message": params["input"].to_string()}})
            .to_string(),
        _ => ok(r#"{"id":"t","receipt":"marked-receipt"}"#),
    });
    let project = publishing(&shop, &desk(""), "");
    let host = crate::harness::Host::adopt(
        &project,
        project.spawn("up --record runs.jsonl --capture --log-level debug"),
    )
    .started();
    let request = json!({"input": {"pin": "marked-pin"}});
    assert_eq!(act(&host, "open", request.clone())["output"]["receipt"], "marked-receipt");
    let calls = project.lf("calls --json").exits(0).json()["calls"].take();
    let show = |call: &Value| project.lf(&format!("calls show {}", call["id"].as_str().unwrap()));
    let history = String::from_iter(calls.as_array().unwrap().iter().map(|call| show(call).stdout));
    assert_mentions(&history, &["503", "\"pin\"", "\"receipt\""]);
    assert_omits(history, &["marked-", "key-of-alice"]);
    project.lf("down").exits(0);
    let kept = project.read("runs.jsonl");
    assert_mentions(&kept, &["invokeAction", "[secret]"]);
    assert_omits(kept + &host.process.stderr(), &["marked-", "key-of-alice"]);

    project.write(
        "externals/shop/lf-external.yaml",
        "name: shop\nreplay: ../../runs.jsonl\nconnector: connector.json",
    );
    connect(&project, "");
    assert_eq!(summary(&act(&project.up(), "open", request)), "success 2");
}

#[test]
fn an_output_of_the_wrong_shape_is_not_recorded() {
    let shop = shop();
    shop.on(INVOKE, |_, _| ok(r#"[{"id":"t","receipt":"marked-receipt"}]"#));
    let project = publishing(&shop, &desk(""), "");
    let host = crate::harness::Host::adopt(&project, project.spawn("up --record runs.jsonl"));
    let host = host.started();
    // This action does not declare validated output, so it succeeds.
    assert_eq!(act(&host, "open", json!({}))["output"][0]["receipt"], "marked-receipt");
    project.lf("down").exits(0);
    assert_mentions(project.read("runs.jsonl"), &["invokeAction"]);
    assert_omits(project.read("runs.jsonl"), &["marked-"]);
}

#[test]
fn the_bundled_crm_has_a_read_two_writes_and_a_trigger() {
    let project = Project::new()
        .bundled()
        .config("listens: {new: {module: acme_crm, trigger: company_created}}");
    let run = |args: &str| project.lf(&format!("action acme_crm.{args}"));
    let output = |args: &str| -> Value { run(args).exits(0).json()["output"].take() };
    let company = json!({"id": "company-1", "name": "Vireo"});
    for _ in 0..2 {
        assert_eq!(output(r#"create_company '{"name": "Vireo"}' --key a"#), company);
    }
    assert_eq!(output(r#"get_company '{"id": "company-1"}'"#), company);
    assert_eq!(
        summary(&run(r#"get_company '{"id": "company-2"}'"#).exits(1).json()),
        "failure not_found fatal 1"
    );
    assert_eq!(
        output(r#"add_comment '{"company": "company-1", "text": "hi"}'"#)["id"],
        "comment-1"
    );

    let receipts = claim_next(&project.up(), "new");
    assert_eq!(
        Vec::from_iter(receipts.iter().map(|receipt| &receipt["event"]["payload"]["name"])),
        ["Vireo"]
    );
    assert_mentions(
        project.lf("catalog acme_crm").stdout,
        &["acme_crm.create_company", "keyed", "company_created"],
    );
}
