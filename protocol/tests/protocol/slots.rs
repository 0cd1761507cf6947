//! The slots' wire shapes, their limits, and how kv values compare.

use lf_protocol::signature;
use lf_protocol::slots::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{from_value, json, to_string};

use crate::raw;

#[test]
fn each_operation_and_answer_is_written_as_it_was_read() {
    for (op, keys, answer) in [
        ("get", r#""key":"k""#, r#"{"found":false}"#),
        ("get", r#""key":"k""#, r#"{"found":true,"value":null}"#),
        ("set", r#""key":"k","value":{"b": 1.0,"a":9007199254740993}"#, "{}"),
        ("set", r#""key":"k","value":null"#, "{}"),
        ("delete", r#""key":"k""#, r#"{"deleted":true}"#),
        ("list", r#""prefix":"""#, r#"{"entries":[]}"#),
        (
            "list",
            r#""prefix":"p","after":"","limit":1"#,
            r#"{"entries":[{"key":"p","value":1e999}],"next":"p"}"#,
        ),
        ("compareAndSet", r#""key":"k","value":1"#, r#"{"wrote":true}"#),
        ("compareAndSet", r#""key":"k","expected":null,"value":1"#, r#"{"wrote":false}"#),
    ] {
        let body = format!(r#"{{"op":"{op}",{keys}}}"#);
        let params = format!(r#"{{"install":"crm",{keys}}}"#);
        let call = KvCall { install: "crm".into(), op: KvOp::parse(body.as_bytes()).unwrap() };
        assert_eq!(to_string(&call.op).unwrap(), body);
        assert_eq!((call.method(), &to_string(&call).unwrap()), (&*format!("kv.{op}"), &params));
        assert_eq!(signature(call.method()).unwrap().check_params(raw(&params)), Ok(()));
        assert_eq!(
            to_string(&KvCall::parse(call.method(), raw(&params)).unwrap()).unwrap(),
            params
        );
        assert_eq!(to_string(&call.op.read_answer(raw(answer)).unwrap()).unwrap(), answer);
    }
}

#[test]
fn malformed_operations_and_answers_are_refused_by_path() {
    for (body, path) in [
        (r#"["get", "k"]"#, "body"),
        (r#"{"key": "k"}"#, "op"),
        (r#"{"op": "put"}"#, "op"),
        (r#"{"op": "get"}"#, "key"),
        (r#"{"op": "get", "key": ""}"#, "key"),
        (r#"{"op": "get", "key": 7}"#, "key"),
        (r#"{"op": "get", "key": "\ud800"}"#, "key"),
        (r#"{"op": "set", "key": "k"}"#, "value"),
        (r#"{"op": "list", "limit": 0}"#, "limit"),
        (r#"{"op": "list", "limit": -1}"#, "limit"),
        (r#"{"op": "list", "limit": 1.5}"#, "limit"),
        (r#"{"op": "list", "limit": "1"}"#, "limit"),
    ] {
        let error = KvOp::parse(body.as_bytes()).unwrap_err();
        assert!(
            matches!(&error, KvError::Malformed(fault) if fault.path == path),
            "{body}: {error}"
        );
    }
    for (answer, path) in [("[true]", "result"), ("{}", "found"), (r#"{"found":true}"#, "value")] {
        let fault = KvOp::Get { key: "k".into() }.read_answer(raw(answer)).unwrap_err();
        assert_eq!((fault.method, &*fault.path), (Some("kv.get"), path));
    }
}

#[test]
fn each_limit_admits_its_own_size_and_no_more() {
    let parse = |op: &str, name: &str, json: &str| {
        let mut body = json!({"op": op, "key": "k", "value": 1});
        body[name] = json!("?");
        KvOp::parse(body.to_string().replace("\"?\"", json).as_bytes())
    };
    for (op, name, most) in [
        ("get", "key", 1024),
        ("list", "prefix", 1024),
        ("list", "after", 1024),
        ("set", "value", 256 * 1024 - 2),
        ("compareAndSet", "expected", 256 * 1024 - 2),
    ] {
        let of = |length| parse(op, name, &format!("\"{}\"", "x".repeat(length)));
        of(most).unwrap();
        assert!(matches!(of(most + 1), Err(KvError::TooLarge(why)) if why.starts_with(name)));
    }
    let nested = |depth| parse("set", "value", &nest(depth, r#""[\"[""#));
    nested(128).unwrap();
    assert!(matches!(nested(129), Err(KvError::Malformed(_))));
    assert!(matches!(parse("list", "limit", "1e30"), Ok(KvOp::List { limit: Some(1000), .. })));
}

fn nest(depth: usize, inner: &str) -> String {
    ["[".repeat(depth), inner.into(), "]".repeat(depth)].concat()
}

#[test]
fn values_are_the_same_within_a_row_and_differ_between_rows() {
    let rows: &[&[&str]] = &[
        &["1", "1.0", "10e-1", "0.001E+3", "1e00000000000000000000000000"],
        &["-1", "-1.00"],
        &["0", "-0", "0.0e99999999999999999999"],
        &["9007199254740992"],
        &["9007199254740993", "9.007199254740993e15"],
        &["1e9223372036854775808", "10e9223372036854775807", "0.1e9223372036854775809"],
        &["1e9223372036854775807", "0.1e9223372036854775808"],
        &["1e100000000000000000000", "10e99999999999999999999"],
        &["1e-100000000000000000000", "0.1e-99999999999999999999", "10e-100000000000000000001"],
        &[r#""1""#, r#""\u0031""#],
        &[r#""😀/\\""#, r#""\ud83d\ude00\/\u005c""#],
        &[r#""\ud800""#, r#""\uD800""#],
        &[r#""\ud801""#],
        &["null"],
        &[r#""null""#],
        &["[]", "[ ]"],
        &["{}", "{\n}"],
        &[r#"["a",1]"#],
        &[r#"[1,"a"]"#],
        &[r#"{"a":1}"#, r#"{"a":2,"\u0061":1.0}"#],
        &[r#"{"a":1,"b":[{"c":null,"d":"]"}]}"#, r#"{ "b": [{"d": "]", "c": null}], "a": 1 }"#],
    ];
    let all = || rows.iter().enumerate().flat_map(|(i, row)| row.iter().map(move |json| (i, json)));
    for ((row_a, a), (row_b, b)) in all().flat_map(|a| all().map(move |b| (a, b))) {
        assert_eq!(same_json(raw(a), raw(b)), row_a == row_b, "{a} and {b}");
    }
    assert!(same_json(raw(&nest(50_000, "1")), raw(&nest(50_000, "1.0"))));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_number_is_itself_wherever_its_point_is(n: i64, zeros in 0..30usize, exponent: i128) {
        let (n, exponent) = (n | 1, exponent >> (4 * zeros + 1));
        let plain = format!("{n}e{exponent}");
        let moved = |by| format!("{n}{}.0E{}", "0".repeat(zeros), exponent - by as i128);
        prop_assert!(same_json(raw(&plain), raw(&moved(zeros))));
        prop_assert!(!same_json(raw(&plain), raw(&moved(zeros + 1))));
    }
}

#[test]
fn instants_have_three_decimals_and_round_up() {
    for (given, written) in [
        ("2030-01-01T00:00:00Z", "2030-01-01T00:00:00.000Z"),
        ("2030-01-01T01:00:00.000000001+01:00", "2030-01-01T00:00:00.001Z"),
        ("2030-01-01T00:00:59.9991Z", "2030-01-01T00:01:00.000Z"),
    ] {
        let grant: Grant = from_value(json!({"granted": false, "retryAt": given})).unwrap();
        assert_eq!(json!(grant), json!({"granted": false, "retryAt": written}));
        let throttle: Throttle = from_value(json!({"key": "k", "until": given})).unwrap();
        assert_eq!(json!(throttle), json!({"key": "k", "until": written}));
    }
}

#[test]
fn the_limiter_and_open_have_the_wires_keys() {
    let limits = json!([{"key": "a", "calls": 5, "perMs": 1000}, {"key": "b", "concurrent": 2}]);
    let acquire = json!({"key": "crm", "cost": 1, "limits": limits, "holdMs": 60_000});
    assert_eq!(json!(from_value::<Acquire>(acquire.clone()).unwrap()), acquire);
    let granted = Grant::Granted { permit: "p".into() };
    assert_eq!(json!(granted), json!({"granted": true, "permit": "p"}));
    from_value::<Grant>(json!({"granted": true})).unwrap_err();
    from_value::<Grant>(json!({"granted": false, "permit": "p"})).unwrap_err();

    assert_eq!(from_value::<OpenStore>(json!({"settings": {}})).unwrap().store_version, 1);
    assert_eq!(from_value::<OpenedStore>(json!({"tenant": "t"})).unwrap().store_version, 0);
}
