use std::borrow::Cow;

use lf_protocol::{Answer, CallError, Request, code, empty_params};

const PAYLOAD: &str = r#"{"z": 9007199254740993, "a": [1.0, 1e999, "\ud800"]}"#;

#[test]
fn a_request_passes_through_untouched() {
    let body = format!(
        r#"{{"protocolVersion":"2","method":"a\"b","cacheScopeId":"c0","params":{PAYLOAD},"settings":{{"base":"x"}},"credential":{{"name":"hunter2"}},"hostLimits":{{}}}}"#
    );
    let request = Request::parse(body.as_bytes()).unwrap();
    assert_eq!(request.method, "a\"b");
    assert!(matches!(request.cache_scope_id, Some(Cow::Borrowed("c0"))));
    assert_eq!(request.to_vec(), body.as_bytes());
    assert!(!format!("{request:?}").contains("hunter2"));
}

#[test]
fn a_request_needs_only_its_method() {
    let request =
        Request::parse("\u{feff} {\"method\":\"poll\",\"params\":null,\"other\":1}\r\n".as_bytes())
            .unwrap();
    assert_eq!(request.check_version(), Ok(()));
    assert_eq!(request.to_vec(), br#"{"method":"poll","params":{}}"#);
    assert_eq!(
        Request::new("poll", empty_params()).to_vec(),
        br#"{"protocolVersion":"2","method":"poll","cacheScopeId":"<none>","params":{}}"#
    );
}

#[test]
fn a_malformed_request_is_refused_by_name() {
    for (body, fault) in [
        (&b""[..], "body: expected a JSON object, got nothing"),
        (br#"["2","poll",null,{},null,null,null]"#, "body: expected a JSON object"),
        (
            br#"{"method":"poll""#,
            "body: not valid JSON: EOF while parsing an object at line 1 column 16",
        ),
        (
            br#"{"method":"poll"} x"#,
            "body: not valid JSON: trailing characters at line 1 column 19",
        ),
        (b"{}", "method: missing; expected a string"),
        (br#"{"method":7}"#, "method: expected a string, got a number"),
        (br#"{"method":"\ud800"}"#, "method: not valid Unicode"),
        (
            br#"{"method":"poll","cacheScopeId":[]}"#,
            "cacheScopeId: expected a string, got an array",
        ),
    ] {
        assert_eq!(Request::parse(body).unwrap_err().to_string(), fault);
    }
    assert!(Request::parse(b"{\"method\":\"poll\",\"params\":\"\xff\"}").is_err());
}

#[test]
fn another_version_is_refused_naming_both() {
    for (version, given) in [(r#""1""#, "1"), ("2", "2 (not a string)")] {
        let body = format!(r#"{{"protocolVersion":{version},"method":"poll"}}"#);
        let message =
            format!(r#"adapter protocol version {given} is not supported; versions read: "2""#);
        let refusal = Request::parse(body.as_bytes()).unwrap().check_version();
        assert_eq!(refusal, Err(CallError::new(code::PROTOCOL_VERSION, message)));
    }
}

#[test]
fn an_answer_passes_through_untouched() {
    let beside = r#""cost":[{"microdollars":15,"label":"api"}],"retryAfter":30,"credentialUpdate":{"name":"a","fields":{"t":"u"}}"#;
    for body in [
        format!(r#"{{"ok":true,"result":{PAYLOAD},{beside}}}"#),
        format!(r#"{{"ok":false,"error":{{"message":"m","code":"c","data":{PAYLOAD}}},{beside}}}"#),
    ] {
        assert_eq!(Answer::parse(body.as_bytes()).unwrap().to_vec(), body.as_bytes());
    }
}

#[test]
fn null_beside_an_outcome_counts_as_absent() {
    let answer = Answer::parse(
        br#"{"ok": true , "error":null,"cost":null,"retryAfter":null,"credentialUpdate":null}"#,
    );
    assert_eq!(answer.unwrap().to_vec(), br#"{"ok":true,"result":null}"#);
}

#[test]
fn an_endless_wait_is_capped() {
    assert_eq!(
        Answer::parse(br#"{"ok":true,"retryAfter":1e300}"#).unwrap().retry_after,
        Some(3650.0 * 86_400.0)
    );
}

#[test]
fn a_malformed_answer_is_refused_by_name() {
    for (body, fault) in [
        ("<html>", "body: expected a JSON object, got HTML or XML"),
        (r#"{"result":1}"#, "ok: missing; expected true or false"),
        (r#"{"ok":"true"}"#, "ok: expected true or false, got a string"),
        (r#"{"ok":false}"#, "error: missing; expected an object"),
        (r#"{"ok":false,"error":"boom"}"#, "error: expected an object, got a string"),
        (
            r#"{"ok":false,"error":{"code":5,"message":""}}"#,
            "error.code: expected a string, got a number",
        ),
        (
            r#"{"ok":true,"cost":[{"microdollars":-1,"label":""}]}"#,
            "cost[0].microdollars: expected a number, zero or more",
        ),
        (
            r#"{"ok":true,"retryAfter":"30"}"#,
            "retryAfter: expected a number, zero or more, got a string",
        ),
        (r#"{"ok":true,"retryAfter":1e999}"#, "retryAfter: expected a number, zero or more"),
        (
            r#"{"ok":true,"credentialUpdate":{"name":"a","fields":{"t\u001b":1}}}"#,
            r"credentialUpdate.fields.t\u{1b}: expected a string, got a number",
        ),
    ] {
        assert_eq!(Answer::parse(body.as_bytes()).unwrap_err().to_string(), fault);
    }
}

#[test]
fn an_error_reads_back_from_its_answer() {
    let error =
        CallError { dispatched: Some(false), ..CallError::new(code::TIMEOUT, "no \"answer\"") };
    let body = error.to_answer();
    let read: CallError =
        serde_json::from_str(Answer::parse(&body).unwrap().outcome.unwrap_err().get()).unwrap();
    assert_eq!(read, error);
}
