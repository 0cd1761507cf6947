//! `lf connect`, and `lf credential` for what is typed in.

mod certified;
mod position_args;
mod provider;
mod sign_in;

use serde_json::{Value, json};

use crate::harness::{Process, Project, assert_mentions, assert_omits, eventually};

const AUTH: &str = "auth: {kind: bearer, field: token}";
const SETTINGS: &str =
    r#"manifest={"settings":[{"name":"base"},{"name":"region","optional":true}]}"#;

/// A project whose `shop` is remote, and takes only `open-sesame`.
fn remote() -> (Project, Process) {
    let project = Project::new();
    let server = project.standalone_rogue("shop", &[SETTINGS], &[("MODULE_TOKEN", "open-sesame")]);
    let url = format!("http://127.0.0.1:{}", server.line_after("listening "));
    (project.module("shop", &format!("url: {url}\n{AUTH}")), server)
}

fn keyed() -> Value {
    let fields = json!([{"name": "api_key"}, {"name": "account", "optional": true}]);
    json!({"credentials": [{"name": "key", "kind": "static", "fields": fields}]})
}

fn sent(project: &Project, flags: &str) -> Value {
    project.lf(&format!("call shop inspect {flags}")).exits(0).json()["envelope"].take()
}

#[test]
fn a_remote_module_is_probed_before_anything_is_kept() {
    let (project, _server) = remote();
    let host = project.up();
    let refusals = [
        ("--set token=wrong-guess --set base=app123", 1, "401"),
        ("--set base=app123", 2, "`token`"),
        ("--set token=open-sesame", 2, "`base`"),
        ("--set token=open-sesame --set bsae=app123", 2, "did you mean `base`"),
        ("--set open-sesame", 2, "NAME=VALUE"),
        ("--set-env token=UNSET", 2, "unset"),
    ];
    for (flags, status, why) in refusals {
        let said = project.lf(&format!("connect shop {flags}")).exits(status).stderr;
        assert_mentions(&said, &[why]);
        assert_omits(&said, &["wrong-guess", "open-sesame"]);
        let form = host.request("GET", "/v1/modules/shop/install", "").expect(200).json();
        assert_eq!(form["fields"][0].get("source"), None, "{flags}");
    }

    project.lf("connect shop --set token=open-sesame --set base=app123").exits(0);
    project.lf("connect shop --set token=wrong-guess").exits(1);

    assert_eq!(host.inspect("shop")["envelope"]["settings"], json!({"base": "app123"}));
    let form = host.request("GET", "/v1/modules/shop/install", "").expect(200).body;
    assert_omits(form, &["open-sesame", "app123"]);
}

#[test]
fn a_started_module_is_connected_from_stdin_with_no_host() {
    let project = Project::new().rogue_with("shop", &[SETTINGS], AUTH);
    let lines = "\u{feff}# ours\r\ntoken = \"a=b c\"\r\n\r\nbase=one\r\nregion=eu\r\n";

    project.spawn("connect shop").feed(lines).wait().exits(0);
    assert_eq!(sent(&project, "")["settings"], json!({"base": "one", "region": "eu"}));

    project.spawn("connect shop --stdin").feed(r#"{"base": 1.10, "region": null}"#).wait().exits(0);
    let seen = project.lf("call shop inspect").exits(0).json();
    assert_eq!(seen["envelope"]["settings"], json!({"base": "1.10"}));
    assert_eq!(seen["env"]["MODULE_TOKEN"], "a=b c");
}

#[test]
fn a_field_that_the_secrets_file_shadows_is_warned_of() {
    let project =
        Project::new().secrets("it: {module: shop, base: written}").rogue("shop", &[SETTINGS]);

    let said = project.lf("connect shop --set base=typed --set region=eu").exits(0).stderr;

    assert_mentions(said, &["warning", "also sets `base`"]);
    assert_eq!(sent(&project, "")["settings"], json!({"base": "written", "region": "eu"}));
}

#[test]
fn a_webhook_secret_is_generated_once_unless_the_provider_issues_it() {
    let signed_by = |issuer| {
        json!({"inbound": {"providerKey": "shop", "scheme": "hmac_sha256_hex",
            "signatureHeaders": ["x-signature"], "secretIssuedBy": issuer}})
    };
    let project = Project::new()
        .declaring("ours", signed_by("installer"))
        .declaring("theirs", signed_by("provider"));
    let _host = project.up();
    let printed = |name| project.spawn(&format!("connect {name}")).feed("").wait().exits(0).stdout;

    assert_eq!(hex::decode(printed("ours").trim()).unwrap().len(), 32);
    assert_eq!([printed("ours"), printed("theirs")], ["", ""]);
}

#[test]
fn a_running_host_sees_a_static_credential_come_change_and_go() {
    let project = Project::new().declaring("shop", keyed()).env("KEY", "bobs-secret");
    let host = project.up();
    let fields = |flags| sent(&project, flags)["credential"]["fields"].take();

    project.lf("credential add shop --set api_key=first-secret --set account=7").exits(0);
    project.lf("credential add shop --name bob --default --set-env api_key=KEY").exits(0);
    assert_eq!(fields(""), json!({"api_key": "bobs-secret"}));

    project.spawn("credential update key").feed("api_key=second-secret").wait().exits(0);
    assert_eq!(fields("--using key"), json!({"api_key": "second-secret", "account": "7"}));
    project.lf("credential update key --default").exits(0);
    assert_eq!(fields("")["api_key"], "second-secret");

    for command in ["credential list", "credential list --json"] {
        let listed = project.lf(command).exits(0).stdout;
        assert_mentions(&listed, &["bob", "shop", "ok", "api_key"]);
        assert_omits(&listed, &["-secret"]);
    }
    project.lf("credential delete bob").exits(0);
    host.call("shop?using=bob", "inspect", json!({})).error("credential_missing");
}

#[test]
fn a_connection_that_cannot_be_meant_is_refused() {
    let project = Project::new()
        .secrets("carol: {module: mail, credential: key, api_key: written}")
        .declaring("shop", keyed())
        .declaring("mail", keyed())
        .rogue("plain", &[]);
    let host = project.up();
    let refusals = [
        ("add shop --set account=7", 2, "`api_key`"),
        ("add shop --set api_key=k --set client_secret=s", 2, "no field `client_secret`"),
        ("add shop --credential kye --set api_key=k", 2, "did you mean `key`"),
        ("add shop --name carol --set api_key=k", 2, "`mail`"),
        ("add shop --name ../x --set api_key=k", 2, "letters"),
        ("add plain --set api_key=k", 2, "no credential"),
        ("update carol --set api_key=", 2, "`api_key`"),
        ("update carl --set api_key=k", 1, "did you mean `carol`"),
        ("delete carol", 2, "secrets file"),
        ("delete carl", 1, "no connection"),
    ];
    for (args, status, why) in refusals {
        assert_mentions(project.lf(&format!("credential {args}")).exits(status).stderr, &[why]);
    }
    let body = r#"{"module": "shop", "fields": {"api_key": 987654321}}"#;
    assert_omits(host.request("PUT", "/v1/credentials/x", body).expect(400).body, &["987654321"]);
    host.with_token(None).request("GET", "/v1/credentials", "").expect(401);

    let listed = project.lf("credential list --json").exits(0).json();
    assert_eq!(listed["connections"].as_array().unwrap().len(), 1);
}

#[test]
fn outgoing_auth_is_checked_and_sent() {
    let (project, _server) = remote();
    let connect = "connect shop --set token=open-sesame --set base=b --set outgoing_auth=bearer";

    assert_mentions(project.lf(connect).exits(1).stderr, &["outgoing_token", "nothing was kept"]);
    project.lf(&format!("{connect} --set outgoing_token=gate-pass")).exits(0);

    let seen = project.lf("call shop inspect").exits(0).json();
    assert_eq!(seen["headers"]["x-serverless-authorization"], "Bearer gate-pass");
}

#[test]
fn an_install_that_the_module_cannot_start_on_is_taken_back() {
    for overlap in [true, false] {
        let project = Project::new();
        let rogue = shell_words::join(project.rogues.rogue(&[]));
        let command = json!(["sh", "-c", format!("test $MODULE_TOKEN = good-one && exec {rogue}")]);
        let project =
            project.module("shop", &format!("command: {command}\noverlap: {overlap}\n{AUTH}"));
        let host = project.up();
        project.lf("connect shop --set token=good-one").exits(0);

        let said = project.lf("connect shop --set token=bad-one").exits(1).stderr;

        assert_mentions(said, &["nothing was kept"]);
        assert_eq!(host.inspect("shop")["env"]["MODULE_TOKEN"], "good-one");
        project.lf("restart shop").exits(0);
    }
}

#[test]
fn the_old_install_is_put_back_though_the_caller_has_hung_up() {
    let project = Project::new().rogue("shop", &[SETTINGS, "if=bad:await=go", "if=bad:exit=1"]);
    let host = project.up();
    project.lf("connect shop --set base=good").exits(0);

    project.rogues.open("bad");
    let route = "/v1/modules/shop/install";
    let connecting = host.send("PATCH", route, r#"{"fields": {"region": "wrong"}}"#);
    eventually("the new instance is starting", || {
        !project.rogues.details("shop", "wait").is_empty()
    });
    drop(connecting);
    host.status();
    project.rogues.open("go");

    eventually("the old install is back", || {
        let form = host.request("GET", route, "").expect(200).json();
        form["fields"][0]["source"] == "store" && form["fields"][1]["source"].is_null()
    });
}
