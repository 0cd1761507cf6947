//! Holds the signatures and the typed methods to each other.

use lf_protocol::methods::Candidates;
use lf_protocol::slots::required_methods;
use lf_protocol::{Malformed, Slot, signature, signatures};
use serde_json::{Value, json};

use crate::examples::{self, Side};
use crate::{mutants, raw};

fn each_side(test: impl Fn(&str, &Side, &dyn Fn(&Value) -> Result<(), Malformed>)) {
    for example in examples::all() {
        let signature = signature(example.method).unwrap();
        test(example.method, &example.params, &|json| {
            signature.check_params(raw(&json.to_string()))
        });
        test(example.method, &example.result, &|json| {
            signature.check_result(raw(&json.to_string()))
        });
    }
}

#[test]
fn every_signature_has_one_typed_method_and_nine_are_required() {
    let mut typed: Vec<_> = examples::all().iter().map(|example| example.method).collect();
    let mut signed: Vec<_> = signatures().map(|signature| signature.name).collect();
    let slots = [
        Slot::Store,
        Slot::Limiter,
        Slot::LoopGuard,
        Slot::Models,
        Slot::Judge,
        Slot::Files,
        Slot::Ocr,
        Slot::Browser,
        Slot::Secrets,
        Slot::Wake,
    ];
    typed.extend(slots.into_iter().flat_map(required_methods));
    typed.extend(["models.prices", "ocr.prices", "queue.watch", "guard.isEcho"]);
    typed.extend(["files.read", "files.list", "files.delete"]);
    typed.extend(["files.begin", "files.write", "files.finish", "files.sweep"]);
    typed.sort_unstable();
    signed.sort_unstable();
    assert_eq!(typed, signed);
    assert_eq!(signatures().filter(|signature| signature.required).count(), 9);
}

#[test]
fn good_examples_pass_and_lose_nothing_to_their_types() {
    each_side(|method, side, check| {
        for good in &side.good {
            assert_eq!(check(good), Ok(()));
            assert_eq!(&(side.retype)(&good.to_string()).unwrap(), good, "{method}");
        }
    });
}

#[test]
fn bad_examples_are_refused_by_method_and_path() {
    each_side(|method, side, check| {
        for (bad, path) in &side.bad {
            let fault = check(bad).expect_err(method).to_string();
            assert!(fault.starts_with(&format!("{method}: {path}: ")), "{bad}: {fault}");
        }
    });
}

#[test]
fn whatever_passes_a_signature_reads_as_its_type() {
    each_side(|method, side, check| {
        // A manifest's signature leaves all to `Manifest::parse`.
        for mutant in side
            .good
            .iter()
            .flat_map(mutants)
            .filter(|mutant| method != "manifest" && check(mutant).is_ok())
        {
            let retyped = (side.retype)(&mutant.to_string());
            let retyped = retyped.unwrap_or_else(|error| panic!("{method}: {mutant}: {error}"));
            assert_eq!(check(&retyped), Ok(()), "{mutant}");
        }
    });
}

#[test]
fn candidates_may_be_a_bare_array() {
    let result = r#"[{"adapterType": "crm", "externalId": "c1"}]"#;
    assert_eq!(signature("resolveEntity").unwrap().check_result(raw(result)), Ok(()));
    assert_eq!(serde_json::from_str::<Candidates>(result).unwrap().candidates[0].external_id, "c1");
}

#[test]
fn payloads_are_never_parsed() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let data = format!(r#"{{"\ud800": "\udc00", "big": 1e999, "deep": {deep}}}"#);
    let params = format!(
        r#"{{"\ud800": 1e999, "field\u0049d": "\ud800",
            "position": {{"identity": {{"data": {data}, "kind": "st\u0061ble", "recordId": "c1"}}}}}}"#
    );
    assert_eq!(signature("getFieldValue").unwrap().check_params(raw(&params)), Ok(()));
    let params = format!(r#"{{"recordType": "Co", "fields": {data}}}"#);
    assert_eq!(signature("createRecord").unwrap().check_params(raw(&params)), Ok(()));
}

#[test]
fn a_fault_says_what_was_expected_and_never_the_value() {
    for (params, fault) in [
        (r#"{"position": "hunter2"}"#, "position: expected an object, got a string"),
        (r#"{"position": 1e999}"#, "position: expected an object, got a number"),
        (r#"{"fieldId": null}"#, "fieldId: expected a string, got null"),
        (r#"{"fieldId": "C"}"#, "position: missing; expected an object"),
        (r#"{"direction": "hunter2"}"#, r#"direction: expected one of "outgoing", "incoming""#),
        (
            r#"{"position": {"identity": {}}}"#,
            r#"position.identity.kind: missing; expected one of "stable", "unstable""#,
        ),
    ] {
        let found = signature("getRelated").unwrap().check_params(raw(params)).unwrap_err();
        assert_eq!(found.to_string(), format!("getRelated: {fault}"));
    }
}

#[test]
fn signatures_export_as_json() {
    let name = json!({"name": "name", "required": true, "shape": {"is": "text"}});
    assert_eq!(
        json!(signature("runPeriodic")),
        json!({"name": "runPeriodic", "required": false, "params": {"is": "object", "of": [name]}, "result": {"is": "null"}})
    );
}
