//! The write route: match, judge, then create or update.

use serde_json::{Value, json};

use super::{order, sent, with_core, write};
use crate::harness::{Client, Project, assert_mentions};
use crate::outbound::get;
use crate::outbound::peers::{Gate, Shop, failure, ok};

const ARBITRATE: &str = "judge.arbitrate";

/// A module in which every order matches the records with these ids.
fn shop(candidates: &[&str]) -> Shop {
    let shop = Shop::plain();
    let candidates = Vec::from_iter(candidates.iter().map(|id| order(id)));
    shop.on("resolveEntity", move |_, _| ok(json!({"candidates": candidates})));
    shop.on("describe", |_, _| ok("null"));
    shop.on("createRecord", |_, _| ok(order("new")));
    shop.on("updateRecord", |params, _| ok(order(params["externalId"].as_str().unwrap())));
    shop
}

fn judged(shop: &Shop) -> Project {
    with_core(shop.project("core: {judge: umpire}"), "umpire", "judge", &[ARBITRATE])
}

fn matching() -> Value {
    json!({"recordType": "Order", "fields": {"Name": "Tea", "City": "Oslo"}, "match": ["Name", "City"]})
}

/// Writes, asserts the outcome and the record's id, and returns the warnings.
#[track_caller]
fn ends_as(host: &Client, outcome: &str, id: &str) -> Value {
    let mut written = write(host, "?run=job", matching()).expect(200).json();
    assert_eq!((&written["outcome"], &written["record"]), (&json!(outcome), &order(id)));
    written["warnings"].take()
}

#[test]
fn no_candidate_creates() {
    let shop = shop(&[]);
    let project = shop.project("");

    assert_eq!(ends_as(&project.up(), "created", "new"), Value::Null);

    let (asked, made) = (&shop.calls("resolveEntity")[0], &shop.calls("createRecord")[0]);
    let constraints = json!({"any": [{"all": [{"field": "Name"}, {"field": "City"}]}]});
    let fields = &matching()["fields"];
    assert_eq!(
        *asked,
        json!({"record": fields, "recordType": "Order", "candidates": [], "constraints": constraints})
    );
    assert_eq!((&made["recordType"], &made["fields"]), (&json!("Order"), fields));
    assert!(made["mutationContext"]["source"]["type"].is_string(), "{made}");
    made["mutationContext"]["occurredAt"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_mentions(sent(&shop, "createRecord"), &[r#""cacheScopeId":"job""#]);
}

#[test]
fn a_sole_candidate_is_updated_unless_it_has_gone() {
    let shop = shop(&[]);
    shop.on("resolveEntity", |_, _| ok(json!([order("old")])));
    let project = judged(&shop);
    let host = project.up();

    ends_as(&host, "updated", "old");
    assert!(shop.calls("createRecord").is_empty());
    assert_eq!(project.rogues.calls("umpire", ARBITRATE), 0);

    shop.on("updateRecord", |_, _| ok(json!({"notFound": true})));
    ends_as(&host, "created", "new");
}

#[test]
fn the_judge_picks_among_several_and_the_run_pays_for_it() {
    let shop = shop(&["a", "b"]);
    let project = judged(&shop);
    let host = project.up();
    let rule = |index: Value| {
        let result = json!({"index": index, "cost": [{"microdollars": 30, "label": "judge"}]});
        project.rogues.script("umpire", ARBITRATE, ok(result));
    };

    rule(1.into());
    assert_eq!(ends_as(&host, "updated", "b"), Value::Null);
    rule(Value::Null);
    assert_eq!(ends_as(&host, "created", "new"), Value::Null);

    let asked: Value = serde_json::from_str(&project.rogues.asked("umpire", ARBITRATE)[0]).unwrap();
    assert_eq!(asked["asserted"], matching()["fields"]);
    assert_eq!(asked["candidates"], json!([order("a"), order("b")]));
    assert_eq!(asked["constraints"], shop.calls("resolveEntity")[0]["constraints"]);
    assert!(asked["recordType"] == "Order" && asked["languageVersion"].is_string(), "{asked}");
    assert_eq!(get(&host, "/v1/runs/job")["microdollars"], 60);
}

#[test]
fn several_matches_with_no_ruling_are_an_error_that_lists_them() {
    let shop = shop(&["a", "b"]);
    let project = judged(&shop);
    let host = project.up();
    let is_refused = |host: &Client, reason| {
        let refusal = write(host, "", matching()).expect(409).json();
        assert!(refusal["error"] == "ambiguous_match" && refusal["dispatched"] == false);
        assert_mentions(&refusal["message"], &["`a`, `b`", reason]);
    };

    for (answer, reason) in [
        (failure("in recess", true), "in recess"),
        (ok(json!({"index": null, "judgeUnavailable": "no model"})), "no model"),
        (ok(json!({"index": 2})), "judge"),
        (ok(json!({"index": "first"})), "judge"),
    ] {
        project.rogues.script("umpire", ARBITRATE, answer);
        is_refused(&host, reason);
    }
    project.lf("stop umpire").exits(0);
    is_refused(&host, "umpire");

    is_refused(&shop.project("").up(), "judge");
    assert!(shop.calls("updateRecord").is_empty() && shop.calls("createRecord").is_empty());
}

#[test]
fn one_record_that_is_listed_twice_needs_no_judge() {
    ends_as(&shop(&["a", "a"]).project("").up(), "updated", "a");
}

#[test]
fn fields_links_and_the_record_keep_their_order_and_digits() {
    const EXACT: &str = r#"{"z":123456789012345678901234567890,"a":1.10}"#;
    let record = format!(r#"{{"externalId":"a","adapterType":"shop","data":{EXACT},"more":1e2}}"#);
    let links =
        format!(r#"[{{"recordType":"Shelf","externalId":"7","edgeName":"On","data":{EXACT}}}]"#);
    let body =
        format!(r#"{{"recordType":"Order","fields":{EXACT},"match":["z"],"parentLinks":{links}}}"#);

    for (candidates, method) in [(&[][..], "createRecord"), (&["a"], "updateRecord")] {
        let (shop, answer) = (shop(candidates), ok(&record));
        shop.on(method, move |_, _| answer.clone());
        let project = shop.project("");

        assert_mentions(write(&project.up(), "", &body).expect(200).body, &[&record]);

        assert_mentions(sent(&shop, "resolveEntity"), &[EXACT]);
        assert_mentions(sent(&shop, method), &[&format!(r#""fields":{EXACT}"#), &links]);
    }
}

#[test]
fn a_link_that_an_update_could_not_make_is_not_passed_over_in_silence() {
    let shop = shop(&["a"]);
    let project = shop.project("");
    let mut linked = matching();
    linked["parentLinks"] = json!([{"recordType": "Shelf", "externalId": "7", "edgeName": "On"}]);

    let written = write(&project.up(), "", linked).expect(200).json();

    assert_mentions(&written["warnings"], &["parent"]);
}

#[test]
fn a_bad_write_is_refused_before_anything_is_written() {
    let shop = shop(&[]);
    let project = shop.project("");
    let host = project.up();

    for (key, value, word) in [
        ("recordType", json!(7), "recordType"),
        ("fields", json!([]), "fields"),
        ("match", json!("Name"), "match"),
        ("match", json!(["Nmae"]), "Nmae"),
        ("macth", json!(["Name"]), "macth"),
        ("parentLinks", json!([{"recordType": "Shelf"}]), "parentLinks"),
        ("listen", json!("unheard"), "unheard"),
    ] {
        let mut body = matching();
        body[key] = value;
        let refusal = write(&host, "", body).expect(400).json();
        assert_eq!(refusal["error"], "bad_request");
        assert_mentions(&refusal["message"], &[word]);
    }
    write(&host, "", "{oops").expect(400);
    write(&host.with_token(None), "", matching()).expect(401);
    host.request("POST", "/v1/modules/shpo/write", &matching().to_string()).expect(404);
    assert!(shop.calls("createRecord").is_empty());
}

#[test]
fn a_failed_step_ends_the_write_with_its_own_error() {
    // Until the record is found, nothing that could write has been sent.
    for (candidates, method, status) in
        [(&[][..], "resolveEntity", 503), (&["a"], "updateRecord", 502)]
    {
        let shop = shop(candidates);
        shop.on(method, |_, _| failure("closed today", true));
        let project = shop.project("");
        let host = project.up();

        let refusal = write(&host, "", matching()).expect(status).json();
        assert_eq!([&refusal["error"], &refusal["message"]], ["upstream", "closed today"]);
        assert_eq!((shop.calls(method).len(), shop.calls("createRecord").len()), (1, 0));

        project.lf("stop shop").exits(0);
        let refusal = write(&host, "", matching()).expect(503).json();
        assert!(refusal["error"] == "module_unavailable" && refusal["dispatched"] == false);
    }
}

#[tokio::test]
async fn the_client_writes_and_reads_the_catalog() {
    let project = Project::new().bundled();
    let _host = project.up();
    let crm = lf::Client::for_project(project.path("")).unwrap().module("acme_crm");
    let company = |fields: Value| {
        let write = json!({"recordType": "Company", "fields": fields, "match": ["Name"]});
        serde_json::from_str::<lf::Write>(&write.to_string()).unwrap()
    };

    let made = json!(crm.write(&company(json!({"Name": "Vireo"}))).await.unwrap());
    let again = company(json!({"Name": "Vireo", "Description": "Robots"}));
    let changed = json!(crm.write(&again).await.unwrap());

    assert_eq!([&made["outcome"], &changed["outcome"]], ["created", "updated"]);
    assert_eq!(made["record"]["externalId"], changed["record"]["externalId"]);
    assert_eq!(changed["record"]["data"]["Description"], "Robots");
    let refused = crm.write(&company(json!({"Name": 7}))).await.unwrap_err();
    assert!(
        matches!(&refused, lf::Error::Call(error) if error.code == "bad_request"),
        "{refused:?}"
    );
    assert_eq!(crm.catalog().await.unwrap().types[0].display_name, "Company");
}

#[tokio::test]
async fn the_client_knows_when_a_write_may_have_happened() {
    for (method, is_unknown) in [("createRecord", true), ("resolveEntity", false)] {
        let (shop, gate) = (shop(&[]), Gate::default());
        let held = gate.clone();
        shop.on(method, move |_, _| {
            held.wait();
            ok("null")
        });
        let project = shop.project("callTimeout: 2s");
        let _host = project.up();
        let module = lf::Client::for_project(project.path("")).unwrap().module("shop");

        let write = serde_json::from_str(&matching().to_string()).unwrap();
        let error = module.write(&write).await.unwrap_err();

        assert_mentions(&error, &["timeout"]);
        assert_eq!(error.is_outcome_unknown(), is_unknown, "{method}: {error:?}");
        gate.open();
    }
}
