//! What a caller receives for each kind of answer from a module.

use serde_json::{Value, json};

use crate::harness::{Project, assert_mentions, assert_omits};

fn shop() -> Project {
    Project::new().rogue("shop", &[])
}

/// Params that make a rogue answer with this body.
fn answering(body: impl ToString) -> Value {
    json!({"typeId": "Order", "reply": {"body": body.to_string()}})
}

#[test]
fn a_modules_own_error_passes_as_it_came() {
    let project = shop();
    let error = json!({"code": "sold_out", "message": "no more", "retryable": true, "data": [1]});

    let answer = project.up().call("shop", "echo", answering(json!({"ok": false, "error": error})));

    assert_eq!(answer.error("sold_out"), error);
    assert_eq!(project.rogues.calls("shop", "echo"), 1);
}

#[test]
fn secrets_are_masked_in_errors_but_not_in_results() {
    let project = shop().secrets("shop: {module: shop, client_secret: hunter2-hunter2}");
    let host = project.up();
    let token = host.inspect("shop")["env"]["MODULE_TOKEN"].take();
    let leak = "{token} and hunter2-hunter2";
    let error = json!({"code": "oops", "message": leak, "data": {"sent": [leak]}});

    let own = host.call("shop", "echo", answering(json!({"ok": false, "error": error})));
    let own = own.error("oops");
    assert_eq!([&own["message"], &own["data"]["sent"][0]], ["[secret] and [secret]"; 2]);

    let misshapen = json!({"ok": true, "result": leak});
    for params in [
        answering(leak),
        answering(misshapen),
        json!({"typeId": "Order", "reply": {"status": 500, "body": leak}}),
    ] {
        let answer = host.call("shop", "describe", params);
        assert_eq!(answer.json()["ok"], false);
        assert_omits(answer.body, &[token.as_str().unwrap(), "hunter2"]);
    }
    let result = host.call("shop", "echo", json!({"key": "hunter2-hunter2"})).result();
    assert_eq!(result["key"], "hunter2-hunter2");
}

#[test]
fn a_credential_update_never_comes_back() {
    let project = shop();
    let host = project.up();
    let update = json!({"name": "shop", "fields": {"access_token": "rotated"}});

    for mut answer in
        [json!({"ok": true}), json!({"ok": false, "error": {"code": "x", "message": "y"}})]
    {
        answer["credentialUpdate"] = update.clone();
        let response = host.call("shop", "echo", answering(answer)).expect(200);
        assert_omits(response.body, &["rotated", "access_token"]);
    }
}

#[test]
fn a_missing_result_is_null() {
    let project = shop();
    let answer = project.up().call("shop", "describe", answering(r#"{"ok":true,"extra":1}"#));
    assert_eq!(answer.json(), json!({"ok": true, "result": null}));
}

#[test]
fn a_result_of_the_wrong_shape_is_refused_naming_method_and_path() {
    let project = shop();
    let result = json!([{"typeId": 7, "displayName": "Order", "writable": true, "readable": true}]);
    let params = answering(json!({"ok": true, "result": result}));

    let error = project.up().call("shop", "listEntryPoints", params).error("invalid_result");

    assert_mentions(&error["message"], &["listEntryPoints", "[0].typeId"]);
    assert_eq!(error["dispatched"], true);
}

#[test]
fn a_200_that_is_no_answer_is_an_invalid_result() {
    let project = shop();
    let host = project.up();
    let bodies =
        ["<html>Welcome</html>", r#"{"ok":true,"result":[1,"#, "", "[]", "{}", r#"{"ok":false}"#];

    for body in bodies {
        let error = host.call("shop", "echo", answering(body)).error("invalid_result");
        assert_eq!([&error["dispatched"], &error["retryable"]], [true, false], "{body}");
    }
    host.inspect("shop");
}

#[test]
fn an_endless_answer_is_cut_off_at_the_size_limit() {
    let project = shop().config("maxBodySize: 1MiB");
    let host = project.up();
    let params = json!({"reply": {"body": " ".repeat(4096), "endless": true}});

    let error = host.call("shop", "echo", params).error("invalid_result");

    assert_mentions(&error["message"], &["maxBodySize"]);
    host.inspect("shop");
}

#[test]
fn a_connection_that_breaks_mid_answer_is_not_retryable() {
    let project = shop();
    let host = project.up();
    let params = json!({"reply": {"body": r#"{"ok":true}"#, "short_by": 10}});

    let error = host.call("shop", "echo", params).error("transport");

    assert_eq!([&error["dispatched"], &error["retryable"]], [true, false]);
    assert_eq!(project.rogues.calls("shop", "echo"), 1);
    host.inspect("shop");
}

#[test]
fn any_other_status_is_a_retryable_transport_error_and_no_redirect_is_followed() {
    let project = shop();
    let elsewhere = project.standalone_rogue("elsewhere", &[], &[]);
    let location = format!("http://127.0.0.1:{}/", elsewhere.line_after("listening "));
    let host = project.up();

    for status in [302, 307, 401, 404, 503] {
        let reply =
            json!({"status": status, "headers": {"location": location}, "body": "{\"ok\":true}"});
        let error = host.call("shop", "echo", json!({"reply": reply})).error("transport");
        assert_eq!([&error["dispatched"], &error["retryable"]], [true, true]);
        assert_mentions(&error["message"], &[&status.to_string()]);
    }

    assert_eq!(project.rogues.calls("shop", "echo"), 5);
    assert_eq!(project.rogues.calls("elsewhere", "echo"), 0);
}
