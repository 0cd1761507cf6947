use serde_json::{Value, json};

use crate::harness::Served;

fn error(answer: &Value) -> (&str, &str, bool) {
    assert_eq!(answer["ok"], false, "{answer}");
    let error = &answer["error"];
    let text = |key| error[key].as_str().unwrap();
    (text("code"), text("message"), error["retryable"].as_bool().unwrap())
}

#[test]
fn the_token_is_checked_before_the_body_arrives() {
    let served = Served::start("fixture");
    for given in ["", "Bearer s3cre", "Bearer s3cret2", "Bearer S3CRET", "Digest s3cret", "s3cret"]
    {
        let head =
            format!("POST / HTTP/1.1\r\nauthorization: {given}\r\ncontent-length: 9\r\n\r\n");
        assert_eq!(served.connect().write(&head).response().0, 401, "{given}");
    }
    assert_eq!(served.connect().write("GET / HTTP/1.1\r\n\r\n").response().0, 401);
}

#[test]
fn a_request_that_is_not_an_envelope_gets_an_http_error() {
    let served = Served::start("fixture");
    for body in ["", "{", "[]", "{}", r#"{"protocolVersion":"2","method":7}"#] {
        let (status, said) = served.connect().post(body).response();
        assert!(status == 400 && said.contains("bad_request"), "{body}: {status} {said}");
    }
    let token = "authorization: bearer s3cret";
    let get = format!("GET / HTTP/1.1\r\n{token}\r\n\r\n");
    assert_eq!(served.connect().write(&get).response().0, 405);
    let huge = format!("POST / HTTP/1.1\r\n{token}\r\ncontent-length: {}\r\n\r\n", (172 << 20) + 1);
    assert_eq!(served.connect().write(&huge).response().0, 413);
}

#[test]
fn failures_are_envelopes_and_the_connection_serves_on() {
    let served = Served::start("fixture");
    let mut connection = served.connect();
    for (method, params, code, message, retryable) in [
        ("nope", json!({}), "method_not_implemented", "nope", false),
        ("parse", json!({"text": 7}), "bad_request", "parse: text: invalid type", false),
        ("parse", json!({}), "bad_request", "parse: text: missing", false),
        ("parse", json!({"text": "x"}), "module_error", "invalid digit", true),
        ("refuse", json!({}), "over_quota", "try tomorrow", true),
        ("panic", json!({}), "module_error", "out of cheese", true),
    ] {
        let answer = connection.call(method, params);
        let found = error(&answer);
        assert!(found.0 == code && found.1.contains(message) && found.2 == retryable, "{answer}");
    }
    let old = connection.post(r#"{"protocolVersion":"1","method":"echo","params":{}}"#).answer();
    assert_eq!(error(&old).0, "protocol_version");
    assert_eq!(connection.call("parse", json!({"text": "7"})), json!({"ok": true, "result": 7}));
}

#[test]
fn raw_params_keep_their_order_and_every_digit() {
    let served = Served::start("fixture");
    let params = r#"{"z":123456789012345678901234567890,"a":1.0}"#;
    let request = format!(r#"{{"protocolVersion":"2","method":"echo","params":{params}}}"#);
    let (_, body) = served.connect().post(&request).response();
    assert_eq!(body, format!(r#"{{"ok":true,"result":{params}}}"#));
}

#[test]
fn a_handler_sees_settings_team_and_cache_scope() {
    let served = Served::start("fixture");
    let request = json!({
        "protocolVersion": "2", "method": "context", "cacheScopeId": "run-1", "params": {},
        "settings": {"base": "app123"},
    });
    let answer = served.connect().post(&request.to_string()).answer();
    assert_eq!(answer["result"], json!([{"base": "app123"}, "blue", "run-1"]));
}

#[test]
fn the_manifest_is_derived() {
    let core = Served::start("fixture").connect().call("manifest", json!({}))["result"].take();
    assert_eq!(core["protocolVersion"], 2);
    assert_eq!([&core["name"], &core["kind"], &core["slot"]], ["fixture", "core", "limiter"]);
    assert_eq!(
        core["methods"],
        json!(["manifest", "echo", "parse", "context", "refuse", "panic", "hold", "block"])
    );

    let plugin = Served::start("greet").connect().call("manifest", json!({}))["result"].take();
    assert_eq!(plugin["methods"], json!(["manifest", "invokePlugin"]));
    assert_eq!(plugin["supportedTriggers"], json!([]));
    assert_eq!(plugin["plugins"]["plugins"][0]["spec"]["requiredArgs"], json!(["name"]));
}

#[test]
fn a_plugin_answers_to_both_its_names_and_checks_its_arguments() {
    let served = Served::start("greet");
    let invoke = |name, config| {
        let params = json!({"name": name, "config": config, "extractedContext": {}});
        served.connect().call("invokePlugin", params)
    };
    for name in ["say-hello", "sayHello"] {
        assert_eq!(invoke(name, json!({"name": "Ada"}))["result"]["text"], "Hello, Ada!");
    }
    for (name, config, start) in [
        ("wave", json!({}), "invokePlugin: name: no plugin \"wave\"; this package has say-hello"),
        ("say-hello", json!({}), "invokePlugin: config.name: missing"),
        ("say-hello", json!([]), "invokePlugin: config: expected an object"),
        ("say-hello", json!({"name": 7}), "invokePlugin: config.name: invalid type"),
    ] {
        let answer = invoke(name, config);
        assert!(
            error(&answer).0 == "bad_request" && error(&answer).1.starts_with(start),
            "{answer}"
        );
    }
}
