//! Declared credentials, and what an answer carries beside its outcome.

use serde_json::{Value, json};

use super::specimen::{Direct, Kit, Served};
use crate::harness::{assert_mentions, assert_omits};

fn serve(kit: Kit) -> Served {
    kit.serve(&[("SPECIMEN_CREDENTIALS", "1")])
}

fn account() -> Value {
    let fields = json!({"access_token": "a0", "refresh_token": "r0", "workspace": "w0"});
    json!({"name": "account", "fields": fields})
}

fn key() -> Value {
    json!({"name": "key", "fields": {"api_key": "k0"}})
}

/// The whole answer of the specimen's `extras`.
fn ask(served: &Served, credential: Value, params: Value) -> Value {
    served.client.ask_with("extras", params, json!({"credential": credential})).expect(200).json()
}

#[track_caller]
fn assert_misuse(answer: &Value, parts: &[&str]) {
    assert_eq!(answer["error"]["code"], "adapter_error", "{answer}");
    assert_eq!(answer["error"]["retryable"], false, "{answer}");
    assert_mentions(answer["error"]["message"].as_str().unwrap(), parts);
}

pub fn credentials_are_declared_and_refreshed(kit: Kit) {
    let served = serve(kit);
    let manifest = served.client.ask("manifest", json!({})).result();
    let [key, oauth] = [0, 1].map(|at| &manifest["credentials"][at]);
    assert_eq!([&key["kind"], &key["fields"][0]["name"]], ["static", "api_key"]);
    assert_eq!([&oauth["name"], &oauth["kind"]], ["account", "oauth2"]);
    assert_eq!(oauth["oauth2"]["tokenUrl"], "https://provider.example/token");
    assert_mentions(&manifest["methods"], &["refreshCredential"]);

    let request = json!({"credential": account()});
    let refreshed = served.client.ask_with("refreshCredential", json!({}), request).result();
    assert_eq!(refreshed, json!({"fields": {"access_token": "renewed with r0"}}));
}

pub fn extras_ride_every_ending(kit: Kit) {
    let served = serve(kit);
    let cost =
        json!([{"microdollars": 1500, "label": "look-up"}, {"microdollars": 0, "label": "\"é\""}]);
    for (end, code) in [
        ("return", None),
        ("fail", Some("over_quota")),
        ("crash", Some("adapter_error")),
        ("notJson", Some("adapter_error")),
    ] {
        let params = json!({
            "updates": [{"access_token": "a1", "refresh_token": "r1"}, {"access_token": "a2"}],
            "charges": cost,
            "quietMs": [1000, 2500, 2000],
            "end": end,
        });
        let answer = ask(&served, account(), params);
        assert_eq!(answer["error"]["code"].as_str(), code, "{answer}");
        let fields = json!({"access_token": "a2", "refresh_token": "r1"});
        assert_eq!(answer["credentialUpdate"], json!({"name": "account", "fields": fields}));
        assert_eq!(answer["cost"], cost, "{end}");
        assert_eq!(answer["retryAfter"], 2.5, "{end}");
    }
    // Nothing carries over to the next call, and an empty update is not sent.
    let plain = ask(&served, account(), json!({"updates": [{}]}));
    assert_eq!(plain, json!({"ok": true, "result": account()}));
}

pub fn a_handler_sees_its_own_updates(kit: Kit) {
    let served = serve(kit);
    let updates = json!([{"workspace": "w1"}, {"expires_at": "2030-01-01T00:00:00Z"}]);
    let mut expected = account();
    expected["fields"]["workspace"] = "w1".into();
    expected["fields"]["expires_at"] = "2030-01-01T00:00:00Z".into();
    assert_eq!(ask(&served, account(), json!({"updates": updates}))["result"], expected);

    let answer = ask(&served, key(), json!({"updates": [{"api_key": "k1"}]}));
    assert_eq!(answer["credentialUpdate"], json!({"name": "key", "fields": {"api_key": "k1"}}));
}

pub fn an_update_needs_a_credential_that_declares_its_fields(kit: Kit) {
    let served = serve(kit);
    let stranger = json!({"name": "stranger", "fields": {}});
    for (credential, update, parts) in [
        (Value::Null, json!({"api_key": "s3cond"}), &["the call carries none"][..]),
        (key(), json!({"access_token": "s3cond"}), &["\"key\"", "no field \"access_token\""]),
        (account(), json!({"api_key": "s3cond"}), &["\"account\"", "no field \"api_key\""]),
        (stranger, json!({"api_key": "s3cond"}), &["\"stranger\"", "no field \"api_key\""]),
    ] {
        let answer = ask(&served, credential, json!({"updates": [update]}));
        assert_misuse(&answer, parts);
        assert_omits(&answer, &["credentialUpdate", "s3cond"]);
    }

    let updates = json!([{"refresh_token": "r1"}, {"access_token": "a1", "colour": "red"}]);
    let answer = ask(&served, account(), json!({"updates": updates}));
    assert_misuse(&answer, &["colour"]);
    assert_eq!(answer["credentialUpdate"]["fields"], json!({"refresh_token": "r1"}));
}

/// The host would refuse the whole answer for such a value, and with it the rotated token.
pub fn a_wrong_value_is_refused_and_spoils_no_other(kit: Kit) {
    let served = serve(kit);
    let rotated = json!({"refresh_token": "r1", "access_token": null});
    for (key, value, part) in [
        ("updates", json!([rotated, {"expires_at": 3600}]), "\"expires_at\" must be a string"),
        ("charges", json!([{"microdollars": -1, "label": "x"}]), "cannot charge"),
        ("charges", json!([{"microdollars": "1", "label": "x"}]), "cannot charge"),
        ("charges", json!([{"microdollars": true, "label": "x"}]), "cannot charge"),
        ("charges", json!([{"microdollars": 1, "label": null}]), "cannot charge"),
        ("quietMs", json!([-1]), "cannot ask for quiet"),
    ] {
        let mut params = json!({"updates": [rotated]});
        params[key] = value;
        let answer = ask(&served, account(), params);
        assert_misuse(&answer, &[part]);
        assert_eq!(answer["credentialUpdate"]["fields"], json!({"refresh_token": "r1"}));
        assert_omits(&answer, &["cost", "retryAfter"]);
    }
}
