//! `invokePlugin`: names, arguments, and what an answer brings.

use serde_json::{Value, json};

use super::sent;
use crate::harness::{Client, Response, assert_mentions};
use crate::outbound::get;
use crate::outbound::peers::{Shop, ok};

const INVOKE: &str = "invokePlugin";

/// A module whose plugin `gift-wrap` returns `result`.
fn shop(result: impl ToString) -> Shop {
    let types = json!({"note": "text", "bows": "number", "rush": "boolean", "card": "file", "odd": "novel"});
    let args = ["note", "bows", "rush", "card", "odd"];
    let spec = json!({"args": args, "argTypes": types, "requiredArgs": ["note"]});
    let plugins =
        json!({"package": "@test/shop", "plugins": [{"name": "gift-wrap", "spec": spec}]});
    let shop = Shop::new(json!({"kind": "adapter", "methods": [INVOKE], "plugins": plugins}));
    let answer = ok(result);
    shop.on(INVOKE, move |_, _| answer.clone());
    shop
}

fn invoke(host: &Client, name: &str, config: Value) -> Response {
    host.call(
        "shop?run=job",
        INVOKE,
        json!({"name": name, "config": config, "extractedContext": {}}),
    )
}

#[test]
fn a_plugin_receives_its_registered_name_and_its_arguments_as_they_were_written() {
    const CONFIG: &str = r#"{"note":"hi","bows":123456789012345678901234567890,"also":1.10}"#;
    let shop = shop("{}");
    let project = shop.project("");
    let host = project.up();

    for name in ["gift-wrap", "giftWrap"] {
        let call =
            format!(r#"{{"method":"{INVOKE}","params":{{"name":"{name}","config":{CONFIG}}}}}"#);
        host.request("POST", "/v1/modules/shop", &call).result();
        assert_mentions(sent(&shop, INVOKE), &[r#""name":"gift-wrap""#, CONFIG]);
    }

    let error = invoke(&host, "giftWarp", json!({"note": "hi"})).error("bad_request");
    assert_mentions(&error["message"], &["giftWarp", "gift-wrap"]);
    assert_eq!((&error["dispatched"], shop.calls(INVOKE).len()), (&json!(false), 2));
}

#[test]
fn a_missing_or_ill_typed_argument_is_refused_unsent() {
    let shop = shop("{}");
    let project = shop.project("");
    let host = project.up();

    for (config, name) in [
        (json!({}), "note"),
        (json!({"note": null}), "note"),
        (json!({"note": 7}), "note"),
        (json!({"note": "", "bows": "2"}), "bows"),
        (json!({"note": "", "rush": 1}), "rush"),
        (json!({"note": "", "card": "card.png"}), "card"),
    ] {
        let error = invoke(&host, "giftWrap", config).error("bad_request");
        assert_eq!(error["dispatched"], false);
        assert_mentions(&error["message"], &[&format!("invokePlugin: config.{name}: ")]);
    }
    assert!(shop.calls(INVOKE).is_empty());

    let config =
        json!({"note": "", "bows": -0.5, "rush": false, "card": null, "odd": [], "more": 1});
    invoke(&host, "giftWrap", config.clone()).result();
    assert_eq!(shop.calls(INVOKE)[0]["config"], config);
}

#[test]
fn inline_files_are_stored_and_placed_in_the_data() {
    let files = json!({
        "value": {"name": "../../tag.txt", "contentType": "text/plain", "base64": "aGVsbG8="},
        "blank": {"base64": ""},
    });
    let shop = shop(format!(r#"{{"text":"done","data":{{"z":1.10,"value":0}},"files":{files}}}"#));
    let project = shop.project("");
    let host = project.up();

    let response = invoke(&host, "giftWrap", json!({"note": ""}));

    assert_mentions(&response.body, &[r#""z":1.10"#]);
    let result = response.result();
    assert_eq!((result.get("files"), &result["text"]), (None, &json!("done")));
    let file = &result["data"]["value"];
    assert_eq!([&file["__brand"], &file["name"]], ["FileRef", "tag.txt"]);
    assert_eq!((&file["contentType"], &file["size"]), (&json!("text/plain"), &json!(5)));
    assert_eq!(result["data"]["blank"]["size"], 0);
    let opened = host.request("POST", "/v1/files/open", &json!({"ref": file}).to_string());
    assert_eq!(opened.expect(200).body, "hello");
}

#[test]
fn an_invalid_result_is_still_paid_for() {
    for (key, value) in
        [("files", json!({"tag": {"base64": "not base64!"}})), ("warnings", json!("one"))]
    {
        let shop = shop(json!({"costMicrodollars": 9, key: value}));
        let project = shop.project("");
        let host = project.up();

        let error = invoke(&host, "giftWrap", json!({"note": ""})).error("invalid_result");

        assert_mentions(&error["message"], &[key]);
        assert_eq!(get(&host, "/v1/runs/job")["microdollars"], 9);
    }
}

#[test]
fn warnings_and_cost_reach_the_caller_and_the_run() {
    for cost in [0, 40] {
        let result = json!({"warnings": ["out of ribbon"], "costMicrodollars": cost});
        let shop = shop(&result);
        let project = shop.project("");
        let host = project.up();

        assert_eq!(invoke(&host, "giftWrap", json!({"note": ""})).result(), result);

        let run = get(&host.crash(&project), "/v1/runs/job");
        assert_eq!(run["microdollars"], cost);
        assert_mentions(&run["warnings"], &["out of ribbon"]);
    }
}
