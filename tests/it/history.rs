//! The history of recent calls: `lf calls`, and `/v1/calls`.

use serde_json::{Value, json};

use crate::harness::issuer::{EXPIRED, FAR_FUTURE};
use crate::harness::{
    Client, Host, Project, Response, assert_mentions, assert_omits, eventually, wait_for,
};
use crate::outbound::{get, post};
use crate::refresh::signed_in;

fn id_of(answer: &Response) -> &str {
    answer.headers.get("lf-call-id").unwrap_or_else(|| panic!("no id on {answer:?}"))
}

#[track_caller]
fn record_of(host: &Client, answer: &Response) -> Value {
    get(host, &format!("/v1/calls/{}", id_of(answer)))
}

fn calls(host: &Client, query: &str) -> Vec<Value> {
    get(host, &format!("/v1/calls?{query}"))["calls"].as_array().unwrap().clone()
}

fn fail(host: &Client, module: &str, message: &str) -> Response {
    let answer = json!({"ok": false, "error": {"code": "out_of_stock", "message": message}});
    host.call(module, "echo", json!({"reply": {"body": answer.to_string()}}))
}

fn capturing(project: &Project) -> Host {
    Host::adopt(project, project.spawn("up --capture")).started()
}

fn longest_wait(call: &Value) -> &str {
    let parts = ["waitingMs", "limiterMs", "refreshMs", "moduleMs"];
    let ms = |part: &&str| call["timings"][*part].as_f64().unwrap();
    parts.into_iter().max_by(|a, b| ms(a).total_cmp(&ms(b))).unwrap()
}

#[test]
fn a_failed_calls_answer_and_log_line_lead_to_its_record() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();

    let answer = fail(&host, "shop?run=order-7", "none left");

    let (id, mut call) = (id_of(&answer), record_of(&host, &answer));
    host.process.logged(&format!("none left ({id})"));
    assert!(call["timings"].take()["totalMs"].as_f64().unwrap() > 0.0);
    call["startedAt"].take().as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(
        call,
        json!({
            "id": id, "startedAt": null, "module": "shop", "method": "echo", "run": "order-7", "internal": false,
            "outcome": "module_error", "dispatched": true, "timings": null, "captured": false,
            "error": {"code": "out_of_stock", "message": "none left"},
        })
    );
    assert_mentions(
        project.lf("calls shop --failed").exits(0).stdout,
        &[id, "echo", "out_of_stock", "none left"],
    );
    assert_mentions(
        project.lf(&format!("calls show {id}")).exits(0).stdout,
        &["order-7", "in the module"],
    );
    assert_mentions(project.lf("calls show call_0").exits(1).stderr, &["no such call"]);
    assert_mentions(project.lf("calls shap").exits(1).stderr, &["did you mean `shop`"]);
}

#[test]
fn every_route_that_calls_gives_the_id_of_its_last_call() {
    let project = Project::new().bundled();
    let host = project.up();
    let write = json!({"recordType": "Company", "fields": {"Name": "Larch"}}).to_string();
    let action = json!({"input": {"name": "Vireo"}}).to_string();
    // The lean server leaves a chunked body to hyper.
    let body = r#"{"method":"listEntryPoints"}"#;
    let chunked = host.begin("POST", "/v1/modules/acme_crm", "transfer-encoding: chunked");

    let answers = [
        (
            chunked.write(format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len())).response(),
            "listEntryPoints",
        ),
        (host.request("POST", "/v1/modules/acme_crm/write", &write), "createRecord"),
        (host.request("POST", "/v1/actions/acme_crm.create_company", &action), "invokeAction"),
    ];

    for (answer, method) in answers {
        assert_eq!(record_of(&host, &answer)["method"], method);
    }
    assert_eq!(host.request("GET", "/v1/modules", "").headers.get("lf-call-id"), None);
}

#[test]
fn a_failure_outlasts_any_number_of_successes_and_of_other_modules_failures() {
    let project = Project::new().rogue("shop", &[]).rogue("noisy", &[]);
    let host = project.up();
    let (early, failed) = (host.call("shop", "echo", json!({})), fail(&host, "shop", "none left"));
    let cursor = get(&host, "/v1/calls")["next"].clone();

    for _ in 0..1025 {
        host.call("shop", "echo", json!({})).result();
        host.call("noisy", "nonesuch", json!({})).error("method_not_implemented");
    }

    assert_eq!(record_of(&host, &failed)["outcome"], "module_error");
    host.request("GET", &format!("/v1/calls/{}", id_of(&early)), "").expect(404);
    assert_eq!(calls(&host, "failed=true&module=shop").len(), 1);
    assert_eq!(calls(&host, "failed=true&module=noisy&limit=5000").len(), 1000);
    assert_eq!(get(&host, &format!("/v1/calls?after={cursor}"))["missed"], true);
    assert_eq!(
        get(&host, &format!("/v1/calls?after={cursor}&failed=true&module=shop"))["missed"],
        false
    );
}

#[test]
fn a_call_that_times_out_says_what_it_was_waiting_for() {
    let (issuer, project) = signed_in(EXPIRED);
    let project =
        project.declaring("bank", json!({"limits": [{"scope": "module", "concurrent": 1}]}));
    let project = project.rogue("slow", &["await=never"]).rogue("stuck", &[]);
    issuer.hold(true);
    let host = project.launch();
    for name in ["shop", "bank", "stuck"] {
        host.wait_for_state(name, "ready");
    }
    let _held = host.hold(&project, "bank", "gate");
    let timed_out = |module: &str| {
        let answer = host.perform(&format!("{module}?timeout=1s"), &["await=never"]).response();
        let call = record_of(&host, &answer);
        (longest_wait(&call).to_owned(), call["dispatched"] == true)
    };

    let seen =
        crate::harness::in_parallel(4, |index| timed_out(["slow", "bank", "shop", "stuck"][index]));

    let expected =
        [("waitingMs", false), ("limiterMs", false), ("refreshMs", false), ("moduleMs", true)];
    assert_eq!(seen, expected.map(|(part, is_sent)| (part.to_owned(), is_sent)));
}

#[test]
fn a_call_names_its_connection_and_token_even_if_that_is_refused() {
    let (_issuer, project) = signed_in(FAR_FUTURE);
    let host = project.up();
    let scope = json!({"modules": ["shop"], "using": ["*"], "readOnly": true});
    let token = post(&host, "/v1/tokens", json!({"name": "reader", "scope": scope}));
    let reader = host.with_token(token["token"].as_str());

    let by_default = record_of(&host, &host.call("shop", "echo", json!({})));
    let refused = record_of(&host, &reader.call("shop", "echo", json!({})).expect(403));

    assert_eq!((&by_default["connection"], by_default.get("token")), (&json!("alice"), None));
    let seen = ["token", "method", "outcome", "dispatched"].map(|key| refused[key].clone());
    assert_eq!(json!(seen), json!(["reader", "echo", "insufficient_scope", false]));
    reader.request("GET", "/v1/calls", "").expect(403);
}

#[test]
fn a_caller_that_leaves_and_the_hosts_own_calls_are_in_the_history() {
    let manifest = json!({"methods": ["echo", "poll"], "poll": {"intervalSeconds": 3600}});
    let project =
        Project::new().config("listens: {all: {module: shop}}").declaring("shop", manifest);
    project.rogues.script("shop", "poll", json!({"ok": true, "result": {"events": []}}));
    let host = capturing(&project);

    drop(host.hold(&project, "shop", "gate"));

    let find = |method: &str| {
        wait_for("it is listed", || {
            calls(&host, "").into_iter().find(|call| call["method"] == method)
        })
    };
    assert_eq!(
        (&find("echo")["outcome"], &find("echo")["dispatched"]),
        (&json!("abandoned"), &json!(true))
    );
    assert_eq!(
        (&find("poll")["internal"], &find("poll")["captured"]),
        (&json!(true), &json!(false))
    );
}

#[test]
fn params_are_kept_only_while_someone_asks_for_them() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let echo = || record_of(&host, &host.call("shop", "echo", json!({"card": "4242"})));
    assert_omits(echo(), &["4242"]);

    let follower = project.spawn("calls -f --capture --json");
    follower.logged("waiting for new calls");
    let kept = echo();

    assert_eq!(kept["params"], json!({"text": r#"{"card":"4242"}"#, "bytes": 15, "cut": false}));
    assert_eq!(kept["result"], kept["params"]);
    eventually("the follower prints it", || {
        follower.stdout().contains(kept["id"].as_str().unwrap())
    });
    assert_omits(json!(calls(&host, "")), &["4242"]);
    drop(follower);
    eventually("capturing ends", || echo()["captured"] == false);
}

#[test]
fn what_is_kept_is_masked_before_it_is_cut() {
    let (_issuer, project) = signed_in(FAR_FUTURE);
    let host = capturing(&project);
    let token = project.read(".lf/api-token").trim().to_owned();
    let echo = |params: Value| record_of(&host, &host.call("shop", "echo", params));

    let inspected = record_of(&host, &host.call("shop", "inspect", json!({"mine": token})));
    let at_the_cut =
        echo(json!({"a": format!("{} {token}{}", "é".repeat(8170), " x".repeat(100))}));
    let huge = echo(json!({"a": "x".repeat(2 << 20)}));
    let failed =
        record_of(&host, &fail(&host, "shop", &format!("access-0 {token} {}", "y".repeat(9000))));

    assert_mentions(&inspected["result"], &["access_token", "[secret]"]);
    for call in [&inspected, &at_the_cut, &failed] {
        assert_omits(call, &["access-0", &token[..12]]);
    }
    assert_eq!((&at_the_cut["params"]["cut"], at_the_cut.get("command")), (&json!(true), None));
    assert!(at_the_cut["params"]["text"].as_str().unwrap().len() <= 16 << 10);
    assert_eq!(huge["params"], json!({"text": "", "bytes": (2 << 20) + 8, "cut": true}));
    assert!(failed["error"]["message"].as_str().unwrap().len() < 2100);
}

#[test]
fn a_captured_call_is_made_again_by_its_command_whatever_its_params_hold() {
    let project = Project::new().rogue("shop", &[]);
    let host = capturing(&project);
    let params = json!({"text": "it's $(touch pwned) `x` \"q\"\n\u{1b}[31m\u{9b}é", "n": 9007199254740993_u64});
    let answer = host.call("shop", "echo", params.clone());

    let command = project.lf(&format!("calls show {} --command", id_of(&answer))).exits(0).stdout;
    let shown = project.lf(&format!("calls show {}", id_of(&answer))).exits(0).stdout;

    let script = format!("lf() {{ '{}' \"$@\"; }}; {}", env!("CARGO_BIN_EXE_lf"), command.trim());
    let again = project.program("sh").args(["-c", &script]).output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&again.stdout).unwrap(), params);
    assert!(!project.path("pwned").exists());
    assert_omits(shown, &["\u{1b}", "\u{9b}"]);
}

#[test]
fn a_follower_gets_each_call_once_and_goes_on_after_a_restart() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let start = get(&host, "/v1/calls")["next"].clone();
    let waiting = host.send("GET", &format!("/v1/calls?after={start}&wait=30s&limit=2"), "");

    let made = [(); 5].map(|()| id_of(&host.call("shop", "echo", json!({}))).to_owned());

    let (mut page, mut seen) = (waiting.response().json(), Vec::new());
    while let Some(listed) = page["calls"].as_array().filter(|listed| !listed.is_empty()) {
        seen.extend(listed.iter().map(|call| call["id"].as_str().unwrap().to_owned()));
        page = get(&host, &format!("/v1/calls?after={}&limit=2", page["next"]));
    }
    assert_eq!(seen, made);
    let host = host.crash(&project);
    let later = host.call("shop", "echo", json!({}));
    assert_eq!(calls(&host, &format!("after={}", page["next"]))[0]["id"], id_of(&later));
}

#[test]
fn a_follower_ends_without_an_error_when_the_host_does() {
    let project = Project::new().rogue("shop", &[]);
    let _host = project.up();
    let follower = project.spawn("calls -f");
    follower.logged("waiting for new calls");

    project.lf("down").exits(0);

    follower.wait().exits(0);
}
