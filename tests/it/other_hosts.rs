//! Projects and modules that were written for Listen-Fire's host.

use serde_json::{Value, json};

use crate::harness::{Door, Project, Spy, assert_mentions, assert_omits};

const DECLARED: &str = "kind: core\nsettings:\n\
    - {name: apiKey, label: The key}\n\
    - {name: region, secret: false, optional: true}";

fn with_judge(keys: &str) -> Project {
    let methods = ["judge.arbitrate", "inspect"];
    let manifest = json!({"kind": "core", "slot": "judge", "name": "wise", "methods": methods});
    Project::new().config("core: {judge: wise}").rogue_with(
        "wise",
        &[&format!("manifest={manifest}")],
        keys,
    )
}

#[test]
fn a_list_declares_a_core_modules_settings_and_its_install_holds_them() {
    let project = with_judge(DECLARED);
    let host = project.up();
    let form = host.request("GET", "/v1/modules/wise/install", "").expect(200).json();
    let fields = json!([
        {"name": "apiKey", "label": "The key", "secret": true, "optional": false},
        {"name": "region", "secret": false, "optional": true},
    ]);
    assert_eq!(form["fields"], fields);
    assert_mentions(
        project.lf("connect wise --set region=far-north").exits(2).stderr,
        &["`apiKey`"],
    );
    project.lf("connect wise --set apiKey=hush-hush-1 --set region=far-north").exits(0);
    let settings = json!({"apiKey": "hush-hush-1", "region": "far-north"});
    assert_eq!(host.inspect("wise")["envelope"]["settings"], settings);

    let failure =
        json!({"ok": false, "error": {"code": "no", "message": "hush-hush-1 in far-north"}});
    let reply = json!({"reply": {"body": failure.to_string()}});
    assert_eq!(host.call("wise", "inspect", reply).error("no")["message"], "[secret] in far-north");

    let project = with_judge(DECLARED).secrets("wise: {external: wise, apiKey: from-the-file}");
    assert_eq!(
        project.up().inspect("wise")["envelope"]["settings"],
        json!({"apiKey": "from-the-file"})
    );
}

#[test]
fn a_bad_list_of_settings_is_explained() {
    let list = "[{label: a}, {name: b, secert: true}, {name: b, optional: maybe}, c]";
    let said = with_judge(&format!("kind: core\nsettings: {list}")).lf("check").exits(2).stderr;
    let problems = ["`name` is missing", "did you mean `secret`", "twice", "`true` or `false`"];
    assert_mentions(&said, &problems);
    assert_mentions(said, &["settings[3]: expected a mapping"]);
}

#[test]
fn the_engines_keys_and_its_slot_are_ignored_with_one_notice() {
    let keys = "loopWindow: 1m\nloopDepth: 3\nresolveEvery: 5s\nlistenScopeLimit: 9\ncore: {movements: git}";
    let project = Project::new().config(keys).rogue_with("git", &[], "kind: core\nslot: movements");
    let ignored = "core.movements, listenScopeLimit, loopDepth, loopWindow, resolveEvery";
    assert_mentions(project.lf("check").exits(0).stderr, &[ignored]);
    project.up().request("GET", "/readyz", "").expect(200);
    assert!(project.rogues.started("git").is_empty());

    let misplaced = project.config("core: {loopDepth: 3}\ndeliveries: {movements: a}").lf("check");
    assert_mentions(
        misplaced.exits(2).stderr,
        &["core.loopDepth: unknown", "deliveries.movements: unknown"],
    );
}

#[test]
fn every_request_to_a_core_module_says_the_hosts_release() {
    let spy = Spy::store();
    let project = spy.project(&[]).rogue("shop", &[]);
    let host = project.up();
    project.lf("kv set shop k 1").exits(0);
    let version = project.lf("--version").exits(0).stdout;
    let version = version.split_whitespace().nth(1).unwrap();
    for method in ["manifest", "store.open", "kv.set"] {
        let releases =
            Spy::requests(&project, method).into_iter().map(|mut sent| sent["hostRelease"].take());
        let releases: Vec<Value> = releases.collect();
        assert!(!releases.is_empty() && releases.iter().all(|given| given == version), "{method}");
    }
    let forged = json!({"method": "inspect", "hostRelease": "9"}).to_string();
    assert_omits(
        &host.request("POST", "/v1/modules/shop", &forged).result()["envelope"],
        &["hostRelease"],
    );
}

#[test]
fn a_module_that_declares_inbound_is_told_the_url_of_its_installs_webhook() {
    let inbound = json!({"providerKey": "store", "scheme": "remote"});
    let manifest = json!({"methods": ["inspect", "preprocessInbound"], "inbound": inbound});
    let project = Project::new()
        .config("publicUrl: https://lf.example/base/")
        .rogue("shop", &[&format!("manifest={manifest}")])
        .rogue("plain", &[])
        .secrets("main-shop: {external: shop, webhook_secret: hush-hush-1}");
    let host = project.up();
    let forged = json!({"method": "inspect", "inbound": {"url": "https://forged.example"}});
    let sent = |module: &str| {
        let answer = host.request("POST", &format!("/v1/modules/{module}"), &forged.to_string());
        answer.result()["envelope"]["inbound"].clone()
    };

    let url = "https://lf.example/base/api/public/webhook-sync/store/main-shop";
    assert_eq!(sent("shop"), json!({"url": url}));
    assert_mentions(host.status(), &[url]);
    assert_eq!(sent("plain"), Value::Null);
}

#[test]
fn the_plugins_door_checks_its_request_and_answers_null() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let door = Door::push(&host, "shop", "plugins");
    let invalidate = |params| json!({"method": "plugins.invalidate", "params": params});
    for params in [json!({"plugin": "fetch"}), json!({"plugin": "fetch", "args": {"url": "a"}})] {
        assert_eq!(door.ask(invalidate(params)), json!({"result": null}));
    }
    for bad in [
        json!({}),
        json!([]),
        json!({"method": "plugins.clear", "params": {"plugin": "fetch"}}),
        json!({"method": {"plugins.invalidate": null}, "params": {"plugin": "fetch"}}),
        invalidate(json!({})),
        invalidate(json!(["fetch", null])),
        invalidate(json!({"plugin": ""})),
        invalidate(json!({"plugin": 7})),
        invalidate(json!({"plugin": "fetch", "args": 7})),
        invalidate(json!({"plugin": "fetch", "arg": {}})),
    ] {
        door.refuses(bad, 400, "bad_request");
    }
    door.with_token(Some("guess")).refuses(invalidate(json!({"plugin": "a"})), 401, "unauthorized");
    door.client.request("GET", &door.path, "").expect(405);
}
