//! `positionArgs`: values that a connection holds, and that its calls carry in `settings`.

use serde_json::{Value, json};

use super::{keyed, sent};
use crate::harness::{Project, assert_mentions};
use crate::outbound::peers::{Server, ok, response};

fn declaring(mut manifest: Value) -> Value {
    manifest["positionArgs"] = json!([{"name": "baseId", "optionsFrom": "Bases", "label": "Base"}]);
    manifest["settings"] = json!([{"name": "region", "optional": true}]);
    manifest
}

#[test]
fn each_connection_sends_its_own_values_and_no_others() {
    let project = Project::new().declaring("shop", declaring(keyed())).secrets(
        "ann: {external: shop, region: north, api_key: key-of-ann, baseId: app1, other: x}\n\
         bob: {module: shop, credential: key, api_key: key-of-bob}\n\
         eve: {module: shop, credential: key, api_key: key-of-eve}",
    );
    let project = project.env("LF_SECRET__EVE__BASEID", "app5");
    let _host = project.up();
    let settings = |name: &str| sent(&project, &format!("--using {name}"))["settings"].take();
    let with = |base| json!({"region": "north", "baseId": base});
    assert_eq!([settings("ann"), settings("eve")], [with("app1"), with("app5")]);
    assert_eq!(settings("bob"), json!({"region": "north"}));
    assert_eq!(
        sent(&project, "--using ann")["credential"]["fields"],
        json!({"api_key": "key-of-ann"})
    );

    project
        .lf("credential add shop --name cat --set api_key=key-of-cat --set baseId=app2")
        .exits(0);
    assert_eq!(settings("cat"), with("app2"));
    project.lf("credential update cat --set baseId=app3").exits(0);
    assert_eq!(settings("cat"), with("app3"));
    project.lf("credential add shop --name cat --set api_key=another-key").exits(0);
    assert_eq!(settings("cat"), with("app3"));
    project.lf("credential update cat --set baseId=").exits(0);
    assert_eq!(settings("cat"), json!({"region": "north"}));

    let refused = project.lf("connect shop --set baseId=app4").exits(2);
    assert_mentions(refused.stderr, &["`baseId`", "lf credential add shop"]);
}

#[test]
fn without_credentials_the_install_holds_them() {
    let project = Project::new().declaring("shop", declaring(json!({})));
    let _host = project.up();
    assert_eq!(sent(&project, "")["settings"], Value::Null);
    project.lf("connect shop --set baseId=app1").exits(0);
    assert_eq!(sent(&project, "")["settings"], json!({"baseId": "app1"}));
}

#[test]
fn the_catalog_and_a_refresh_follow_them() {
    let mut manifest = declaring(keyed());
    (manifest["protocolVersion"], manifest["adapterType"]) = (2.into(), "shop".into());
    manifest["methods"] = json!(["refreshCredential", "readRecord"]);
    let server = Server::new(move |request| {
        let request = request.json();
        let base = request["settings"]["baseId"].as_str().unwrap_or("none");
        let refused =
            json!({"ok": false, "error": {"code": "credential_refused", "message": "old"}});
        let answer = match request["method"].as_str().unwrap() {
            "manifest" => ok(&manifest),
            "listEntryPoints" => ok(json!([{"typeId": base, "displayName": base}])),
            "refreshCredential" => ok(json!({"fields": {"account": base}})),
            "readRecord" => match &request["credential"]["fields"]["account"] {
                Value::Null => refused.to_string(),
                account => ok(json!({"account": account, "base": base})),
            },
            _ => ok("null"),
        };
        response(200, "", &answer)
    });
    let project = Project::new().module("shop", &format!("url: {}", server.url));
    let _host = project.up();
    let first_type = |name: &str| {
        let mut catalog =
            project.lf(&format!("catalog shop --json --using {name}")).exits(0).json();
        catalog["types"][0]["typeId"].take()
    };
    project
        .lf("credential add shop --name ann --set api_key=key-of-ann --set baseId=app1")
        .exits(0);
    project.lf("credential add shop --name bob --set api_key=key-of-bob").exits(0);
    assert_eq!([first_type("ann"), first_type("bob")], ["app1", "none"]);
    project.lf("credential update ann --set baseId=app2").exits(0);
    assert_eq!(first_type("ann"), "app2");

    let read = r#"call shop readRecord '{"recordType": "a", "externalId": "1"}' --using ann"#;
    assert_eq!(project.lf(read).exits(0).json(), json!({"account": "app2", "base": "app2"}));
}
