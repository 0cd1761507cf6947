//! Modules that are particular about their params, and about how the root is written.

use serde_json::json;

use super::proxy::{Call, Upstream};
use super::{ALL_FLAGS, named, project};
use crate::strict::fault;

fn refuse(call: &mut Call) {
    // A request with no params of its own is the module's to refuse.
    if call.request["params"].get("fieldId").or(call.request["params"].get("recordType")).is_some()
    {
        let error = json!({"code": "bad_request", "message": "not so", "retryable": false});
        *call.answer() = (200, json!({"ok": false, "error": error}));
    }
}

fn is_from_root(call: &Call) -> bool {
    call.request["params"]["position"]["identity"]["kind"] == "unstable"
}

/// The details of `get-related` and `paging`, which must pass, as must every other check.
fn details(change: fn(&mut Call)) -> [String; 2] {
    let project = project();
    let crm = Upstream::serve(&project, "@lf/acme-crm", &[]);
    let command =
        format!("conformance --json --url {} --auth bearer {ALL_FLAGS}", crm.with(change));
    let report = project.lf(&command).exits(0).json();
    assert!(named(&report, "PASS").contains(&"paging-cursor"), "{report}");
    ["get-related", "paging"].map(|name| {
        let check = report.as_array().unwrap().iter().find(|check| check["name"] == name).unwrap();
        assert_eq!(check["status"], "PASS", "{check}");
        check["detail"].as_str().unwrap().to_owned()
    })
}

#[test]
fn a_strict_module_is_listed_from_the_meta_root_by_its_collection_name() {
    let [related, paging] = details(|call| {
        let root = json!({"adapterType": "acme_crm", "recordType": "meta", "identity": {"kind": "unstable"}});
        let (method, params) = (call.request["method"].as_str(), &call.request["params"]);
        let is_wrong_root = params["position"] != root || params["fieldId"] != "Companies";
        if fault(method.unwrap_or_default(), params).is_some()
            || (is_from_root(call) && is_wrong_root)
        {
            return refuse(call);
        }
        if is_from_root(call) {
            call.rewrite("/params/fieldId", "Company");
        } else if call.is("listEntryPoints") && call.answer().1["ok"] == true {
            call.answer().1["result"][0]["collectionName"] = "Companies".into();
        }
    });
    assert!(related.ends_with("`Companies` from the root"), "{related}");
    assert!(!paging.contains("meta"), "{paging}");
}

#[test]
fn a_module_whose_root_has_no_type_passes_with_a_note() {
    let details = details(|call| {
        if is_from_root(call) && call.request["params"]["position"]["recordType"].is_string() {
            refuse(call);
        }
    });
    assert!(details.iter().all(|detail| detail.contains("`meta`")), "{details:?}");
}
