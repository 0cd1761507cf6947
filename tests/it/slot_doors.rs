//! The `models`, `ocr` and `browser` doors, with a rogue in each slot.

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::harness::{Door, Host, Project, assert_mentions, assert_omits, eventually};

const MODELS: &[&str] = &["models.call", "models.prices"];
const BROWSER: &[&str] = &["browser.open", "browser.page", "browser.close", "inspect"];
const KEY: &str = "sk-never-to-be-seen";

/// A project in which the rogue `mock` fills `slot`, beside the rogues `shop` and `plain`.
fn filled(slot: &str, methods: &[&str], yaml: &str) -> Project {
    let manifest = json!({"kind": "core", "name": "mock", "slot": slot, "methods": methods});
    with_callers(Project::new().config(&format!("core: {{{slot}: mock}}")))
        .rogue_with("mock", &[&format!("manifest={manifest}")], &format!("kind: core\n{yaml}"))
        .secrets(&format!("install: {{module: mock, api_key: {KEY}}}"))
}

fn with_callers(project: Project) -> Project {
    project.declaring("shop", json!({"hostModels": true})).rogue("plain", &[])
}

fn question() -> Value {
    json!({"label": "shop.name", "system": "Be brief.", "userMessage": "Name a colour."})
}

fn scan() -> Value {
    json!({"bytes": "AAEC", "contentType": "image/png", "label": "shop.scan"})
}

fn answers(project: &Project, method: &str, result: impl std::fmt::Display) {
    project.rogues.script("mock", method, format!(r#"{{"ok":true,"result":{result}}}"#));
}

fn fails(project: &Project, method: &str, code: &str, message: &str) {
    let error = json!({"code": code, "message": message});
    project.rogues.script("mock", method, json!({"ok": false, "error": error}));
}

/// The status of a request that promises `length` bytes and sends none.
fn status_before_the_body(door: &Door, length: usize) -> u16 {
    door.client.begin("POST", &door.path, &format!("content-length: {length}")).response().status
}

#[test]
fn a_model_call_and_its_result_pass_as_text() {
    let project = filled("models", MODELS, "");
    let host = project.up();
    let result = r#"{"text":"","data":{"z":12345678901234567890123,"a":1.10},"cost":[{"microdollars":812,"label":"acme/m"}],"usage":{"inputTokens":9,"outputTokens":2}}"#;
    let asked =
        r#"{"label":"l","system":"s","userMessage":"u","schema":{"z":{"maximum":1.50},"a":{}}}"#;
    answers(&project, "models.call", result);

    assert_eq!(Door::push(&host, "shop", "models").post(asked).expect(200).body, result);

    assert_eq!(project.rogues.asked("mock", "models.call"), [asked]);
    assert_eq!(project.rogues.calls("mock", "models.prices"), 0);
}

#[test]
fn a_door_refuses_a_stranger_before_the_body_and_a_bad_body_before_the_slot() {
    let project = filled("browser", BROWSER, "");
    let host = project.up();
    let other = Door::kv(&host, "plain").client.token;
    for name in ["models", "ocr", "browser"] {
        let door = Door::push(&host, "shop", name);
        for token in [None, Some("wrong"), other.as_deref()] {
            assert_eq!(status_before_the_body(&door.with_token(token), 10), 401, "{name}");
        }
        for body in ["", "{", "[]", r#"{"label": 1}"#] {
            door.refuses(body, 400, "bad_request");
        }
        door.client.request("GET", &door.path, "").expect(405);
    }
    let undeclared = Door::push(&host, "plain", "models");
    assert_eq!(status_before_the_body(&undeclared, 10), 401);
    assert_mentions(undeclared.refuses(question(), 401, "unauthorized"), &["hostModels"]);
}

#[test]
fn an_empty_slot_says_so() {
    let project = with_callers(Project::new());
    let host = project.up();
    for (door, body, status, word) in [
        ("models", question(), 502, "model_call_failed"),
        ("ocr", scan(), 503, "ocr_slot_empty"),
        ("browser", json!({"method": "browser.open"}), 503, "browser_slot_empty"),
    ] {
        let refusal = Door::push(&host, "shop", door).refuses(body, status, word);
        assert_mentions(refusal, &["is empty", &format!("core.{door}")]);
    }
    assert_omits(&host.inspect("shop")["env"], &["LF_BROWSER"]);
}

#[test]
fn a_remote_module_has_the_models_door_alone() {
    let project = Project::new();
    let remote = project.standalone_rogue("far", &[r#"manifest={"hostModels":true}"#], &[]);
    let port = remote.line_after("listening ");
    let project = project
        .module("far", &format!("url: http://127.0.0.1:{port}\nauth: {{kind: bearer, field: key}}"))
        .secrets("install: {module: far, key: far-secret}");
    let host = project.up();
    let door = |name| Door {
        client: host.tcp.with_token(Some("far-secret")),
        path: format!("/api/public/adapter/far/{name}"),
    };

    door("models").refuses(question(), 502, "model_call_failed");
    for name in ["ocr", "browser"] {
        assert_mentions(door(name).refuses(scan(), 401, "unauthorized"), &["that lf starts"]);
    }
}

#[test]
fn tokens_at_no_cost_pass_only_at_a_published_price_of_zero() {
    let project = filled("models", MODELS, "");
    let host = project.up();
    let door = Door::push(&host, "shop", "models");
    let status = |model: Option<&str>, label: Option<&str>, tokens: u32| {
        let cost: Vec<_> =
            label.iter().map(|label| json!({"microdollars": 0, "label": label})).collect();
        let usage = json!({"inputTokens": tokens, "outputTokens": 0});
        answers(&project, "models.call", json!({"text": "red", "cost": cost, "usage": usage}));
        let mut question = question();
        model.into_iter().for_each(|model| question["model"] = model.into());
        door.post(question).status
    };
    let (free, paid) = (json!({"input": 0, "output": 0}), json!({"input": 0, "output": 0.5}));

    answers(&project, "models.prices", json!({"prices": {"free": free, "paid": paid}}));
    assert_eq!(status(Some("free"), None, 5), 200);
    assert_eq!(status(None, Some("acme/free"), 5), 200);
    assert_eq!(status(None, None, 5), 200);
    assert_eq!(status(Some("paid"), None, 0), 200);
    assert_eq!(status(Some("paid"), None, 5), 502);
    assert_eq!(status(Some("unlisted"), None, 5), 502);
    assert_eq!(status(Some("free"), Some("acme/paid"), 5), 502);

    answers(&project, "models.prices", json!({"prices": {"paid": paid}}));
    assert_eq!(status(None, None, 5), 502);
    fails(&project, "models.prices", "method_not_implemented", "no prices");
    assert_mentions(door.refuses(question(), 502, "model_call_failed"), &["5 tokens at no cost"]);
}

#[test]
fn a_providers_throttle_is_told_and_holds_later_calls() {
    let project = filled("models", MODELS, "callTimeout: 30s");
    let host = project.up();
    let door = Door::push(&host, "shop", "models");
    let error =
        json!({"code": "rate_limited", "message": format!("429 for {KEY}"), "retryable": true});
    project.rogues.script(
        "mock",
        "models.call",
        json!({"ok": false, "error": error, "retryAfter": 3600, "cost": [{"microdollars": 7, "label": "x"}]}),
    );

    let first = door.refuses(question(), 502, "model_call_failed");
    let second = door.refuses(question(), 502, "model_call_failed");

    assert_eq!(first["retryAfter"], 3600.0);
    assert_eq!(first["cost"], json!([{"microdollars": 7, "label": "x"}]));
    assert_mentions(&first, &["rate_limited: 429 for"]);
    assert_omits(&first, &[KEY]);
    assert!(second["retryAfter"].as_f64().unwrap() > 3000.0, "{second}");
    assert_eq!(project.rogues.calls("mock", "models.call"), 1);
}

#[test]
fn the_ocr_door_gives_each_outcome_its_status() {
    let project = filled("ocr", &["ocr.read"], "");
    let host = project.up();
    let door = Door::push(&host, "plain", "ocr");
    let read = json!({"text": "hello", "pages": 2, "cost": [{"microdollars": 3, "label": "ocr"}]});

    answers(&project, "ocr.read", &read);
    assert_eq!(door.ask(scan()), read);
    assert_eq!(project.rogues.asked("mock", "ocr.read"), [scan().to_string()]);

    for (code, status, word) in [
        ("unsupported_type", 415, "unsupported_type"),
        ("bad_request", 400, "bad_request"),
        ("module_error", 502, "ocr_failed"),
    ] {
        fails(&project, "ocr.read", code, &format!("refused {KEY}"));
        let refusal = door.refuses(scan(), status, word);
        assert_mentions(&refusal, &["refused"]);
        assert_omits(&refusal, &[KEY]);
    }
    answers(&project, "ocr.read", json!({"text": 1}));
    door.refuses(scan(), 502, "ocr_failed");
}

#[test]
fn the_ocr_door_takes_96_mb_and_no_more() {
    let project = Project::new().rogue("plain", &[]);
    let host = project.up();
    let (door, scan) = (Door::push(&host, "plain", "ocr"), scan().to_string());

    door.refuses(scan.clone() + &" ".repeat((96 << 20) - scan.len()), 503, "ocr_slot_empty");
    assert_eq!(status_before_the_body(&door, (96 << 20) + 1), 413);
}

/// The door that `LF_BROWSER_URL` and `LF_BROWSER_TOKEN` name.
fn browser(host: &Host) -> Door {
    let (env, door) = (host.inspect("plain")["env"].take(), Door::push(host, "plain", "browser"));
    assert_eq!(
        env["LF_BROWSER_URL"],
        format!("{}{}", env["LF_HOST_URL"].as_str().unwrap(), door.path)
    );
    door.with_token(env["LF_BROWSER_TOKEN"].as_str())
}

#[test]
fn the_browser_stays_at_its_address_across_restarts() {
    let project = filled("browser", BROWSER, "");
    let host = project.up();
    let (door, session) = (browser(&host), json!({"session": "s1", "deadlineMs": 300_000}));
    let open = || door.post(json!({"method": "browser.open", "params": {}})).result();
    answers(&project, "browser.open", &session);

    assert_eq!(open(), session);
    project.lf("restart mock").exits(0);
    assert_eq!(open(), session);
    kill(host.pid_of("mock"), Signal::SIGKILL).unwrap();
    eventually("it starts again", || project.rogues.started("mock").len() == 3);
    assert_eq!(open(), session);
}

#[test]
fn the_browser_gets_only_its_own_methods_and_settings() {
    let project = filled("browser", BROWSER, "");
    let host = project.up();
    let door = browser(&host);

    for method in ["inspect", "manifest", "browser.unlisted"] {
        door.post(json!({"method": method})).error("method_not_implemented");
    }
    assert_eq!(project.rogues.calls("mock", "inspect"), 0);

    let body = r#"{"ok": false, "error": {"code": "session_closed", "message": "{seen}"}}"#;
    let params = json!({"session": "s1", "reply": {"body": body}});
    let call = json!({"method": "browser.close", "params": params, "settings": {"mine": "1"}});
    let error = door.post(call).error("session_closed");
    let seen: Value = serde_json::from_str(error["message"].as_str().unwrap()).unwrap();
    let settings: Vec<_> = seen["envelope"]["settings"].as_object().unwrap().keys().collect();
    assert_eq!(settings, ["api_key"]);
    assert_omits(error, &[KEY]);
}
